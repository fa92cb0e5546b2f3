#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "collective/itinerary.hpp"
#include "collective/links.hpp"
#include "collective/planner.hpp"
#include "collective/reducer.hpp"
#include "collective/workspace.hpp"

namespace gradwire {

class Ferry;

/// Runs any plan. Like a processor, it takes a window of messages in order and carries them out in any order.
/// One is held back only while an earlier one uses the same bytes, or has yet to go to the same link.
class Pipeline {
 public:
  struct Job {
    Signature signature{};
    /// The pass under way comes first.
    Plan plan{};
    const Arithmetic* arithmetic = nullptr;
    /// For a GPU's memory.
    Ferry* ferry = nullptr;
    bool is_payload = false;
  };

  Pipeline(Links& links, int rank, int size) : links_(links), rank_(rank), size_(size) {}
  Pipeline(const Pipeline&) = delete;
  Pipeline& operator=(const Pipeline&) = delete;

  void begin(const Job& job);

  /// Returns whether anything happened.
  bool progress();
  void watch(WaitSet& reasons);
  [[nodiscard]] bool finished() const { return job_.plan.front() == nullptr; }

 private:
  /// An operation goes through these in turn. Only what arrives for a GPU is fenced and lands.
  enum class Phase : std::uint8_t { waiting, loading, moving, arrived, fencing, landing, settled };

  /// A message on its way.
  struct Operation {
    Message message;
    const Connection* connection = nullptr;
    Phase phase = Phase::settled;
    bool staged = false;
    /// Bit k stands for the operation k places earlier. These use the same bytes.
    std::uint32_t rivals = 0;
    /// How many places earlier the last one for the same link and direction is, or zero.
    std::uint32_t follows = 0;
    Transfer transfer;
    /// Only of a reduce.
    Reducer reduction;
    /// Where a reduce lands that cannot be done as it arrives.
    std::unique_ptr<Workspace> scratch;
  };

  /// How an operation stands with its rivals.
  enum class Clearance : std::uint8_t { free, being_sent, blocked };

  void begin_pass();
  void copy_own_block();
  void end_pass();

  bool admit_next();
  bool advance_all();
  bool advance(std::size_t index);
  [[nodiscard]] Clearance clearance_of(std::size_t index) const;
  bool load(std::size_t index);
  void prepare_reduction(Operation& operation) const;
  bool post(std::size_t index);
  bool check(const Operation& operation);
  bool land_on_host(std::size_t index);
  bool land_on_gpu(std::size_t index);
  void settle(Operation& operation);

  [[nodiscard]] Envelope envelope_of(const Message& message) const;
  [[nodiscard]] std::byte* partial_of(const Message& message) const;
  template <class Visitor>
  void for_each_busy_link(Visitor visit);

  [[nodiscard]] const Pass& pass() const { return *job_.plan.front(); }
  Operation& at(std::size_t index) { return window_[index % window_size]; }
  [[nodiscard]] const Operation& at(std::size_t index) const { return window_[index % window_size]; }

  Links& links_;
  int rank_;
  int size_;

  Job job_;
  Itinerary itinerary_;
  bool has_more_ = false;
  /// The last schedule whose links were asked for.
  const RankSchedule* linked_ = nullptr;
  /// Null if partial reductions lie in their blocks.
  std::byte* partials_ = nullptr;

  // Operations from `oldest_` up to `admitted_` are under way.
  std::array<Operation, window_size> window_;
  std::size_t oldest_ = 0;
  std::size_t admitted_ = 0;
  Workspace room_for_partials_;
  std::vector<std::unique_ptr<Workspace>> spare_scratch_;
};

}  // namespace gradwire
