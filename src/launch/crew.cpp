#include "launch/crew.hpp"

#include <algorithm>
#include <csignal>

namespace gradwire::launch {

bool Crew::all_ended() const {
  return std::ranges::all_of(members_, [](const Worker* member) { return member->status().has_value(); });
}

bool Crew::all_gone() const { return std::ranges::all_of(members_, &Worker::gone); }

std::size_t Crew::failures() const {
  return std::ranges::count_if(members_,
                               [](const Worker* member) { return member->status().value_or(0) != 0; });
}

void Crew::signal(int number) {
  for (Worker* member : members_) member->signal(number);
}

void Crew::ask_to_stop(int number) {
  terminate_at_ = Instant::max();
  if (!stop_signals_sent_.insert(number).second) return;
  pressure_ = std::max(pressure_, Ending::Pressure::signalled);
  signal(number);
  signal(SIGCONT);  // a stopped process would sleep through its grace
  kill_by(Clock::now() + grace_);
}

void Crew::terminate_by(Instant deadline) {
  if (pressure_ == Ending::Pressure::none) terminate_at_ = std::min(terminate_at_, deadline);
}

void Crew::kill_by(Instant deadline) { kill_at_ = std::min(kill_at_, deadline); }

Instant Crew::next_deadline() const {
  return all_gone() ? Instant::max() : std::min(terminate_at_, kill_at_);
}

void Crew::meet_deadlines() {
  if (all_gone()) return;
  if (Clock::now() >= terminate_at_) ask_to_stop(SIGTERM);
  if (Clock::now() < kill_at_) return;
  kill_at_ = Instant::max();
  pressure_ = Ending::Pressure::killed;
  for (Worker* member : members_) member->kill();
}

}  // namespace gradwire::launch
