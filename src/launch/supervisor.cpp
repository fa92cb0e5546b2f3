#include "launch/supervisor.hpp"

#include <poll.h>

#include <algorithm>

namespace gradwire::launch {
namespace {

using namespace std::chrono_literals;

// After a failure the other ranks get this long to notice it and to say what they saw.
constexpr Duration time_to_notice = 2s;
// What the workers left running gets this long to finish, as a `tee` at the end of their output must.
constexpr Duration time_to_linger = 1s;
// `timeout` and others signal a process and then its group, so a quick repeat is not a second request.
constexpr Duration repeat_window = 1s;

bool is_ignored(int number) {
  struct sigaction action {};
  return ::sigaction(number, nullptr, &action) == 0 && action.sa_handler == SIG_IGN;
}

int milliseconds_until(Instant deadline) {
  const Duration left = std::clamp<Duration>(deadline - Clock::now(), 0s, 1h);
  return static_cast<int>(std::chrono::ceil<std::chrono::milliseconds>(left).count());
}

}  // namespace

Supervisor::Supervisor(std::deque<Worker>& workers, Duration grace, std::function<void()> on_resize)
    : workers_(workers), grace_(grace), on_resize_(std::move(on_resize)) {}

sigset_t Supervisor::handled_signals() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int number : {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGTSTP, SIGCONT, SIGWINCH}) {
    if (!is_ignored(number)) sigaddset(&signals, number);  // as SIGHUP is under nohup
  }
  return signals;
}

std::vector<Ending> Supervisor::run() {
  while (!std::ranges::all_of(workers_, &Worker::gone)) {
    wait_for_events();
    if (Clock::now() >= terminate_at_) ask_to_stop(SIGTERM);
    if (Clock::now() >= kill_at_) {
      kill_at_ = Instant::max();
      pressure_ = Ending::Pressure::killed;
      for (Worker& worker : workers_) worker.kill();
    }
  }
  return endings_;
}

void Supervisor::wait_for_events() {
  std::vector<pollfd> events;
  for (const Worker& worker : workers_) events.push_back({worker.report_fd(), POLLIN});
  events.push_back({signals_.get(), POLLIN});
  ::poll(events.data(), events.size(), milliseconds_until(std::min(terminate_at_, kill_at_)));
  while (const int number = next_signal(signals_)) on_signal(number);
  for (std::size_t i = 0; i < workers_.size(); ++i) {
    if (events[i].revents != 0) on_report(static_cast<int>(i));
  }
}

void Supervisor::on_report(int index) {
  Worker& worker = workers_[index];
  const bool had_ended = worker.status().has_value();
  worker.read_report();
  if (had_ended || !worker.status()) return;

  endings_.push_back(
      {.local_rank = index, .pid = worker.pid(), .wait_status = *worker.status(), .pressure = pressure_});
  if (*worker.status() != 0 && pressure_ == Ending::Pressure::none) {
    terminate_at_ = std::min(terminate_at_, Clock::now() + time_to_notice);
  }
  // A shell around the real program dies of SIGTERM or SIGHUP at once, and the program still needs its grace.
  const bool may_be_saving = interruption_ == SIGTERM || interruption_ == SIGHUP;
  if (endings_.size() == workers_.size() && !may_be_saving) kill_by(Clock::now() + time_to_linger);
}

void Supervisor::on_signal(int number) {
  switch (number) {
    case SIGINT:
    case SIGTERM:
    case SIGHUP:
    case SIGQUIT:
      on_stop_signal(number);
      break;
    case SIGTSTP:
      signal_all(SIGTSTP);
      ::raise(SIGSTOP);
      break;
    case SIGWINCH:
      on_resize_();
      [[fallthrough]];
    default:
      signal_all(number);
  }
}

void Supervisor::on_stop_signal(int number) {
  if (interruption_ == 0) {
    interruption_ = number;
    interrupted_at_ = Clock::now();
  } else if (number == SIGINT && Clock::now() - interrupted_at_ > repeat_window) {
    kill_by(Clock::now());
  }
  ask_to_stop(number);
}

void Supervisor::ask_to_stop(int number) {
  terminate_at_ = Instant::max();
  if (!stop_signals_sent_.insert(number).second) return;
  pressure_ = std::max(pressure_, Ending::Pressure::signalled);
  signal_all(number);
  signal_all(SIGCONT);  // a stopped worker would sleep through its grace
  kill_by(Clock::now() + grace_);
}

void Supervisor::kill_by(Instant deadline) { kill_at_ = std::min(kill_at_, deadline); }

void Supervisor::signal_all(int number) {
  for (Worker& worker : workers_) worker.signal(number);
}

}  // namespace gradwire::launch
