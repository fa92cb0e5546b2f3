#include "simulator/regrouping.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

namespace gradwire::simulator {
namespace {

using namespace std::chrono_literals;

constexpr Duration poll_interval = 100ms;
constexpr std::int64_t gathering_step = -1;

std::vector<int> a_host_each() {
  std::vector<int> hosts(ElasticJob::most_processes);
  std::iota(hosts.begin(), hosts.end(), 0);
  return hosts;
}

Handle handle_of(int process) { return fmt::format("seat {}", process); }

}  // namespace

ElasticJob::ElasticJob(int founders, std::uint64_t seed)
    : network_(timeline_, a_host_each(), {.between_hosts = {1ms}, .jitter = 20ms}, seed), random_(seed) {
  wire::View view;
  for (int process = 0; process < founders; ++process) {
    view.add_seats()->set_id(process);
    view.mutable_seats(process)->set_handle(handle_of(process));
  }
  audit_.see_view(view);
  for (int number = 0; number < founders; ++number) {
    Process& process = start(network_.listen(number, handle_of(number)), view);
    process.view = view;
    process.standing.steps = 0;
  }
}

void ElasticJob::run_into_regrouping(int events, Duration limit) {
  const Instant end = timeline_.now() + limit;
  while (!is_regrouping() && timeline_.step(end)) {
  }
  while (events > 0 && timeline_.step(end)) --events;
}

ElasticJob::Process& ElasticJob::start(std::unique_ptr<Listener> listener, const wire::View& view) {
  const int number = processes();
  Process& process = processes_.emplace_back(
      Process{.number = number, .transport = network_.open(number, {}), .since = timeline_.now()});
  const auto dial = [&process](const Handle& handle) { return process.transport->connect(handle); };
  process.council = std::make_unique<Council>(
      Contacts::Surroundings{std::move(listener), dial, std::string(refusal)}, Identity{.rank = number}, view,
      Council::Timeouts{timeout, join_timeout / 2}, timeline_.now());
  process.task =
      &timeline_.spawn(number, [this, &process](WaitSet& reasons) { take_turn(process, reasons); });
  timeline_.wake(*process.task);
  return process;
}

void ElasticJob::start_newcomer() {
  for (const int number : living()) {
    const Process& door = processes_[number];
    if (door.task->is_stopped || !door.council->place() || processes() == most_processes) continue;
    const wire::View view = door.council->view();
    return begin_regrouping(start(network_.listen(processes(), handle_of(processes())), view),
                            wire::Standing::GROW, {});
  }
}

void ElasticJob::kill(int process) {
  processes_[process].council.reset();
  processes_[process].task->is_stopped = true;
}

void ElasticJob::stop(int process) { processes_[process].task->is_stopped = true; }

void ElasticJob::wake(int process) {
  Process& sleeper = processes_[process];
  if (std::exchange(sleeper.task->is_stopped, false)) sleeper.since = timeline_.now();
  timeline_.wake(*sleeper.task);
}

void ElasticJob::cut(int from, int to) {
  if (from != to && cuts_.emplace(from, to).second) network_.cut(from, to);
}

void ElasticJob::heal() {
  for (const auto& [from, to] : std::exchange(cuts_, {})) network_.mend(from, to);
  for (const int number : living()) wake(number);
}

std::vector<int> ElasticJob::living() const {
  std::vector<int> numbers;
  for (const Process& process : processes_) {
    if (process.council) numbers.push_back(process.number);
  }
  return numbers;
}

std::vector<int> ElasticJob::members() const {
  std::vector<int> numbers;
  for (const wire::Seat& seat : audit_.latest_view().seats()) numbers.push_back(seat.id());
  return numbers;
}

bool ElasticJob::is_regrouping() const {
  return std::ranges::any_of(
      processes_, [](const Process& process) { return process.council && process.phase != Phase::training; });
}

void ElasticJob::take_turn(Process& process, WaitSet& reasons) {
  Council& council = *process.council;
  const Instant now = timeline_.now();
  council.progress(now);
  audit_.see_view(council.view());
  process.phase == Phase::regrouping ? regroup(process) : work(process);
  if (!process.council) return;
  if (process.phase == Phase::regrouping &&
      (council.was_left_out() || council.is_hopeless(now) || now >= process.deadline))
    return give_up(process);
  council.progress(now);
  audit_.see_view(council.view());
  council.watch(reasons);
  reasons.wake_at(now + poll_interval);
}

// As Chamber::regroup does.
void ElasticJob::regroup(Process& process) {
  Council& council = *process.council;
  const std::uint32_t era = council.view().era();
  const bool is_new = council.place() && (!process.view || era > process.view->era());
  if (is_new && !council.is_troubled()) {
    if (council.place() == 0) council.announce_meeting("there");
    if (council.meeting().empty()) return;
    process.view = council.view();
    process.phase = Phase::gathering;
    process.since = timeline_.now();
  } else if (std::exchange(process.wished_in, era) != era) {
    const std::vector<SeatId> absent = council.absentees();
    std::optional<SeatId> culprit = absent.empty() ? std::nullopt : std::optional(absent.front());
    if (process.blamed && !is_new) culprit = process.blamed;
    council.wish(process.wish, culprit, timeline_.now());
  }
}

void ElasticJob::work(Process& process) {
  const Council& council = *process.council;
  const bool gathers = process.phase == Phase::gathering;
  Round& round = rounds_[{process.view->era(), gathers ? gathering_step : process.standing.steps}];
  if (gathers && !council.is_settled()) return;
  const bool leads = process.view->seats(0).id() == process.number;
  round.try_emplace(process.number, Contribution{process.standing, gathers ? process.weights : Weights{},
                                                 leads && !council.applicants().empty()});

  std::optional<SeatId> missing;
  bool some_member_has_left = false;
  for (const wire::Seat& seat : process.view->seats()) {
    const Process& other = processes_[seat.id()];
    const bool is_cut_off = cuts_.contains({seat.id(), process.number});
    // What a process sent just before it died reaches some members and not others.
    if (round.contains(seat.id()) && !is_cut_off && (other.council || random_.one_in(2))) continue;
    const bool has_failed = !other.council || (other.phase == Phase::regrouping && other.view &&
                                               other.view->era() == process.view->era());
    if (!missing || !other.council)
      missing = other.council && has_failed && !is_cut_off ? other.blamed.value_or(seat.id()) : seat.id();
    some_member_has_left |= has_failed && !is_cut_off;
  }
  if (!missing) return gathers ? finish_gathering(process, round) : finish_step(process, round);
  if (gathers && (council.is_troubled() || council.view().era() != process.view->era()))
    return begin_regrouping(process, process.wish, {});
  if (some_member_has_left || timeline_.now() - process.since >= timeout)
    begin_regrouping(process, wire::Standing::SHRINK, missing);
}

// As Run::reunite does: a rank that stands where the source does keeps its own weights.
void ElasticJob::finish_gathering(Process& process, const Round& round) {
  std::vector<train::Standing> standings;
  for (const wire::Seat& seat : process.view->seats()) standings.push_back(round.at(seat.id()).standing);
  const std::optional<int> source = train::choose_source(standings);
  if (!source) {
    if (std::ranges::any_of(round, [](const auto& entry) { return entry.second.standing.steps >= 0; }))
      audit_.object(fmt::format("process {} finds no state, though a member has it", process.number));
    has_lost_state_ = true;
    process.council->leave();
    return kill(process.number);
  }
  const Contribution& newest = round.at(process.view->seats(*source).id());
  if (std::exchange(process.standing, newest.standing) != newest.standing) process.weights = newest.weights;
  audit_.see_start(process.number, process.view->era(), process.weights);
  process.phase = Phase::training;
  process.since = timeline_.now();
  process.deadline = Instant::max();
}

void ElasticJob::finish_step(Process& process, const Round& round) {
  process.weights.push_back({process.standing.steps++, process.view->era()});
  audit_.see_step(process.number, process.weights);
  process.since = timeline_.now();
  if (std::ranges::any_of(round, [](const auto& entry) { return entry.second.wants_growth; }))
    begin_regrouping(process, wire::Standing::GROW, {});
}

/// It may, if the job has gone on without it or half of its view has really ended.
void ElasticJob::give_up(Process& process) {
  const wire::View& view = process.council->view();
  if (!process.council->was_left_out()) {
    const auto alive = std::ranges::count_if(
        view.seats(), [&](const wire::Seat& seat) { return processes_[seat.id()].council != nullptr; });
    if (2 * alive > view.seats_size()) {
      audit_.object(fmt::format("no progress: process {} gives up while {} of the {} members of era {} live",
                                process.number, alive, view.seats_size(), view.era()));
    }
    has_lost_majority_ |= process.council->place().has_value();
  }
  process.council->leave();
  kill(process.number);
}

void ElasticJob::begin_regrouping(Process& process, Council::Wish wish, std::optional<SeatId> blamed) {
  process.phase = Phase::regrouping;
  process.wish = wish;
  process.blamed = blamed;
  process.wished_in.reset();
  process.deadline = std::min(process.deadline, timeline_.now() + join_timeout);
}

}  // namespace gradwire::simulator
