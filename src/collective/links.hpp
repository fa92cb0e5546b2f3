#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "cluster/session.hpp"
#include "collective/call.hpp"
#include "collective/schedule.hpp"

namespace gradwire {

/// An engine's links to the other ranks, and what it has to say about them.
class Links {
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

  Links(int size, Peers& peers) : peers_(peers), connections_(static_cast<std::size_t>(size)) {}

  /// Null while the link is being made.
  const Connection* to(int peer) {
    const Connection& connection = connections_[static_cast<std::size_t>(peer)];
    return connection.link || ask_for(peer) ? &connection : nullptr;
  }

  /// Has all of a schedule's links made at once, and not one in each round.
  void ask_for_all(const RankSchedule& schedule);

  /// Whether a receive that has ended brought what it should. If not, that is reported.
  bool check(int peer, const Transfer& receive, const Envelope& expected, bool has_right_length) {
    if (receive.envelope == expected && has_right_length) return true;
    report_wrong_message(peer, receive, expected);
    return false;
  }

  /// A message that is too long breaks its link, so look for a mismatch before believing a failure.
  void report_failure(int peer);

  /// Drops all links for good. Afterwards nothing touches the pending transfers.
  void cancel();

  [[nodiscard]] bool is_stuck() const { return is_stuck_; }

  /// Of a transfer that is done. `payload` is zero for the engine's own messages.
  void count(bool was_sent, std::uint64_t payload, bool was_staged) {
    add(counters_.operations, 1);
    add(was_sent ? counters_.sent_bytes : counters_.received_bytes, payload);
    if (was_staged) add(counters_.staged_bytes, payload);
  }

  [[nodiscard]] const Counters& counters() const { return counters_; }

 private:
  // There is one writer at a time, so this needs no atomic addition.
  static void add(std::atomic<std::uint64_t>& counter, std::uint64_t amount) {
    counter.store(counter.load(std::memory_order_relaxed) + amount, std::memory_order_relaxed);
  }

  bool ask_for(int peer);
  void report_wrong_message(int peer, const Transfer& receive, const Envelope& expected);

  Peers& peers_;
  std::vector<Connection> connections_;
  Counters counters_;
  bool is_stuck_ = false;
};

}  // namespace gradwire
