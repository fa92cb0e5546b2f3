// The life of an NCCL communicator, from its unique id to its end.

#include "cuda/stand_in/nccl_communicator.hpp"

#include <unistd.h>

#include <cstdio>

using namespace gradwire::stand_in;
using namespace gradwire::stand_in::nccl;

namespace {

void check(const ncclConfig_t& config) {
  const ncclConfig_t fresh = NCCL_CONFIG_INITIALIZER;
  const auto is_unset_or_within = [](int value, int least, int most = INT_MAX) {
    return value == NCCL_CONFIG_UNDEF_INT || (value >= least && value <= most);
  };
  require(config.magic == fresh.magic && config.size == fresh.size && config.version == fresh.version,
          ncclInvalidArgument, "the config was not initialised with NCCL_CONFIG_INITIALIZER");
  require(is_unset_or_within(config.blocking, 0, 1) && is_unset_or_within(config.splitShare, 0, 1) &&
              is_unset_or_within(config.cgaClusterSize, 0) && is_unset_or_within(config.minCTAs, 1) &&
              is_unset_or_within(config.maxCTAs, 1) && config.minCTAs <= config.maxCTAs,
          ncclInvalidArgument, "the config has an invalid value");
}

/// The environment goes before the config.
NcclInit setup_of(int ranks, int rank, const ncclConfig_t& config) {
  require(rank >= 0 && rank < ranks, ncclInvalidArgument, "the rank is not among the ranks");
  check(config);
  NcclInit setup{.rank = rank,
                 .ranks = ranks,
                 .blocking = config.blocking != 0,
                 .net_name = variable("NCCL_NET"),
                 .algorithm = variable("NCCL_ALGO"),
                 .net_plugin = variable("NCCL_NET_PLUGIN"),
                 .tuner_plugin = variable("NCCL_TUNER_PLUGIN")};
  require(cudaGetDevice(&setup.device) == cudaSuccess, ncclUnhandledCudaError, "there is no GPU");
  if (setup.net_name.empty() && config.netName != nullptr) setup.net_name = config.netName;
  const std::string blocking = variable("NCCL_COMM_BLOCKING");
  if (blocking == "0" || blocking == "1") setup.blocking = blocking == "1";
  return setup;
}

void join(ncclComm& communicator, const std::string& id, bool may_share_gpu) {
  const NcclInit& setup = communicator.setup;
  communicator.network = open_network(setup.net_name);
  {
    std::unique_lock lock(world().mutex);
    if (const auto spoilt = world().spoilt_inits.find(setup.rank); spoilt != world().spoilt_inits.end()) {
      require(spoilt->second == ncclInProgress, spoilt->second, "the test spoilt this init");
      lock.unlock();
      communicator.wait_until([] { return false; });
    }
    require(world().cliques.contains(id), ncclSystemError,
            "the unique id is not from this process, and the stand-in's ranks are threads");
    communicator.clique = world().cliques[id];
    require(communicator.clique->members.insert({setup.rank, {setup.ranks, setup.device}}).second,
            ncclInvalidUsage, "this rank has joined with this unique id before");
  }
  const auto& members = communicator.clique->members;
  communicator.wait_until([&] { return std::ssize(members) >= setup.ranks; });

  const std::lock_guard lock(world().mutex);
  for (const auto& [rank, member] : members) {
    require(member.ranks == setup.ranks, ncclInvalidUsage, "the ranks disagree on how many they are");
    require(rank == setup.rank || member.device != setup.device || may_share_gpu, ncclInvalidUsage,
            "Duplicate GPU detected");
  }
}

void wait_for_kernels(const ncclComm& communicator) {
  if (communicator.last_kernel != nullptr) cudaEventSynchronize(communicator.last_kernel);
}

/// Waits for its kernels, and so for all that is ahead of them on their streams.
void end(ncclComm* communicator) {
  if (communicator->worker.joinable()) communicator->worker.join();
  std::thread([&] {  // leaves the caller's current GPU alone
    cudaSetDevice(communicator->setup.device);
    wait_for_kernels(*communicator);
    if (communicator->last_kernel != nullptr) cudaEventDestroy(communicator->last_kernel);
  })
      .join();
  const std::unique_ptr<ncclComm> owned(communicator);
  const std::lock_guard lock(world().mutex);
  world().live.erase(communicator);
}

void must_live(ncclComm* communicator) {
  const std::lock_guard lock(world().mutex);
  if (!world().live.contains(communicator)) misuse("NCCL: a communicator is ended twice");
}

}  // namespace

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  if (id == nullptr) return ncclInvalidArgument;
  const std::lock_guard lock(world().mutex);
  // Zeros within it and a mark at its end catch those who take it for text, or cut it short.
  *id = {};
  std::snprintf(id->internal + 8, 64, "%d/%zu", getpid(), world().cliques.size());
  id->internal[sizeof id->internal - 1] = '\xff';
  world().cliques[{id->internal, sizeof id->internal}] = std::make_shared<Clique>();
  return ncclSuccess;
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t* made, int ranks, ncclUniqueId id, int rank,
                                    ncclConfig_t* config) {
  const ncclResult_t result = answer([&] {
    require(made != nullptr, ncclInvalidArgument, "nowhere to put the communicator");
    *made = nullptr;
    const ncclConfig_t fresh = NCCL_CONFIG_INITIALIZER;
    *made = new ncclComm{.setup = setup_of(ranks, rank, config != nullptr ? *config : fresh)};
    const std::lock_guard lock(world().mutex);
    world().live.insert(*made);
    world().record.inits.push_back((*made)->setup);
  });
  if (result != ncclSuccess) return result;
  // Threads cannot differ in NCCL_HOSTID, so its presence stands for a host of each rank's own.
  return call(*made, [&]() -> Step {
    return std::bind_front(join, std::ref(**made), std::string(id.internal, sizeof id.internal),
                           !variable("NCCL_HOSTID").empty());
  });
}

