#include "diagnose/doctor.hpp"

#include <algorithm>
#include <iterator>
#include <map>
#include <optional>
#include <utility>

#include "base/fail.hpp"
#include "collective/backstage.hpp"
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
  for (int each = 0; each < roster.workers(); ++each) {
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

/// A host's first rank speaks for it. The others add only what is wrong with their settings.
std::vector<Host> gather_hosts(Team& team, const Host& own) {
  const bool has_news = own.ranks.front() == team.rank() || !own.bad_settings.empty();
  std::vector<Host> hosts;
  for (const std::string& bytes : team.exchange(has_news ? pack(own) : "")) {
    if (bytes.empty()) continue;
    Host host = unpack_host(bytes);
    const auto known = std::ranges::find(hosts, host.ranks, &Host::ranks);
    if (known == hosts.end()) {
      hosts.push_back(std::move(host));
    } else {
      std::ranges::move(host.bad_settings, std::back_inserter(known->bad_settings));
    }
  }
  if (hosts.size() > max_hosts) {
    fail("doctor tests up to {} hosts at once, and this job has {}. Run it on groups of them", max_hosts,
         hosts.size());
  }
  tell_namesakes_apart(hosts);
  return hosts;
}

/// Whether verbs works on the host, and on at least one of its links if it has any.
bool rdma_works(const Host& host, std::vector<Measurement> links) {
  std::erase_if(links, [&](const Measurement& link) {
    return link.transport != "verbs" || link.from_rank != host.ranks.front();
  });
  return host.transport("verbs").status == TransportState::Status::works &&
         (links.empty() || std::ranges::any_of(links, &Measurement::works));
}

/// What has been found out stays in `report` if this throws.
void examine(Team& team, const GpuCheck& check_gpu, Report& report) {
  std::vector<int> mates = host_mates(team.roster(), team.rank());
  Host own = mates.front() == team.rank() ? inspect_host(check_gpu) : inspect_own_settings();
  own.ranks = std::move(mates);
  const auto test = [&](bool with_ucx) {
    Mesh mesh(team, open_transports(own, team.setup(), with_ucx));
    report.hosts = gather_hosts(team, own);
    std::ranges::move(survey(team, mesh, report.hosts), std::back_inserter(report.links));
  };
  test(false);
  // UCX is slow to start. Without working RDMA it would only fail as verbs has, or fall back on sockets.
  test(rdma_works(own, report.links));
}

Finding explain_job_failure(const Error& error, bool had_met) {
  if (had_met) {
    return {Severity::fault,
            "job",
            {},
            "the test was cut short, so links are missing from this report",
            error.what(),
            "Look at the output and the host of the rank that it names, and run doctor again"};
  }
  return {Severity::fault,
          "job",
          {0},
          "the ranks cannot meet over TCP, so no link is reported",
          error.what(),
          "Check that all ranks run, and that the hosts reach one another on the rendezvous port and on "
          "the kernel's ephemeral ports. Set GRADWIRE_INTERFACE if they have several networks"};
}

void judge(Report& report) {
  for (const auto& findings : {judge_hosts(report.hosts), judge_links(report)}) {
    report.findings.insert(report.findings.end(), findings.begin(), findings.end());
  }
  std::ranges::stable_sort(report.findings, std::greater{}, &Finding::severity);
}

}  // namespace

bool run_doctor(const GpuCheck& check_gpu, const std::function<void(const Report&)>& publish) {
  Report report;
  std::optional<Team> team;
  bool is_complete = false;
  try {
    if (Backstage::stand_by_if_server(team.emplace(options_to_meet_with()).world())) return true;
    examine(*team, check_gpu, report);
    is_complete = true;
  } catch (const InvalidArgument&) {
    if (team || !has_fault(check_settings())) throw;
  } catch (const Error& error) {
    if (team && team->rank() != 0) throw;
    report.findings.push_back(explain_job_failure(error, team.has_value()));
  }
  // All ranks of a host may get here, so they open no GPU.
  if (report.hosts.empty()) report.hosts = {inspect_host(nullptr)};
  judge(report);
  if (!team || team->rank() == 0) publish(report);
  if (is_complete) team->world().barrier();
  return !has_fault(report.findings);
}

}  // namespace gradwire::diagnose
