#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "base/clock.hpp"
#include "cluster/channel.hpp"

namespace gradwire {

/// The ranks at distances 1, 2, 4, ... on either side. Each rank has about 2 log2(size) neighbours, any other
/// is at most log2(size) hops away, and no rank is special.
std::vector<int> neighbours_of(int rank, int size);

/// The control channels of one rank, and when each last carried a sign of life. A neighbour is awaited, then
/// attached, and in the end gone for good.
class Neighbours {
 public:
  /// Does nothing for a rank that is known already.
  void await(int rank, Instant now);
  /// Those who have been awaited since the last call.
  std::vector<int> take_newcomers() { return std::exchange(newcomers_, {}); }

  /// A rank may dial before it is awaited. The channel is dropped if it has one already, or is gone.
  void attach(int rank, std::unique_ptr<Channel> channel, Instant now);
  /// Closes its channel. Nothing more is heard from it.
  void dismiss(int rank);

  /// The awaited and the attached, in order.
  [[nodiscard]] std::vector<int> remaining() const;
  [[nodiscard]] bool remains(int rank) const;
  /// Whether it is awaited, attached or gone.
  [[nodiscard]] bool knows(int rank) const { return neighbours_.contains(rank); }
  [[nodiscard]] bool is_attached(int rank) const { return channel_of(rank) != nullptr; }
  [[nodiscard]] bool all_attached() const;

  std::optional<wire::Message> receive(int rank, Instant now);
  /// Why its channel has ended by itself; empty if it has not.
  [[nodiscard]] std::string failure(int rank) const;

  /// Does nothing unless it is attached.
  void send_to(int rank, const wire::Message& message);
  /// To the attached ranks before `end_rank`.
  void send_below(int end_rank, const wire::Message& message);

  [[nodiscard]] Instant last_heard(int rank) const { return neighbours_.at(rank).last_heard; }
  /// Takes time in which this process was stopped off their silence.
  void excuse(Duration pause);

  void watch(WaitSet& reasons);

 private:
  struct Neighbour {
    std::unique_ptr<Channel> channel;
    Instant last_heard;
    bool gone = false;
  };

  [[nodiscard]] Channel* channel_of(int rank) const;

  std::map<int, Neighbour> neighbours_;
  std::vector<int> newcomers_;
};

}  // namespace gradwire
