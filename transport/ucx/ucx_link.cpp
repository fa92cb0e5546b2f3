#include "transport/ucx/ucx_link.hpp"

#include <algorithm>
#include <optional>
#include <utility>

#include "base/fail.hpp"
#include "base/host.hpp"
#include "base/log.hpp"
#include "transport/transfer_queue.hpp"
#include "transport/ucx/data_path.hpp"

namespace gradwire::ucx {
namespace {

using namespace std::chrono_literals;

// The probe fails after this many ticks of both ends. Time in which either is stopped thus does not count.
constexpr int probe_ticks = 12;
constexpr Duration tick_interval = 250ms;
// UCX's own setting up has steps that wake nobody.
constexpr Duration probe_nap = 5ms;
// Looking at the socket is a system call, which a link that spins can seldom afford.
constexpr Duration listening_interval = 1ms;
// The two networks race. When one brings bad news, the other gets this long for what was sent before.
constexpr Duration wait_for_farewell = 500ms;
constexpr Duration wait_for_last_pieces = 50ms;

// The peer's words end up in logs, and in a farewell that must stay short.
std::string printable(const std::string& text) {
  std::string result = text.substr(0, 1000);
  std::ranges::replace_if(
      result, [](unsigned char letter) { return letter < ' ' || letter > '~'; }, '?');
  return result;
}

class UcxLink final : public Link {
 public:
  UcxLink(std::shared_ptr<const Context> context, rdma::SideLine side, Role role)
      : context_(std::move(context)), side_(std::move(side)), peer_has_ticket_(role == Role::dialler) {
    if (role == Role::dialler) greet();
  }

  ~UcxLink() override {
    if (phase_ != Phase::closed && !context_->is_inherited()) say_farewell("");
  }

  void send(Transfer& transfer) override {
    is_past_probe() ? path_->send(transfer) : early_sends_.post(transfer);
  }

  void receive(Transfer& transfer) override {
    is_past_probe() ? path_->receive(transfer) : early_receives_.post(transfer);
  }

  bool progress() override {
    if (phase_ == Phase::closed) return is_past_probe() && path_->progress();
    const Phase before = phase_;
    const bool moved = phase_ != Phase::greeting && path_->progress();
    if (phase_ == Phase::probing && path_->has_passed_probe()) open();
    if (moved) return true;
    try {
      attend_to_peer(Clock::now());
    } catch (const Error& error) {
      close(fmt::format("no link from {} to {}: {}", own_end(), peer_, error.what()));
    }
    return phase_ != before;
  }

  void watch(WaitSet& reasons) override {
    if (phase_ == Phase::probing || phase_ == Phase::open) path_->endpoint().watch(reasons);
    next_listening_ = {};
    if (progress()) return reasons.wake_now();
    next_listening_ = {};
    if (phase_ == Phase::closed) return;
    if (side_->failure().empty()) side_->watch(reasons);
    if (phase_ == Phase::probing) reasons.wake_at(Clock::now() + probe_nap);
    reasons.wake_at(give_up_at_);
  }

  [[nodiscard]] std::string failure() const override {
    return path_ && path_->objection() != nullptr ? path_->objection() : failure_;
  }

  [[nodiscard]] std::string route() const override { return route_; }

 private:
  enum class Phase : std::uint8_t { greeting, probing, open, closed };

  [[nodiscard]] bool is_past_probe() const { return path_ && path_->has_passed_probe(); }

  [[nodiscard]] std::string own_end() const {
    return fmt::format("{} ({})", host_name(), route_.empty() ? context_->devices() : route_);
  }

  void greet() {
    check_room_for_link(context_);
    path_.emplace(context_);
    Note note;
    Greeting& greeting = *note.mutable_greeting();
    greeting.set_worker_address(path_->endpoint().address());
    greeting.set_host(host_name());
    greeting.set_devices(context_->devices());
    side_->send_bytes(note.SerializeAsString());
  }

  void attend_to_peer(Instant now) {
    if (phase_ == Phase::open && now < next_listening_) return;
    next_listening_ = now + listening_interval;
    while (const std::optional<Note> note = side_->receive_as<Note>()) {
      peer_has_ticket_ = true;
      read(*note);
      if (phase_ == Phase::closed) return;
    }
    const bool has_hung_up = !side_->failure().empty();
    if (phase_ == Phase::greeting) {
      if (has_hung_up) close(side_->failure());
      return;
    }
    if (has_hung_up) give_up_at_ = std::min(give_up_at_, now + wait_for_last_pieces);
    if (!path_->endpoint().failure().empty()) give_up_at_ = std::min(give_up_at_, now + wait_for_farewell);
    if (now >= give_up_at_) {
      close(has_hung_up ? side_->failure() : blame_network(path_->endpoint().failure()));
    } else if (owes_ready_ && path_->endpoint().is_ready_for_caller()) {
      say_ready();
    } else if (phase_ == Phase::probing && now >= next_tick_) {
      tick(now);
    }
  }