ncclResult_t ncclCommInitRank(ncclComm_t* made, int ranks, ncclUniqueId id, int rank) {
  return ncclCommInitRankConfig(made, ranks, id, rank, nullptr);
}

ncclResult_t ncclCommFinalize(ncclComm_t communicator) {
  if (communicator == nullptr) return ncclSuccess;
  return call(communicator, [=]() -> Step {
    communicator->require_ready();
    const std::lock_guard lock(world().mutex);
    require(!communicator->finalized, ncclInvalidArgument, "the communicator is finalised twice");
    communicator->finalized = true;
    return [=] { wait_for_kernels(*communicator); };
  });
}

ncclResult_t ncclCommDestroy(ncclComm_t communicator) {
  if (communicator == nullptr) return ncclSuccess;
  must_live(communicator);
  return answer([&] {
    communicator->require_ready();  // one that has failed can only be aborted
    end(communicator);
  });
}

ncclResult_t ncclCommAbort(ncclComm_t communicator) {
  if (communicator == nullptr) return ncclSuccess;
  must_live(communicator);
  {
    const std::lock_guard lock(world().mutex);
    communicator->aborted = true;
    ++world().record.aborts;
    world().changed.notify_all();
  }
  end(communicator);
  return ncclSuccess;
}

namespace gradwire::stand_in {

NcclRecord nccl_record() {
  const std::lock_guard lock(world().mutex);
  world().record.live_communicators = static_cast<int>(world().live.size());
  return world().record;
}

void spoil_nccl_init(int rank, ncclResult_t result) {
  const std::lock_guard lock(world().mutex);
  world().spoilt_inits[rank] = result;
}

void break_nccl(int rank, ncclResult_t error) {
  const std::lock_guard lock(world().mutex);
  for (ncclComm* communicator : world().live) {
    if (communicator->setup.rank != rank) continue;
    communicator->broken = true;
    communicator->network_error = error;
  }
}

void reset_nccl() {
  forget_networks();
  const std::lock_guard lock(world().mutex);
  world().spoilt_inits.clear();
  world().record = {};
}

}  // namespace gradwire::stand_in
