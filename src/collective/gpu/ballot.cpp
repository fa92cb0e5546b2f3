#include "collective/gpu/ballot.hpp"

#include <algorithm>
#include <map>

#include "base/fail.hpp"
#include "base/log.hpp"
#include "base/module.hpp"
#include "base/settings.hpp"

namespace gradwire {
namespace {

using Backend = GpuConfig::Backend;

const nccl::Library* load_nccl(Backend wanted) {
  if (wanted == Backend::engine) return nullptr;
  try {
    return reinterpret_cast<const nccl::Library* (*)()>(load_module("nccl", "gradwire_nccl_library"))();
  } catch (const Absent& absent) {
    if (wanted == Backend::nccl) fail<Error>("NCCL was named, but cannot be used: {}", absent.what());
    log(LogLevel::warning, "going on without NCCL, which {}=engine would not look for: {}",
        name_of(Setting::gpu_backend), absent.what());
    return nullptr;
  }
}

}  // namespace

Ballot::Ballot(const Session& session, const Group& group, const GpuInfo& gpu)
    : session_(session),
      group_(group),
      library_(load_nccl(session.config().gpu.backend)),
      cards_(group.members.size()) {
  static_assert(std::has_unique_object_representations_v<Card>, "padding would be summed too");
  Card& own = cards_.at(static_cast<std::size_t>(group.rank));
  gpu.uuid.copy(own.gpu.data(), own.gpu.size());
  gpu.pci_address.copy(own.pci_address.data(), own.pci_address.size());
  own.host_hash =
      static_cast<std::uint32_t>(std::hash<std::string>{}(environment("NCCL_HOSTID").value_or("")));
  own.config = session.config().gpu;
  own.has_nccl = library_ != nullptr;
}

std::optional<Fault> Ballot::objection() const {
  const GpuConfig& first = cards_.front().config;
  const auto other = std::ranges::find_if(cards_, [&](const Card& card) { return card.config != first; });
  if (other != cards_.end()) {
    return Fault{.kind = Fault::Kind::mismatch,
                 .message = fmt::format("rank {} has {}, but rank {} has {}. Set them alike on all ranks",
                                        group_.job_rank(0), first.text(),
                                        group_.job_rank(static_cast<int>(other - cards_.begin())),
                                        other->config.text())};
  }
  const std::string shared = first.backend == Backend::nccl ? find_shared_gpu(true) : "";
  if (shared.empty()) return std::nullopt;
  return Fault{.message = fmt::format("NCCL was named, but {}. Give each rank its own, or set {}=auto",
                                      shared, name_of(Setting::gpu_backend))};
}

const nccl::Library* Ballot::winner() const {
  if (session_.config().gpu.backend != Backend::automatic) return library_;
  const auto lacking = std::ranges::find(cards_, false, &Card::has_nccl);
  const std::string reason = lacking == cards_.end()
                                 ? find_shared_gpu(false)
                                 : describe(static_cast<int>(lacking - cards_.begin())) + " has no NCCL";
  if (reason.empty()) return library_;
  log(LogLevel::info, "gradwire's engine moves the GPU's memory, since {}", reason);
  return nullptr;
}

std::string Ballot::describe(int member) const { return session_.roster().describe(group_.job_rank(member)); }

// The slices of a partitioned GPU have UUIDs of their own, but NCCL goes by the address on the bus.
std::string Ballot::find_shared_gpu(bool heeds_host_id) const {
  const Roster& roster = session_.roster();
  std::map<std::pair<std::string, std::uint32_t>, int> users;
  for (int rank = 0; rank < group_.size(); ++rank) {
    const Card& card = cards_[static_cast<std::size_t>(rank)];
    const std::string uuid(card.gpu.begin(), card.gpu.end());
    const std::string place = roster[group_.job_rank(rank)].kernel_id +
                              std::string(card.pci_address.begin(), card.pci_address.end());
    for (const std::string& name : {uuid, place}) {
      const auto [user, is_first] = users.try_emplace({name, heeds_host_id ? card.host_hash : 0}, rank);
      if (!is_first) return fmt::format("{} and {} share a GPU", describe(user->second), describe(rank));
    }
  }
  return "";
}

}  // namespace gradwire
