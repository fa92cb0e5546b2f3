#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "cluster/session.hpp"
#include "collective/call.hpp"
#include "collective/itinerary.hpp"
#include "collective/planner.hpp"
#include "collective/workspace.hpp"

namespace gradwire {

class Ferry;

/// Runs one call at a time, whatever its schedule. It is polled, and owns no thread, clock or socket.
///
/// Like a processor, it takes a window of messages in order and carries them out in any order. One is held
/// back only while an earlier one uses the same bytes, or has yet to go to the same link.
class Engine {
 public:
  /// What the engine needs from the job. After a report it makes no more progress, and waits to be cancelled.
  class Peers {
   public:
    virtual ~Peers() = default;
    /// Nothing while the link is being made.
    virtual std::optional<Connection> take_connection(int peer) = 0;
    virtual void report_broken_link(int peer, const std::string& reason) = 0;
    /// `theirs` came with a message, and `own` is what should have.
    virtual void report_mismatch(int peer, const Signature& own, const Signature& theirs) = 0;
  };

  /// Written by whoever drives the engine, and read by anybody.
  struct Counters {
    std::atomic<std::uint64_t> operations{0};
    std::atomic<std::uint64_t> sent_bytes{0};
    std::atomic<std::uint64_t> received_bytes{0};
    std::atomic<std::uint64_t> staged_bytes{0};
  };

  Engine(Topology topology, Peers& peers);
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;

  /// A call on a GPU's memory needs a ferry, and all ranks must be known to have made the same one.
  void begin(const Call& call, Ferry* ferry = nullptr);

  /// Compares the counts of a pairwise call between all ranks, and touches no buffer.
  void begin_rehearsal(const Call& call);

  /// Compares the signature with every other rank's, and sums `bytes` over them. These are not payload.
  void begin_exchange(const Signature& signature, std::span<std::byte> bytes = {});

  /// Returns whether anything happened.
  bool progress();
  void watch(WaitSet& reasons);
  [[nodiscard]] bool finished() const { return plan_.front() == nullptr; }

  /// Drops all links for good. Afterwards nothing touches the call or its buffers.
  void cancel();

  [[nodiscard]] const Counters& counters() const { return counters_; }

 private:
  /// An operation goes through these in turn. Only what arrives for a GPU is fenced and lands.
  enum class Phase : std::uint8_t { waiting, loading, moving, arrived, fencing, landing, settled };

  /// A message on its way. As a Reader, it reduces what arrives where the link has it.
  struct Operation final : Reader {
    void read(std::size_t offset, std::span<const std::byte> piece) override;

    const Engine* engine = nullptr;
    Message message;
    const Connection* connection = nullptr;
    Phase phase = Phase::settled;
    bool staged = false;
    /// Bit k stands for the operation k places earlier. These use the same bytes.
    std::uint32_t rivals = 0;
    /// How many places earlier the last one for the same link and direction is, or zero.
    std::uint32_t follows = 0;
    Transfer transfer;
    /// Where a reduce lands that cannot be done as it arrives.
    std::unique_ptr<Workspace> scratch;
  };

  /// How an operation stands with its rivals.
  enum class Clearance : std::uint8_t { free, being_sent, blocked };

  void start(const Signature& signature, const Plan& plan);
  void begin_pass();
  void ask_for_links();
  void copy_own_block();
  void end_pass();
  const Connection* connection_to(int peer);

  bool admit_next();
  bool advance_all();
  bool advance(std::size_t index);
  [[nodiscard]] Clearance clearance_of(std::size_t index) const;
  bool load(std::size_t index);
  bool post(std::size_t index);
  bool check(const Operation& operation);
  bool land_on_host(std::size_t index);
  bool land_on_gpu(std::size_t index);
  void settle(Operation& operation);

  [[nodiscard]] Envelope envelope_of(const Message& message) const;
  [[nodiscard]] std::byte* partial_of(const Message& message) const;
  [[nodiscard]] Merge merge_of(const Operation& operation, std::size_t offset,
                               std::span<const std::byte> piece) const;
  template <class Visitor>
  void for_each_busy_link(Visitor visit);

  [[nodiscard]] const Pass& pass() const { return *plan_.front(); }
  Operation& at(std::size_t index) { return window_[index % window_size]; }
  [[nodiscard]] const Operation& at(std::size_t index) const { return window_[index % window_size]; }

  Peers& peers_;
  Planner planner_;
  Counters counters_;
  bool stuck_ = false;

  Signature signature_{};
  const Arithmetic* arithmetic_ = nullptr;
  Ferry* ferry_ = nullptr;
  bool is_payload_ = false;
  /// The pass under way comes first.
  Plan plan_{};
  Itinerary itinerary_;
  bool has_more_ = false;
  /// The last schedule whose links were asked for.
  const Schedule* linked_ = nullptr;
  /// Null if partial reductions lie in their blocks.
  std::byte* partials_ = nullptr;

  // Operations from `oldest_` up to `admitted_` are under way.
  std::array<Operation, window_size> window_;
  std::size_t oldest_ = 0;
  std::size_t admitted_ = 0;
  Workspace room_for_partials_;
  std::vector<std::unique_ptr<Workspace>> spare_scratch_;

  std::vector<Connection> connections_;  // last, so that links are drained before their buffers go
};

}  // namespace gradwire
