#include "train/observing/usage_report.hpp"

#include <algorithm>
#include <limits>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "accord/texts.hpp"
#include "base/host.hpp"
#include "collective/backstage.hpp"
#include "train/observing/usage_judge.hpp"
#include "train/setup/core_share.hpp"
#include "train/storage/records.hpp"

namespace gradwire::train {
namespace {

/// The numbers that a rank tells the others.
struct Account {
  std::int64_t samples = 0;
  double seconds = 0;
  Readings::Step step;
  std::int64_t group = 0;
  std::int32_t is_telling = 0;
  std::int32_t threads = 0;
};

Account own_account(Run& run, const UsageMeter& meter) {
  const Streak& streak = meter.streak();
  const bool is_telling = streak.is_telling();
  const Lap& sum = is_telling ? streak.sum : meter.sum();
  const auto steps =
      static_cast<double>(std::max<std::int64_t>(is_telling ? streak.steps : meter.steps(), 1));
  Readings::Step step{static_cast<double>(is_telling ? streak.samples : meter.samples()) / steps,
                      to_seconds(sum.data) / steps, to_seconds(sum.compute) / steps,
                      to_seconds(sum.waiting) / steps};
  // With nobody to wait for, a call works on this thread, as on a table that is kept in this process.
  if (run.world().size() + run.world().servers() == 1 && run.world().era() == 0)
    step.compute += std::exchange(step.waiting, 0);
  return {meter.samples(), to_seconds(meter.sum().total()), step, streak.ranks,
          is_telling,      run.replica().threads()};
}

/// Each rank's.
std::vector<Readings::Machine> machines_of(Communicator& world, std::span<const Account> accounts) {
  const JobClaims claims = gather_claims(world);
  std::map<std::string_view, Readings::Machine> machines;
  for (std::size_t rank = 0; rank < accounts.size(); ++rank) {
    const std::string& name = claims.workers[rank].machine;
    const auto [machine, is_new] = machines.try_emplace(name);
    if (is_new) machine->second.cores = cores_of(name, claims);
    ++machine->second.workers;
    machine->second.threads += accounts[rank].threads;
  }
  for (const CoreClaim& server : claims.servers) ++machines[server.machine].threads;

  std::vector<Readings::Machine> by_rank;
  by_rank.reserve(accounts.size());
  for (std::size_t rank = 0; rank < accounts.size(); ++rank)
    by_rank.push_back(machines[claims.workers[rank].machine]);
  return by_rank;
}

int count_hosts(const Communicator& world) {
  const Roster& roster = Backstage::roster(world);
  std::set<std::string_view> hosts;
  for (const int member : Backstage::members(world)) hosts.insert(roster[member].host_id);
  for (int server = roster.workers(); server < roster.size(); ++server) hosts.insert(roster[server].host_id);
  return static_cast<int>(hosts.size());
}

std::vector<Readings::Worker> gather_workers(Run& run, const UsageMeter& meter) {
  Communicator& world = run.world();
  std::vector<Account> accounts(world.size());
  accounts[world.rank()] = own_account(run, meter);
  world.allgather(Buffer{accounts.data(), std::span{accounts}.size_bytes(), DType::uint8});
  const Device device = run.replica().device();
  const std::vector<Texts> names =
      gather_texts(world, {host_name(), to_string(device), world.transport(device)});
  const std::vector<Readings::Machine> machines = machines_of(world, accounts);

  std::vector<Readings::Worker> workers;
  for (int rank = 0; rank < world.size(); ++rank) {
    const Account& account = accounts[rank];
    const Texts& name = names[rank];
    workers.push_back({{rank, name.at(0), name.at(1), name.at(2), account.samples, account.seconds},
                       account.is_telling != 0,
                       account.step,
                       machines[rank],
                       static_cast<int>(account.group)});
  }
  return workers;
}

/// Fills in what only the ranks' times for one and the same step can tell.
void compare_probes(Communicator& world, const Streak& streak, Readings& readings) {
  // One maximum serves for all: of each probe's waiting it takes the negative.
  constexpr float none = -std::numeric_limits<float>::infinity();
  struct Extremes {
    float busy = none;
    float compute = none;
    float negative_waiting = none;
  };
  std::vector<Extremes> probes(Streak::most_probes);
  const auto seconds = [](Duration time) { return static_cast<float>(to_seconds(time)); };
  for (std::int64_t place = 0; place < std::min(streak.steps, std::ssize(probes)); ++place) {
    const Lap& lap = streak.probes.at(place);
    probes[place] = {seconds(lap.data + lap.compute), seconds(lap.compute), -seconds(lap.waiting)};
  }
  world.allreduce(Buffer{probes.data(), probes.size() * sizeof(Extremes) / sizeof(float), DType::float32},
                  ReduceOp::max);
  std::erase_if(probes, [](const Extremes& probe) { return probe.busy == none; });
  const auto count = static_cast<double>(probes.size());
  for (const Extremes& probe : probes) {
    readings.exchange -= probe.negative_waiting / count;
    readings.starved += (probe.busy - probe.compute) / count;
  }
}

}  // namespace

Usage report_usage(Run& run, const UsageMeter& meter, Loop loop) {
  const TrainerOptions& options = run.options();
  Readings readings{.workers = gather_workers(run, meter),
                    .hosts = count_hosts(run.world()),
                    .servers = run.world().servers(),
                    .could_balance = loop == Loop::fit && !options.balance && options.staleness == 0,
                    .could_compress = options.strategy == Strategy::allreduce && !options.reproducible &&
                                      options.compression != Compression::int8};
  compare_probes(run.world(), meter.streak(), readings);
  Usage usage = judge_usage(readings);
  const bool has_steps =
      std::ranges::any_of(usage.workers, [](const auto& worker) { return worker.seconds > 0; });
  if (!has_steps) {
    run.recorder().restore_usage(run.progress().steps);
  } else if (run.recorder().wants_rows()) {
    run.report(usage_rows(run.progress().steps, usage));
  }
  return usage;
}

}  // namespace gradwire::train
