#include "cluster/rendezvous.hpp"

#include <algorithm>
#include <optional>
#include <utility>

#include "base/fail.hpp"
#include "base/host.hpp"
#include "base/log.hpp"
#include "base/settings.hpp"
#include "cluster/applicant.hpp"
#include "cluster/council/door.hpp"
#include "cluster/patience.hpp"
#include "cluster/reach.hpp"
#include "cluster/registrar.hpp"
#include "cluster/venues/allgather.hpp"
#include "cluster/venues/venue.hpp"
#include "transport/tcp/tcp_transport.hpp"

namespace gradwire {
namespace {

using namespace std::chrono_literals;

// A running job waits, and a member that fails now shows only as an interruption.
constexpr Duration alert_interval = 10ms;
constexpr Duration patience_with_a_busy_port = 5s;
// A running job that has lost its leader needs this long, at the most, to put up another note.
constexpr Duration notice_at_a_venue = 2s;

/// This meeting has come to nothing, but the venue may know of another.
class Setback : public Error {
 public:
  using Error::Error;
};

bool is_local(const std::string& host) {
  const std::optional<Address> address = Address::numeric({host});
  return address && address->is_of_this_host();
}

class Meeting {
 public:
  enum class Occasion : bool { first, later };

  /// What a meeting has if its address was not known beforehand.
  struct Arrangement {
    /// Rank 0's.
    std::unique_ptr<Listener> listener;
    Duration notice{};
    /// With one, `run` may throw Setback.
    Venue* venue = nullptr;
    /// Rank 0's, should nobody come from another host.
    std::string public_host;
  };

  Meeting(const JobConfig& config, Patience& patience, Occasion occasion, Arrangement arrangement)
      : config_(config),
        patience_(patience),
        occasion_(occasion),
        venue_(arrangement.venue),
        public_host_(std::move(arrangement.public_host)),
        applicant_(config,
                   {.dial = [this](wire::Join& join) { return dial(join); },
                    .listen = [this](const std::string& rank_0_host) { return listen(rank_0_host); }},
                   start_) {
    if (!arrangement.listener) return;
    if (occasion == Occasion::first)
      warn_if_exposed(Address::resolve(HostPort::parse(arrangement.listener->handle())).front());
    registrar_.emplace(std::move(arrangement.listener), config_, start_, arrangement.notice);
  }

  [[nodiscard]] int rank() const { return applicant_.rank(); }

  Assembly run() {
    WaitSet reasons;
    while (true) {
      const Instant now = Clock::now();
      if (should_open_registrar()) open_registrar(now);
      if (registrar_) registrar_->progress(now);
      applicant_.progress(now);
      if (venue_ != nullptr) check_for_setback(now, reasons);
      if (registrar_ && applicant_.fault()) registrar_->give_up(*applicant_.fault(), now);
      if (!registrar_ || registrar_->finished()) {
        if (applicant_.fault()) applicant_.fault()->raise("connect");
        if (applicant_.has_roster())
          return {applicant_.take_roster(), std::move(carriers_), local_, std::move(council_listener_)};
        if (applicant_.invitation()) return accept(*applicant_.invitation());
      }
      check_patience(now);
      if (registrar_) registrar_->watch(reasons);
      applicant_.watch(reasons);
      reasons.wake_at(now + (occasion_ == Occasion::first ? Duration{interrupt_interval} : alert_interval));
      reasons.sleep();
    }
  }

 private:
  [[nodiscard]] bool should_open_registrar() const {
    return config_.identity.rank == 0 && config_.venue.kind == VenueConfig::Kind::none && !registrar_ &&
           !applicant_.fault() && !applicant_.invitation();
  }

  // A process on a host that has died keeps its rank until all have joined, and shows only by sending no
  // card. Once this rank has sent its own, rank 0 may be done and have taken its note down.
  void check_for_setback(Instant now, WaitSet& reasons) {
    if (applicant_.has_roster() || applicant_.invitation()) return;
    if (const std::optional<Fault>& fault = applicant_.fault()) {
      if (fault->kind == Fault::Kind::lost) throw Setback(fault->message);
    } else if (card_sent_) {
      const bool roster_is_small = config_.identity.size <= most_seats;
      if (roster_is_small && now - *card_sent_ >= config_.peer_timeout * (registrar_ ? 1 : 2))
        throw Setback("a process fell silent when all had joined");
    } else if (attempts_ > 1 && !registrar_) {
      throw Setback("lost " + applicant_.awaited());
    } else if (venue_->has_moved_on(now)) {
      throw Setback("another process has replaced the note of rank 0");
    } else {
      venue_->watch(reasons);
    }
  }

