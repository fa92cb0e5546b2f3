#include "train/setup/core_share.hpp"

#include <algorithm>
#include <limits>
#include <map>
#include <set>

#include "accord/texts.hpp"
#include "base/host.hpp"
#include "collective/backstage.hpp"
#include "kernels/cpu/cores.hpp"

namespace gradwire::train {
namespace {

constexpr int no_quota = std::numeric_limits<int>::max();

CoreClaim own_claim() {
  return {.machine = kernel_id(),
          .container = host_name(),
          .cores = allowed_cores(),
          .usable = kernels::usable_cores()};
}

Texts to_texts(const CoreClaim& claim) {
  Texts texts{claim.machine, claim.container, std::to_string(claim.usable)};
  for (const int core : claim.cores) texts.push_back(std::to_string(core));
  return texts;
}

CoreClaim from_texts(const Texts& texts) {
  CoreClaim claim{.machine = texts.at(0), .container = texts.at(1), .usable = std::stoi(texts.at(2))};
  for (const std::string& core : std::span{texts}.subspan(3)) claim.cores.push_back(std::stoi(core));
  return claim;
}

// Of a process that takes no part in the call. Its quota is unknown.
CoreClaim claim_of(const Member& member) {
  CoreClaim claim{.machine = member.kernel_id,
                  .container = member.process.substr(0, member.process.rfind(", pid ")),
                  .usable = no_quota};
  for (int core = 0; core < std::ssize(member.cores); ++core) {
    if (member.cores[core]) claim.cores.push_back(core);
  }
  return claim;
}

}  // namespace

int fair_threads(const CoreClaim& own, std::span<const CoreClaim> all, std::span<const CoreClaim> servers) {
  double share = 0;
  for (const int core : own.cores) {
    const auto may_use_it = [&](const CoreClaim& other) {
      return other.machine == own.machine && std::ranges::binary_search(other.cores, core);
    };
    double left = 1;
    for (const CoreClaim& server : servers)
      left -= may_use_it(server) ? 1.0 / static_cast<double>(server.cores.size()) : 0;
    share += std::max(left, 0.0) / static_cast<double>(std::ranges::count_if(all, may_use_it));
  }
  if (own.usable < std::ssize(own.cores)) {
    const auto shares_quota = [&](const CoreClaim& other) {
      return other.machine == own.machine && other.container == own.container;
    };
    const auto left = static_cast<double>(own.usable - std::ranges::count_if(servers, shares_quota));
    share = std::min(share, left / static_cast<double>(std::ranges::count_if(all, shares_quota)));
  }
  constexpr double rounding = 1e-6;  // six thirds must make two
  return std::max(1, static_cast<int>(share + rounding));
}

JobClaims gather_claims(Communicator& world) {
  JobClaims claims;
  for (const Texts& texts : gather_texts(world, to_texts(own_claim())))
    claims.workers.push_back(from_texts(texts));
  const Roster& roster = Backstage::roster(world);
  const std::set<int> members(Backstage::members(world).begin(), Backstage::members(world).end());
  for (int rank = 0; rank < roster.size(); ++rank) {
    if (!members.contains(rank))
      (roster.is_server(rank) ? claims.servers : claims.workers).push_back(claim_of(roster[rank]));
  }
  return claims;
}

int cores_of(const std::string& machine, const JobClaims& claims) {
  std::set<int> allowed;
  std::map<std::string_view, int> quotas;
  for (const std::vector<CoreClaim>* group : {&claims.workers, &claims.servers}) {
    for (const CoreClaim& claim : *group) {
      if (claim.machine != machine) continue;
      allowed.insert(claim.cores.begin(), claim.cores.end());
      int& quota = quotas.try_emplace(claim.container, no_quota).first->second;
      if (claim.usable < std::ssize(claim.cores)) quota = std::min(quota, claim.usable);
    }
  }
  std::int64_t usable = 0;
  for (const auto& [container, quota] : quotas) usable += quota;
  return static_cast<int>(std::min<std::int64_t>(std::ssize(allowed), usable));
}

int share_cores(Communicator& world) {
  const JobClaims claims = gather_claims(world);
  return fair_threads(claims.workers[world.rank()], claims.workers, claims.servers);
}

}  // namespace gradwire::train
