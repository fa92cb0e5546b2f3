#pragma once

#include <array>
#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "simulator/job.hpp"
#include "simulator/reference.hpp"

namespace gradwire::simulator {

/// A collective, with equal blocks or with counts.
struct Form {
  [[nodiscard]] bool reduces() const;
  [[nodiscard]] bool has_root() const;
  [[nodiscard]] bool has_blocks() const;

  Collective collective;
  bool is_uneven = false;
};

/// All but the barrier.
inline constexpr std::array<Form, 13> forms{{{Collective::allreduce},
                                             {Collective::reduce},
                                             {Collective::broadcast},
                                             {Collective::reduce_scatter},
                                             {Collective::reduce_scatter, true},
                                             {Collective::allgather},
                                             {Collective::allgather, true},
                                             {Collective::gather},
                                             {Collective::gather, true},
                                             {Collective::scatter},
                                             {Collective::scatter, true},
                                             {Collective::alltoall},
                                             {Collective::alltoall, true}}};
inline constexpr int dtypes = static_cast<int>(DType::bfloat16) + 1;
inline constexpr int reduce_ops = static_cast<int>(ReduceOp::average) + 1;

/// One call, as all ranks make it.
struct Case {
  /// Any form, type and op, with an awkward small count.
  static Case drawn(int ranks, Random& random);

  /// None, one, fewer than ranks, primes, and around whole cache lines.
  [[nodiscard]] std::size_t draw_small_count(int ranks, Random& random) const;
  /// Sets the count and draws the rest. Uneven blocks are of that count or smaller, and often empty.
  void draw_shape(std::size_t elements, int ranks, Random& random);

  [[nodiscard]] std::string text() const;

  Form form{Collective::barrier};
  DType dtype = DType::uint8;
  ReduceOp op = ReduceOp::sum;
  int root = 0;
  /// The elements of the buffer, or of each block.
  std::size_t count = 0;
  /// Those of each uneven block. For alltoall, row by row of the senders.
  std::vector<std::size_t> counts;
  /// In gather and scatter, the root's part is its own block.
  bool is_in_place = false;
};

/// The buffers of one call on all ranks, and what they must hold afterwards. It must outlive the call.
class Trial {
 public:
  Trial(Case what, int ranks, Random& random);
  Trial(const Trial&) = delete;
  Trial& operator=(const Trial&) = delete;

  void start(Job& job);
  void start(Job& job, int rank);

  [[nodiscard]] bool has_succeeded(int rank) const;

  /// What is wrong, or nothing. Inputs and the bytes around buffers count always, and results after a
  /// success.
  [[nodiscard]] std::string defect() const;
  /// The same, where every rank must have succeeded.
  [[nodiscard]] std::string shortfall() const;

 private:
  /// Elements that repeat a pattern, from its element `phase` on.
  struct Stretch {
    std::size_t first;
    std::size_t count;
    const Bytes* pattern;
    std::size_t phase;
  };

  struct Memory {
    std::unique_ptr<std::byte[]> guarded;
    std::span<std::byte> bytes;
    std::vector<std::size_t> counts;
    std::vector<Stretch> expected;
  };

  struct Side {
    Memory input;
    Memory values;
    Request request{};
    const Call* call = nullptr;
  };

  void prepare_one_buffer(int rank, Random& random);
  void prepare_two_buffers(int rank, Random& random);
  [[nodiscard]] std::size_t block(int from, int to) const;
  [[nodiscard]] std::size_t sent_before(int from, int to) const;
  Blocks<Buffer> allocate(Memory& memory, std::size_t count, Random& random) const;
  template <class Visitor>
  void for_each_period(const Memory& memory, const Stretch& stretch, Visitor visit) const;
  void fill(Memory& memory, const Stretch& stretch) const;
  [[nodiscard]] std::string defect_of(const Memory& memory, bool checks_content) const;

  Case case_;
  int ranks_;
  std::size_t element_;
  Sample sample_;
  std::vector<Side> sides_;
};

}  // namespace gradwire::simulator
