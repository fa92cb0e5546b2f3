#pragma once

#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "cluster/handshake.hpp"
#include "cluster/roster.hpp"

namespace gradwire {

/// Makes authenticated links between ranks. A worker dials a server, the sender of messages their receiver,
/// and of any other pair the higher rank dials.
class Switchboard {
 public:
  struct Outcome {
    std::uint64_t context = control_context;
    int peer = 0;
    /// An index into the carriers.
    std::size_t carrier = 0;
    /// Null if the peer could not be reached.
    std::unique_ptr<Channel> channel;
    /// What went wrong with each transport that was tried in vain.
    std::string obstacles;
  };

  /// Takes the carriers' listeners. The carriers and the roster must outlive it.
  Switchboard(std::vector<Carrier>& carriers, const Roster& roster, Identity self, Duration patience);

  /// Asks for a link. Each end gets an outcome, whether the dialled one has asked yet or not.
  void request(std::uint64_t context, int peer);

  /// Asks for a control link that `peer` knows nothing of. If it is the one to dial, it gets an outcome of
  /// `knock_context`.
  void seek(int peer);

  std::vector<Outcome> progress(Instant now);
  void watch(WaitSet& reasons);

 private:
  struct Attempt {
    Outcome outcome;
    std::optional<Handshake> handshake;
  };

  [[nodiscard]] bool dials(std::uint64_t context, int rank, int peer) const;
  bool advance(Attempt& attempt, Instant now);
  [[nodiscard]] const Handle* handle_for(const Outcome& wanted) const;

  const std::vector<Carrier>& carriers_;
  const Roster& roster_;
  Identity self_;
  Duration patience_;
  std::vector<Lobby> lobbies_;
  std::list<Attempt> attempts_;
  /// Peers, each with the carrier that reached it after better ones had failed.
  std::map<int, std::size_t> detours_;
};

}  // namespace gradwire