  // While the port is taken, rank 0 dials it like the others. That is how a second rank 0 is found out.
  void open_registrar(Instant now) {
    const Address address = listening_address(config_.rendezvous, config_.exposure);
    try {
      registrar_.emplace(make_tcp_transport(address)->listen(), config_, now, notice_at(address));
    } catch (const PortInUse& error) {
      if (now - start_ < std::min(patience_with_a_busy_port, config_.join_timeout)) return;
      fail<Error>("connect: {}. Give each job a port of its own", error.what());
    } catch (const Error& error) {
      fail<Error>("connect: rank 0 {}", error.what());
    }
    warn_if_exposed(address);
  }

  // The job may be running without its founders, and then its leader calls. On loopback a member has the port
  // again long before several processes can be restarted, but a single one may beat it.
  [[nodiscard]] Duration notice_at(const Address& address) const {
    const bool may_be_second = config_.elastic && (!address.is_loopback() || config_.identity.size == 1);
    return may_be_second ? 3 * Door::retry_interval : Duration{};
  }

  void warn_if_exposed(const Address& address) {
    if (address.is_loopback() || !config_.identity.secret.empty() || std::exchange(warned_, true)) return;
    log(LogLevel::warning, "listening on {} without a secret: whoever reaches it can join this job. Set {}",
        address.text(), name_of(Setting::secret));
  }

  // Names are looked up each time, as they may appear late, and each attempt takes the next address.
  std::unique_ptr<Link> dial(wire::Join& join) {
    const bool listens_on_all =
        registrar_ && (config_.exposure.advertised || !Address::numeric(config_.rendezvous));
    const std::vector<Address> addresses = Address::resolve(
        listens_on_all ? HostPort{"localhost", config_.rendezvous.port} : config_.rendezvous);
    const Address& address = addresses[attempts_++ % addresses.size()];
    route_ = address.local_end_of_route();
    join.set_process(describe_this_process());
    join.set_dialled_host(address.host_port().host);
    join.set_hosts_rendezvous(registrar_.has_value());
    return make_tcp_transport(*route_, config_.exposure)->connect(address.text());
  }

  [[nodiscard]] Address own_address(const std::string& rank_0_host) const {
    const Address& route = route_.value();
    if (!config_.network_interface.empty())
      return Address::of_interface(config_.network_interface, route.family());
    if (const auto& advertised = config_.exposure.advertised)
      return advertised->with_port(1).local_end_of_route();
    if (route.is_loopback() && !rank_0_host.empty())
      return Address::resolve({rank_0_host}).front();  // on rank 0's host
    return route;
  }

  // The leader is on this host if the way to it is loopback, but it need not be the first member.
  [[nodiscard]] static std::string host_of_leader(const wire::View& view) {
    for (const wire::Seat& seat : view.seats()) {
      if (std::string host = HostPort::parse(seat.handle()).host; is_local(host)) return host;
    }
    return HostPort::parse(view.seats(0).handle()).host;
  }

  Assembly accept(const wire::Invitation& invitation) {
    if (!config_.elastic || config_.identity.is_server()) {
      fail<Error>("connect: the job at {} is running already, and only an elastic worker can join it",
                  config_.rendezvous.text());
    }
    const Address local = own_address(host_of_leader(invitation.view()));
    try {  // now, while a failure disturbs nobody else
      std::vector<Omission> omissions;
      open_carriers(config_.transport, {local, config_.rdma, config_.exposure}, omissions);
    } catch (const InvalidArgument&) {
      throw;
    } catch (const Error& error) {
      fail<Error>("connect: {}", error.what());
    }
    return {.roster = {.members = {Member::here(config_.host_id, {})}},
            .council_listener = make_tcp_transport(local, config_.exposure)->listen(),
            .invitation = std::make_shared<wire::Invitation>(invitation)};
  }

  Member listen(const std::string& rank_0_host) {
    const Address local = own_address(rank_0_host.empty() ? public_host_ : rank_0_host);
    if (registrar_ && occasion_ == Occasion::first) warn_if_exposed(local);
    local_ = local;
    std::vector<Omission> omissions;
    carriers_ = open_carriers(config_.transport, {local, config_.rdma, config_.exposure}, omissions);
    Member self = Member::here(config_.host_id, carriers_);
    self.omissions = std::move(omissions);
    if (occasion_ == Occasion::first && config_.identity.size <= most_seats) {
      council_listener_ = make_tcp_transport(local, config_.exposure)->listen();
      self.council_handle = council_listener_->handle();
    }
    card_sent_ = Clock::now();
    return self;
  }

  void check_patience(Instant now) {
    if (applicant_.fault()) return patience_.check_interruption();
    const std::optional<Fault> fault = patience_.check(now, [this] { return awaited(); });
    if (!fault) return;
    if (registrar_) registrar_->give_up(*fault, now);
    fault->raise("connect");
  }

  [[nodiscard]] std::string awaited() const {
    const std::string missing = registrar_ ? registrar_->missing() : "";
    const std::string whom = missing.empty() ? applicant_.awaited() : missing;
    return venue_ == nullptr ? whom : fmt::format("{} ({})", whom, config_.venue.text());
  }

