#include "launch/supervisor.hpp"

#include <poll.h>

#include <algorithm>

namespace gradwire::launch {
namespace {

using namespace std::chrono_literals;

// What the workers left running gets this long to finish, as a `tee` at the end of their output must.
constexpr Duration time_to_linger = 1s;
// `timeout` and others signal a process and then its group, so a quick repeat is not a second request.
constexpr Duration repeat_window = 1s;

int milliseconds_until(Instant deadline) {
  const Duration left = std::clamp<Duration>(deadline - Clock::now(), 0s, 1h);
  return static_cast<int>(std::chrono::ceil<std::chrono::milliseconds>(left).count());
}

}  // namespace

Supervisor::Supervisor(std::deque<Worker>& processes, const LaunchOptions& options, Listeners listeners)
    : processes_(processes),
      grace_(to_duration(options.grace)),
      one_machine_(options.nodes == 1),
      listeners_(std::move(listeners)),
      roll_(processes, options, listeners_.elastic) {
  enlist_new_processes();
}

sigset_t Supervisor::handled_signals() {
  return unless_ignored({SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGTSTP, SIGCONT, SIGWINCH});
}

std::vector<Ending> Supervisor::run() {
  while (!workers_.all_gone() || !servers_.all_gone()) {
    wait_for_events();
    roll_.review(interruption_ != 0 || has_lost_all_servers_);
    enlist_new_processes();
    wind_up();
    workers_.meet_deadlines();
    servers_.meet_deadlines();
  }
  std::erase_if(endings_, [&](const Ending& ending) { return !roll_.counts(ending); });
  return endings_;
}

bool Supervisor::has_failed() const {
  return roll_.is_elastic() ? roll_.has_failed() : workers_.failures() > 0;
}

void Supervisor::enlist_new_processes() {
  for (std::size_t i = workers_.size() + servers_.size(); i < processes_.size(); ++i)
    (processes_[i].seat().is_server ? servers_ : workers_).add(processes_[i]);
}

void Supervisor::wait_for_events() {
  std::vector<pollfd> events;
  std::vector<std::size_t> reporters;
  for (std::size_t i = 0; i < processes_.size(); ++i) {
    if (processes_[i].gone()) continue;
    events.push_back({processes_[i].report_fd(), POLLIN});
    reporters.push_back(i);
  }
  events.push_back({signals_.get(), POLLIN});
  ::poll(events.data(), events.size(),
         milliseconds_until(
             std::min({workers_.next_deadline(), servers_.next_deadline(), roll_.next_deadline()})));
  while (const int number = next_signal(signals_)) on_signal(number);
  for (std::size_t i = 0; i < reporters.size(); ++i) {
    // All of them, since the Roll draws conclusions from silence.
    while (events[i].revents != 0 && processes_[reporters[i]].has_report()) on_report(reporters[i]);
  }
}

void Supervisor::on_report(std::size_t index) {
  Worker& process = processes_[index];
  const bool had_ended = process.status().has_value();
  if (const std::optional<Report> report = process.read_report()) on_notice(index, *report);
  if (!had_ended && process.status()) on_ending(index);
}

void Supervisor::on_notice(std::size_t index, const Report& notice) {
  using enum Report::Kind;
  if (notice.kind == folder) listeners_.on_folder(notice.value);
  if (notice.kind == timeout && !roll_.is_elastic()) has_timed_out_ = true;
  if (processes_[index].status() || processes_[index].seat().is_server || has_failed()) return;
  if (notice.kind == timeout) roll_.on_timeout(index);
  if (notice.kind == summons) roll_.on_summons(index, notice.value);
  if (notice.kind == era || notice.kind == lead) roll_.on_era(index, notice.value, notice.kind == lead);
}

void Supervisor::on_ending(std::size_t index) {
  const Worker& process = processes_[index];
  const Seat& seat = process.seat();
  const Crew& crew = seat.is_server ? servers_ : workers_;
  const bool is_stopping = workers_.was_asked_to_stop();
  const Ending& ending = endings_.emplace_back(Ending{
      .index = index,
      .seat = seat,
      .pid = process.pid(),
      .wait_status = *process.status(),
      .time = Clock::now(),
      .pressure =
          std::max(crew.pressure(), is_stopping ? Ending::Pressure::signalled : Ending::Pressure::none)});
  roll_.on_ending(ending);
  if (seat.is_server && one_machine_ && servers_.pressure() == Ending::Pressure::none)
    has_lost_all_servers_ = servers_.failures() == servers_.size();
  if (has_failed() || has_lost_all_servers_) workers_.terminate_by(ending.time + time_to_notice);
  if (seat.is_server && ending.wait_status != 0 && !has_failed() && !is_stopping)
    listeners_.on_lost_server(ending);
}

void Supervisor::wind_up() {
  if (roll_.is_elastic() && !roll_.is_over()) return;
  // A shell around the real program dies of SIGTERM or SIGHUP at once, and the program still needs its grace.
  const bool may_be_saving = interruption_ == SIGTERM || interruption_ == SIGHUP;
  for (Crew* crew : {&workers_, &servers_}) {
    if (crew->all_ended() && !may_be_saving) crew->kill_by(Clock::now() + time_to_linger);
  }
  if (workers_.all_gone()) dismiss_servers();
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
      listeners_.on_resize();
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
    workers_.kill_by(Clock::now());
    servers_.kill_by(Clock::now());
  }
  (workers_.all_gone() ? servers_ : workers_).ask_to_stop(number);
  servers_.signal(SIGCONT);
  servers_.kill_by(Clock::now() + grace_);
}

// Servers leave by themselves once all workers have. Unless one has failed, others may still run elsewhere.
void Supervisor::dismiss_servers() {
  const bool nobody_needs_them = interruption_ == 0 ? has_failed() : one_machine_;
  if (nobody_needs_them) servers_.terminate_by(Clock::now() + time_to_notice);
  servers_.kill_by(Clock::now() + grace_);
}

void Supervisor::signal_all(int number) {
  workers_.signal(number);
  servers_.signal(number);
}

}  // namespace gradwire::launch
