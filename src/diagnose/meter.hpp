#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include <gradwire/transport.hpp>
#include "base/clock.hpp"
#include "base/descriptor.hpp"
#include "base/mapping.hpp"

namespace gradwire::diagnose {

/// Room for one message each way. All transfers in flight share it, as those of perftest do.
class Buffers {
 public:
  /// Ordinary memory.
  explicit Buffers(std::size_t message_bytes);
  /// Memory that `transport` moves in place, if it can do that at all. Throws Error.
  Buffers(std::size_t message_bytes, Transport& transport);

  [[nodiscard]] std::span<std::byte> outgoing() const { return mapping_.bytes().first(half_); }
  [[nodiscard]] std::span<std::byte> incoming() const { return mapping_.bytes().subspan(half_, half_); }
  [[nodiscard]] const Registration* registration() const { return registration_.get(); }

 private:
  std::size_t half_;
  Descriptor file_;
  Mapping mapping_;
  std::unique_ptr<Registration> registration_;
};

/// Measures a link. Its two ends make the same calls with the same arguments, and get the same results.
/// A call throws Error if the link fails or falls silent, and the meter is then of no more use.
class Meter {
 public:
  enum class End : std::uint8_t { first, second };

  struct Options {
    End end = End::first;
    /// How long a transfer may take, beyond a second for each megabyte.
    Duration patience{};
    /// Transfers in flight in a stream.
    std::size_t window = 64;
    /// The host has fewer cores than ranks, so spinning would keep the peer from running.
    bool crowded = false;
  };

  /// `buffers` must outlive it.
  Meter(std::unique_ptr<Link> link, const Buffers& buffers, Options options);

  /// Half of the median of `count` round trips, in seconds.
  double latency(std::size_t bytes, std::size_t count);

  /// The seconds from the first of `count` sends until the sender hears that all have arrived.
  double stream(End sender, std::size_t bytes, std::size_t count);

  /// Gives the messages from now on a new content, and wipes what has arrived.
  void refill(std::size_t bytes);

  /// How many bytes of the last message from `sender` differ from what refill() put there.
  std::uint64_t count_wrong(End sender, std::size_t bytes);

  /// How many bytes of the last message from `sender` the transport copied, at the end that copied more.
  std::uint64_t staged_bytes(End sender);

  [[nodiscard]] std::string route() const { return link_->route(); }

 private:
  [[nodiscard]] End other_end() const { return options_.end == End::first ? End::second : End::first; }
  [[nodiscard]] std::uint64_t seed_of(End sender) const;

  void send(Transfer& transfer, std::size_t bytes);
  void receive(Transfer& transfer, std::size_t bytes);
  void finish(const Transfer& transfer);
  void finish_receive(const Transfer& transfer);

  /// `value` as the end `from` has it.
  template <class T>
  T share(End from, T value);

  const Buffers& buffers_;
  Options options_;
  std::uint64_t refills_ = 0;
  std::size_t largest_bytes_ = 0;
  WaitSet reasons_;
  std::vector<Transfer> sends_;
  std::vector<Transfer> receives_;
  Transfer note_;
  std::unique_ptr<Link> link_;  // last, so that it is drained before its transfers go
};

}  // namespace gradwire::diagnose