  const JobConfig& config_;
  Patience& patience_;
  Occasion occasion_;
  Venue* venue_;
  std::string public_host_;
  Instant start_ = Clock::now();
  std::optional<Registrar> registrar_;
  Applicant applicant_;
  std::size_t attempts_ = 0;
  std::optional<Address> route_;
  std::optional<Address> local_;
  std::vector<Carrier> carriers_;
  std::unique_ptr<Listener> council_listener_;
  std::optional<Instant> card_sent_;
  bool warned_ = false;
};

// Within one host nothing needs an adapter, so none is kept open and no memory is pinned for one.
void drop_needless_carriers(Assembly& assembly) {
  if (!assembly.roster.all_share_memory()) return;
  std::vector<Carrier>& carriers = assembly.carriers;
  const auto reaches_far = [](const Carrier& each) { return !each.transport->capabilities().same_host_only; };
  carriers.erase(std::remove_if(carriers.begin(), carriers.end() - 1, reaches_far), carriers.end() - 1);
}

void settle(Assembly& assembly) {
  check_that_all_pairs_connect(assembly.roster);
  drop_needless_carriers(assembly);
}

Assembly alone(const JobConfig& config) {
  return {.roster = {.members = {Member::here(config.host_id, {})}}};
}

// An elastic job must not keep to loopback only because its founders happen to share a host.
std::string public_host(const JobConfig& config, const Note& note) {
  const auto found = std::ranges::find_if_not(note.addresses, &Address::is_loopback);
  return config.elastic && found != note.addresses.end() ? found->host_port().host : "";
}

Assembly keep(const Appointment& appointment, JobConfig& config, Patience& patience, Venue* venue) {
  JobConfig terms = config;
  terms.identity = appointment.note.credentials(config.identity);
  terms.rendezvous = appointment.address;
  if (appointment.listener) terms.dealt = Dealt::nothing;
  const bool may_be_second = config.elastic && (appointment.is_successor || config.identity.size == 1);
  Meeting meeting(
      terms, patience, Meeting::Occasion::first,
      {appointment.listener ? lend(appointment.listener) : nullptr,
       may_be_second ? notice_at_a_venue : Duration{}, venue, public_host(config, appointment.note)});
  Assembly assembly = meeting.run();
  config.identity.rank = meeting.rank();
  config.identity.secret = terms.identity.secret;
  config.rendezvous = terms.rendezvous;
  config.dealt = Dealt::nothing;
  return assembly;
}

Assembly meet_at_venue(JobConfig& config, Patience& patience) {
  const auto venue = std::make_shared<Venue>(config);
  const bool stays = config.receives_latecomers();
  while (true) {
    try {
      Assembly assembly = keep(venue->arrange(patience), config, patience, venue.get());
      if (stays) assembly.venue = venue;
      return assembly;
    } catch (const Setback& setback) {
      log(LogLevel::info, "connect tries again: {}", setback.what());
      patience.remember(fmt::format("An earlier try ended thus: {}", setback.what()));
    }
  }
}

Assembly meet_first(JobConfig& config) {
  Patience patience(config);
  if (config.venue.kind == VenueConfig::Kind::none)
    return Meeting(config, patience, Meeting::Occasion::first, {}).run();
  if (config.venue.kind != VenueConfig::Kind::allgather) return meet_at_venue(config, patience);
  const Appointment appointment = arrange_by_allgather(config, patience);
  config.venue.allgather = nullptr;  // and with it all that it holds of the program's
  return keep(appointment, config, patience, nullptr);
}

}  // namespace

// A name can mean 127.0.1.1 here and a real address elsewhere, so behind a name rank 0 listens on all.
Address listening_address(const HostPort& rendezvous, const Exposure& exposure) {
  if (exposure.advertised) return Address::any(rendezvous.port);
  if (const std::optional<Address> numeric = Address::numeric(rendezvous)) return *numeric;
  return rendezvous.host == "localhost" ? Address::resolve(rendezvous).front()
                                        : Address::any(rendezvous.port);
}

Assembly meet(JobConfig& config) {
  const bool has_company = !config.rendezvous.host.empty() || config.venue.kind != VenueConfig::Kind::none;
  if (config.part != Part::member || !has_company) return alone(config);
  if (!config.network_interface.empty())
    Address::of_interface(config.network_interface, AF_INET);  // fails early
  Assembly assembly = meet_first(config);
  if (assembly.invitation) return assembly;
  settle(assembly);
  if (config.identity.rank == 0) {
    for (const std::string& warning : explain_omissions(assembly.roster))
      log(LogLevel::warning, "{}", warning);
  }
  return assembly;
}

Assembly meet_again(const JobConfig& config, std::unique_ptr<Listener> listener) {
  if (config.identity.size == 1) return alone(config);
  Patience patience(config);
  Assembly assembly = Meeting(config, patience, Meeting::Occasion::later, {std::move(listener)}).run();
  settle(assembly);
  return assembly;
}

}  // namespace gradwire
