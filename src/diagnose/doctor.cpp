#include "diagnose/doctor.hpp"

#include <algorithm>
#include <map>
#include <optional>
#include <utility>

#include "base/fail.hpp"
#include "diagnose/inspect.hpp"
#include "diagnose/json.hpp"
#include "diagnose/judge.hpp"
#include "diagnose/survey.hpp"

namespace gradwire::diagnose {
namespace {

using Severity = Finding::Severity;

/// The ranks of the host of `rank`.
std::vector<int> host_mates(const Roster& roster, int rank) {
  std::vector<int> ranks;
  for (int each = 0; each < roster.size(); ++each) {
    if (roster[each].host_id == roster[rank].host_id) ranks.push_back(each);
  }
  return ranks;
}

// Containers and test rigs give several hosts one name.
void tell_namesakes_apart(std::vector<Host>& hosts) {
  std::map<std::string, int> uses;
  for (const Host& host : hosts) ++uses[host.name];
  for (Host& host : hosts) {
    if (uses[host.name] > 1) host.name += fmt::format("/rank{}", host.ranks.front());
  }
}

Report examine(Team& team) {
  const std::vector<int> mates = host_mates(team.roster(), team.rank());
  const bool speaks_for_host = mates.front() == team.rank();
  Host own =
      speaks_for_host ? inspect_host() : Host{.choice = team.config().transport, .transports = {{"shm"}}};
  own.ranks = mates;
  Mesh mesh(team, open_transports(own, team.setup()));

  Report report;
  for (const std::string& bytes : team.exchange(speaks_for_host ? pack(own) : "")) {
    if (!bytes.empty()) report.hosts.push_back(unpack_host(bytes));
  }
  if (report.hosts.size() > max_hosts) {
    fail("doctor tests up to {} hosts at once, and this job has {}. Run it on groups of them", max_hosts,
         report.hosts.size());
  }
  tell_namesakes_apart(report.hosts);
  report.links = survey(team, mesh, report.hosts);
  return report;
}

void judge(Report& report) {
  for (const auto& findings : {judge_hosts(report.hosts), judge_links(report)}) {
    report.findings.insert(report.findings.end(), findings.begin(), findings.end());
  }
  std::ranges::stable_sort(report.findings, std::greater{}, &Finding::severity);
}

}  // namespace

bool run_doctor(const std::function<void(const Report&)>& publish) {
  Report report;
  std::optional<Team> team;
  try {
    if (std::ranges::count(check_settings(), Severity::fault, &Finding::severity) == 0)
      report = examine(team.emplace());
  } catch (const InvalidArgument&) {
    throw;
  } catch (const Error& error) {
    team.reset();
    report.findings.push_back(
        {Severity::fault,
         "job",
         {0},
         "the ranks cannot work together over TCP, so no link is reported",
         error.what(),
         "Check that all ranks run, and that the hosts reach one another on the rendezvous port and on "
         "the kernel's ephemeral ports. Set GRADWIRE_INTERFACE if they have several networks"});
  }
  if (!team) report.hosts = {inspect_host()};
  judge(report);
  if (!team || team->rank() == 0) publish(report);
  if (team) team->world().barrier();
  return report.count(Severity::fault) == 0;
}

}  // namespace gradwire::diagnose
