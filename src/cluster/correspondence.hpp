#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "cluster/neighbours.hpp"
#include "cluster/roster.hpp"
#include "cluster/stall.hpp"

namespace gradwire {

/// Explains why a send or a receive does not end: the peer is gone, is late, or waits for this rank. Two
/// ranks that exchange messages get a control channel, over which one that waits asks the other. Unlike a
/// neighbour, such a peer is not awaited, since it may have sent its last message and left.
///
/// All ranks here are the job's, and a context is that of messages unless it is called `owner`.
class Correspondence {
 public:
  Correspondence(const JobConfig& config, const Roster& roster, Neighbours& neighbours)
      : config_(config), roster_(roster), neighbours_(neighbours) {}

  /// `end` must last until the owner is closed.
  void open(std::uint64_t context, int peer, MessageEnd& end);
  void close(std::uint64_t owner);

  /// Wants a control channel to `rank`, if there is none.
  void seek(int rank) { sought_.insert(rank); }
  /// The ranks to which one has to be made. They may come up again until it has been.
  std::vector<int> take_sought();

  void note_channel(int rank);
  void note_link(std::uint64_t context, int peer) { linked_.emplace(peer, context); }
  void note_closed(std::uint64_t owner, int rank);
  void note_departure(int rank, const std::string& cause);

  /// A small send succeeds without the peer's help, so the first waits for word that the peer is there.
  [[nodiscard]] bool holds_back(std::uint64_t context, int peer) const;

  /// `collective` is one in which this rank waits, or empty.
  [[nodiscard]] wire::Answer answer(int rank, std::uint64_t context, const std::string& collective) const;
  void hear(int rank, const wire::Answer& answer);

  /// With each heartbeat. What is not yet a fault may add to `warnings`.
  std::optional<Fault> judge(Instant now, std::vector<std::string>& warnings);
  /// Takes time in which this process was stopped off the waits.
  void excuse(Duration pause);

  /// A call that got no further as of the last judge(), or empty.
  [[nodiscard]] std::string stuck_call() const;
  /// Why `rank` has deserted a call that is under way, or empty.
  [[nodiscard]] std::string desertion_by(int rank) const;

 private:
  using Key = std::pair<int, std::uint64_t>;  // the peer and the context

  struct Watch {
    MessageEnd& end;
    Stall stall;
    Activity activity;
    std::optional<wire::Answer> answer;
    /// Why the peer will make no more calls, or empty.
    std::string departure;
    /// How long the call had waited when it was first seen to do so without a peer.
    std::optional<Duration> forsaken_at;
  };

  void inquire(const Key& key);
  void depart(int peer, Watch& watch, const std::string& cause);
  std::optional<Fault> judge_departure(const Key& key, Watch& watch) const;
  [[nodiscard]] std::string explain_wait(int peer, const Watch& watch) const;

  const JobConfig& config_;
  const Roster& roster_;
  Neighbours& neighbours_;
  std::map<Key, Watch> watches_;
  std::set<Key> linked_;
  std::set<int> sought_;
  std::map<int, std::string> departures_;
};

}  // namespace gradwire
