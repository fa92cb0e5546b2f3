#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "cluster/call_watch.hpp"
#include "cluster/channel.hpp"

namespace gradwire {

/// The ranks at distances 1, 2, 4, ... on either side. Each rank has about 2 log2(size) neighbours, any other
/// is at most log2(size) hops away, and no rank is special.
std::vector<int> neighbours_of(int rank, int size);

/// Tells dead from slow. Exchanges heartbeats with the neighbours, and floods the first fault to all ranks.
/// It owns no thread, clock or socket.
class Membership {
 public:
  /// `config` and `roster` must outlive it.
  Membership(const JobConfig& config, const Roster& roster, Instant now);

  void attach(int neighbour, std::unique_ptr<Channel> channel, Instant now);
  [[nodiscard]] bool all_attached() const;

  /// Starts and ends the watch over one communicator's calls.
  void open(std::uint64_t context, const Participant& participant);
  void close(std::uint64_t context);

  void progress(Instant now);
  void watch(WaitSet& reasons);

  /// Makes this the job's fault, unless it has one already.
  void raise(const Fault& fault);

  /// A payload link to `rank` has failed. The rank may only have reacted to another's fault, so it is blamed
  /// only if no other cause is heard of soon.
  void suspect(int rank, const std::string& symptom, Instant now);

  /// Tells the neighbours that the silence that follows is no failure.
  void leave();

  [[nodiscard]] const std::optional<Fault>& fault() const { return fault_; }
  std::vector<std::string> take_warnings() { return std::exchange(warnings_, {}); }

 private:
  struct Neighbour {
    enum class State : std::uint8_t { awaited, present, gone };

    State state = State::awaited;
    std::unique_ptr<Channel> channel;
    Instant last_heard;
  };

  struct Suspicion {
    std::string cause;
    Instant due;
  };

  void listen_to(int rank, Neighbour& neighbour, Instant now);
  void read(int rank, Neighbour& neighbour, const wire::Message& message, Instant now);
  void note_vanished(int rank, const std::string& cause, Instant now);
  [[nodiscard]] std::string call_outside(std::uint64_t context) const;
  void judge_suspects(Instant now);
  void judge_silence(Instant now);
  void send_to_all(const wire::Message& message);

  const JobConfig& config_;
  const Roster& roster_;
  Duration beat_interval_;
  Instant next_beat_;
  std::map<int, Neighbour> neighbours_;
  std::map<int, Suspicion> vanished_;
  std::map<int, Suspicion> unreachable_;
  std::map<std::uint64_t, CallWatch> watches_;
  std::optional<Fault> fault_;
  std::vector<std::string> warnings_;
};

}  // namespace gradwire
