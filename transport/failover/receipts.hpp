#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include <gradwire/transport.hpp>

namespace gradwire::failover {

/// A link of its own, over which two ends tell each other how many messages they have received. Among the
/// payloads, a receipt would be stuck behind any message whose receive has not been posted.
class Receipts {
 public:
  /// The first receipt says where the peer is to resume.
  Receipts(std::unique_ptr<Link> link, std::uint64_t received);
  Receipts(const Receipts&) = delete;
  Receipts& operator=(const Receipts&) = delete;

  void tell(std::uint64_t received);
  /// Tells the peer that the end which follows is no accident.
  void say_goodbye();

  /// Each does one step, and returns whether there was one.
  bool flush() { return !is_flushed() && push(); }
  bool listen();

  /// Unless `listens`, only for a flush.
  void watch(WaitSet& reasons, bool listens);

  [[nodiscard]] bool is_flushed() const { return outgoing_.state != Transfer::State::pending; }
  /// The peer's latest count.
  [[nodiscard]] std::optional<std::uint64_t> heard() const { return heard_; }
  [[nodiscard]] bool has_heard_goodbye() const { return has_heard_goodbye_; }
  [[nodiscard]] bool has_failed() const {
    return incoming_.state == Transfer::State::failed || outgoing_.state == Transfer::State::failed;
  }
  [[nodiscard]] std::string failure() const { return link_->failure(); }

 private:
  bool push();

  std::uint64_t untold_;
  std::optional<std::uint64_t> heard_;
  bool has_heard_goodbye_ = false;
  Transfer outgoing_;
  Transfer goodbye_;
  Transfer incoming_;
  std::unique_ptr<Link> link_;  // last, so that it is drained before its transfers go
};

}  // namespace gradwire::failover
