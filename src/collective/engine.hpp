#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/mapping.hpp"
#include "cluster/session.hpp"
#include "collective/call.hpp"
#include "collective/planner.hpp"

namespace gradwire {

class Ferry;

/// Runs one call at a time, whatever its schedule. It is polled, and owns no thread, clock or socket.
///
/// Pipelining lives here alone. Blocks are cut into slices, and the schedule runs on a few slices at a time.
/// Like a processor, the engine issues the resulting operations in order, and holds one back only while an
/// earlier one still uses the same bytes.
class Engine {
 public:
  /// What the engine needs from the job. After a report it makes no more progress, and waits to be cancelled.
  class Peers {
   public:
    virtual ~Peers() = default;
    /// Nothing while the link is being made.
    virtual std::optional<Connection> take_connection(int peer) = 0;
    virtual void report_broken_link(int peer, const std::string& reason) = 0;
    virtual void report_mismatch(int peer, const Signature& own, const Signature& theirs) = 0;
  };

  /// Written by whoever drives the engine, and read by anybody.
  struct Counters {
    std::atomic<std::uint64_t> operations{0};
    std::atomic<std::uint64_t> sent_bytes{0};
    std::atomic<std::uint64_t> received_bytes{0};
    std::atomic<std::uint64_t> staged_bytes{0};
  };

  Engine(int rank, int size, bool all_share_memory, Peers& peers);

  /// A call on a GPU's memory needs a ferry, and all ranks must be known to have made the same one.
  void begin(const Call& call, Ferry* ferry = nullptr);

  /// Compares the signature with every other rank's, and sums `bytes` over them. These are not payload.
  void begin_exchange(const Signature& signature, std::span<std::byte> bytes = {});

  /// Returns whether anything happened.
  bool progress();
  void watch(WaitSet& reasons);
  [[nodiscard]] bool finished() const { return pass_.schedule == nullptr; }

  /// Drops all links for good. Afterwards nothing touches the call or its buffer.
  void cancel();

  [[nodiscard]] const Counters& counters() const { return counters_; }

 private:
  /// Room for one slice, registered with each carrier when that first needs it.
  struct Scratch {
    const Registration* registration_for(const Connection& connection);

    Mapping memory{max_slice_bytes};
    std::map<std::size_t, std::unique_ptr<Registration>> registrations;
  };

  /// What arrives for a GPU goes through all of them; other operations only move.
  enum class Phase : std::uint8_t { moving, fencing, landing, settled };

  /// One step on one slice.
  struct Operation {
    Step step{};
    std::size_t slice = 0;
    std::span<std::byte> place;
    Link* link = nullptr;
    Transfer transfer;
    /// Where a reduce lands that the link cannot, or may not yet, combine in place.
    std::unique_ptr<Scratch> scratch;
    bool staged = false;
    Phase phase = Phase::settled;
  };

  void begin_pass(const Pass& pass);
  Connection* connection_to(int peer);
  bool issue_next();
  void prepare(std::size_t index, const Connection& connection, bool place_is_busy);
  bool post_next();
  void move_cursor();
  [[nodiscard]] std::span<std::byte> place_of(int block, std::size_t slice) const;
  [[nodiscard]] bool place_is_busy(std::size_t index) const;
  bool settle_all();
  bool settle(std::size_t index);
  bool land_on_host(std::size_t index);
  bool land_on_gpu(std::size_t index);
  void count(const Operation& operation);
  bool check(const Operation& operation);
  [[nodiscard]] Combiner combiner_for(const Operation& operation) const;
  template <class Visitor>
  void for_each_busy_link(Visitor visit);

  Operation& at(std::size_t index) { return window_[index % window_size]; }
  [[nodiscard]] const Operation& at(std::size_t index) const { return window_[index % window_size]; }

  int rank_;
  Peers& peers_;
  Planner planner_;
  Counters counters_;
  bool stuck_ = false;

  const Call* call_ = nullptr;  // null in an exchange
  Ferry* ferry_ = nullptr;
  Envelope envelope_{};
  Combiner::Function reducer_ = nullptr;
  Pass pass_;
  Pass next_pass_;

  // The next operation to issue: `step_` on `slice_`, in the group that starts at `first_slice_`.
  std::size_t slices_ = 0;
  std::size_t slice_bytes_ = 0;
  std::size_t first_slice_ = 0;
  std::size_t step_ = 0;
  std::size_t slice_ = 0;

  // Operations from `oldest_` up to `issued_` are under way. Those before `posted_` are with their links.
  std::array<Operation, window_size> window_;
  std::size_t oldest_ = 0;
  std::size_t posted_ = 0;
  std::size_t issued_ = 0;
  std::vector<std::unique_ptr<Scratch>> spare_scratch_;

  std::vector<Connection> connections_;  // last, so that links are drained before their buffers go
};

}  // namespace gradwire
