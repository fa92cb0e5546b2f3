#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "cluster/carriers.hpp"
#include "diagnose/best_first.hpp"
#include "diagnose/team.hpp"

namespace gradwire::diagnose {

/// A link that a rank asks for, and what became of it.
struct Line {
  /// One of Mesh::transports().
  std::string_view transport;
  int peer = 0;
  /// Null if it did not come up.
  std::unique_ptr<Link> link;
  /// Why not. Only the end that dialled knows.
  std::string failure;
};

/// Makes bare links between a team's ranks. As in a job, the higher rank of a pair dials.
class Mesh {
 public:
  /// Random, and known to the team alone. A dialler presents that of the rank that it wants.
  using Token = std::array<std::uint32_t, 5>;

  /// All ranks make it together, each with the transports that it has.
  Mesh(Team& team, std::vector<Carrier> carriers);

  /// Those that any rank has, best first. The names last as long as the mesh.
  [[nodiscard]] std::vector<std::string_view> transports() const;

  /// Whether a transport of the mesh reaches only the ranks of one host.
  [[nodiscard]] bool stays_on_host(std::string_view transport) const;

  /// Whether both ranks have the transport, and it reaches from one to the other.
  [[nodiscard]] bool joins(std::string_view transport, int rank, int peer) const;

  /// One that this rank has.
  [[nodiscard]] Transport& transport(std::string_view name) const;

  /// Brings all of `lines` up at once, so that broken ones cost `patience` once at most. All ranks call it
  /// together, and both ends ask for a line.
  void connect(std::vector<Line>& lines, Duration patience);

 private:
  class Operator;

  struct Offer {
    Handle handle;
    bool same_host_only = false;
  };

  /// By rank.
  using Offers = std::map<int, Offer>;

  [[nodiscard]] const Offers& offers_of(std::string_view transport) const {
    return offers_.find(transport)->second;
  }

  Team& team_;
  std::vector<Carrier> carriers_;
  std::vector<Token> tokens_;
  ByTransport<Offers> offers_;
};

}  // namespace gradwire::diagnose
