#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <memory_resource>
#include <set>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include <gradwire/transport.hpp>
#include "base/clock.hpp"
#include "simulator/seeds.hpp"
#include "simulator/timeline.hpp"

namespace gradwire::simulator {

/// What things cost. By default, nothing does.
struct Model {
  struct Path {
    Duration latency{};
    double bytes_per_second = 1e30;
  };

  /// Each process has this bandwidth to itself.
  Path within_host;
  /// A host's processes share this bandwidth, in each direction. The switches have no limit.
  Path between_hosts;
  /// The longest seeded delay of a message, though most are far shorter. It reorders only between links.
  Duration jitter{};
  /// The processor's time for posting a transfer, and for polling a link.
  Duration posting{};
  Duration polling{};
};

/// How one of the simulated transports behaves.
struct Manner {
  enum class Sends : std::uint8_t {
    end_early,       ///< They are copied at once, and done when they have left the host.
    end_on_receipt,  ///< Their bytes are read only as they are received.
    vary,            ///< The seed decides for each.
  };

  std::string_view name = "tcp";
  Sends sends = Sends::end_early;
  Capabilities capabilities;
};

/// The failure of a link to an address at which nothing listens.
inline constexpr std::string_view refusal = "nothing listens there";

/// Links between numbered processes, on a timeline. It must outlive all that it hands out. Its own memory is
/// the default memory resource's, so that a measurement can leave it out.
class Network {
 public:
  /// `hosts` has each process's host, numbered from 0.
  Network(Timeline& timeline, std::vector<int> hosts, const Model& model, std::uint64_t seed);
  Network(const Network&) = delete;
  Network& operator=(const Network&) = delete;
  ~Network();

  std::unique_ptr<Transport> open(int process, const Manner& manner);
  /// At an address that others know beforehand.
  std::unique_ptr<Listener> listen(int process, const Handle& handle);
  /// The two ends of a link that nobody had to dial.
  std::pair<std::unique_ptr<Link>, std::unique_ptr<Link>> join(int one, int other, const Manner& manner = {});

  /// Holds back all that goes in this direction, even the news that a link has closed. Nothing is lost.
  void cut(int from, int to);
  void mend(int from, int to);
  /// Breaks the pair's links of one transport, at both ends, but for the first `spared` of all that were
  /// made. Returns whether they had any.
  bool reset(int one, int other, std::string_view transport, std::size_t spared = 0);
  [[nodiscard]] std::size_t links_made() const;
  /// The two no longer answer each other's dials over this transport, until `admit`.
  void refuse(std::string_view transport, int one, int other);
  void admit() { refusals_.clear(); }

 private:
  class SimulatedLink;
  class SimulatedListener;
  class SimulatedTransport;
  struct Packet;
  struct End;

  /// When a way out and a way in are free again.
  struct Port {
    Instant out;
    Instant in;
  };

  End& make_ends(int near, int far, const Manner& manner);
  std::unique_ptr<Link> dial(int process, const Handle& handle, const Manner& manner);
  Instant carry(End& from, Packet& packet);
  void land(End& to, Packet& packet);
  void hang_up(End& end);
  Duration jitter();
  Port& port_of(const End& end);
  [[nodiscard]] bool is_local(const End& end) const;
  [[nodiscard]] const Model::Path& path_of(const End& end) const;
  [[nodiscard]] bool is_cut_off(const End& end) const;

  Timeline& timeline_;
  std::vector<int> hosts_;
  Model model_;
  Random random_;
  std::vector<Port> host_ports_;
  std::vector<Port> process_ports_;
  std::set<std::pair<int, int>> cuts_;
  std::pmr::map<Handle, SimulatedListener*> listeners_;
  std::set<std::tuple<std::string_view, int, int>> refusals_;
  std::uint64_t handles_ = 0;
  std::unique_ptr<std::pmr::deque<End>> ends_;
};

}  // namespace gradwire::simulator