  void read(const Note& note) {
    if (note.has_farewell()) return take_farewell(note.farewell());
    const bool is_greeting = !note.greeting().worker_address().empty();
    if (phase_ == Phase::greeting && is_greeting) return take_greeting(note.greeting());
    if (note.ready() && !acceptor_address_.empty()) return connect();
    if (phase_ == Phase::greeting || !note.tick()) return close("a message came out of turn");
    ++peer_ticks_;
  }

  void take_greeting(const Greeting& greeting) {
    peer_ = fmt::format("{} ({})", printable(greeting.host()), printable(greeting.devices()));
    if (path_) {
      acceptor_address_ = greeting.worker_address();
    } else {
      greet();
      path_->endpoint().answer(greeting.worker_address());
      owes_ready_ = true;
    }
    phase_ = Phase::probing;
  }

  void say_ready() {
    Note note;
    note.set_ready(true);
    side_->send_bytes(note.SerializeAsString());
    owes_ready_ = false;
  }

  void connect() {
    path_->endpoint().connect(std::exchange(acceptor_address_, {}));
    route_ = path_->endpoint().route();
  }

  void take_farewell(const Farewell& farewell) {
    if (phase_ != Phase::greeting) path_->take(farewell);
    close(farewell.failure().empty() ? "the connection was closed" : printable(farewell.failure()));
  }

  void tick(Instant now) {
    if (std::min(own_ticks_, peer_ticks_) > probe_ticks)
      return close(blame_network("the probe got no answer"));
    Note note;
    note.set_tick(true);
    side_->send_bytes(note.SerializeAsString());
    ++own_ticks_;
    next_tick_ = now + tick_interval;
  }

  [[nodiscard]] std::string blame_network(std::string_view symptom) const {
    const char* cause =
        (route_.empty() ? !context_->has_adapter() : route_.starts_with("tcp/"))
            ? "UCX's own connections probably meet a firewall or the wrong interface. Check UCX_NET_DEVICES"
            : "the fabric probably drops RDMA packets. Check cables, MTUs, the GID index and, for "
              "RoCE, UDP port 4791";
    return fmt::format(
        "UCX fails between {} and {}: {}. TCP still works, so {}, and run `gradwire doctor` on both hosts",
        own_end(), peer_, symptom, cause);
  }

  // Until the probe has passed both ways, the peer needs this end to make progress. So no transfer ends
  // before.
  void open() {
    if (phase_ == Phase::probing) {
      phase_ = Phase::open;
      route_ = path_->endpoint().route();
      log(LogLevel::debug, "UCX links {} to {}", own_end(), peer_);
    }
    while (!early_sends_.empty()) path_->send(early_sends_.pop());
    while (!early_receives_.empty()) path_->receive(early_receives_.pop());
  }

  void close(std::string reason) {
    failure_ = std::move(reason);
    say_farewell(failure_);
    side_.reset();
    phase_ = Phase::closed;
    if (path_) path_->close();
    if (is_past_probe()) open();
    early_sends_.break_off();
    early_receives_.break_off();
  }

  void say_farewell(const std::string& failure) {
    if (!peer_has_ticket_) return;  // any note would give it away
    // Closing a socket with unread bytes resets it, and drops what has not left yet.
    for (int unread = 0; unread < 1000 && side_->receive_bytes(); ++unread) {
    }
    Note note;
    Farewell& farewell = *note.mutable_farewell();
    if (path_) farewell = path_->farewell();
    farewell.set_failure(failure);
    side_->send_bytes(note.SerializeAsString());
  }

  std::shared_ptr<const Context> context_;
  std::optional<DataPath> path_;
  rdma::SideLine side_;
  bool peer_has_ticket_;
  bool owes_ready_ = false;
  /// On the dialler, until the acceptor is ready.
  std::string acceptor_address_;
  Phase phase_ = Phase::greeting;
  TransferQueue early_sends_;
  TransferQueue early_receives_;
  std::string peer_ = "its peer";
  std::string route_;
  std::string failure_;
  int own_ticks_ = 0;
  int peer_ticks_ = 0;
  Instant next_tick_;
  Instant next_listening_;
  Instant give_up_at_ = Instant::max();
};

}  // namespace

std::unique_ptr<Link> make_link(std::shared_ptr<const Context> context, rdma::SideLine side, Role role) {
  return std::make_unique<UcxLink>(std::move(context), std::move(side), role);
}

}  // namespace gradwire::ucx
