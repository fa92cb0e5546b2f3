// How a call of NCCL runs: in a group or alone, blocking or not.

#include <chrono>
#include <cstdio>
#include <utility>

#include "cuda/stand_in/nccl_communicator.hpp"

using namespace gradwire::stand_in;
using namespace gradwire::stand_in::nccl;

namespace {

struct Group {
  int depth = 0;
  ncclResult_t error = ncclSuccess;
  std::map<ncclComm*, std::vector<Step>> steps;
};
thread_local Group group;

std::mutex last_error_mutex;
char last_error[256];  // of the whole process, as in NCCL

ncclResult_t state_of(const ncclComm& communicator) {
  return communicator.state != ncclSuccess ? communicator.state : communicator.network_error;
}

void work(ncclComm& communicator, const std::vector<Step>& steps) {
  if (!communicator.setup.blocking) {  // dawdles, so that a caller who does not poll gets ahead of it
    std::unique_lock lock(world().mutex);
    world().changed.wait_for(lock, std::chrono::milliseconds(200),
                             [&] { return communicator.polls > 0 || communicator.aborted; });
  }
  const ncclResult_t result = answer([&] {
    require(cudaSetDevice(communicator.setup.device) == cudaSuccess, ncclUnhandledCudaError, "no such GPU");
    for (const Step& step : steps) step();
    launch_transfers(communicator);
  });
  const std::lock_guard lock(world().mutex);
  if (communicator.state == ncclInProgress) communicator.state = result;
}

}  // namespace

World& nccl::world() {
  static auto* const the_world = new World;
  return *the_world;
}

ncclResult_t nccl::answer(const std::function<void()>& body) {
  try {
    body();
    return ncclSuccess;
  } catch (const Refusal<ncclResult_t>& refusal) {
    const std::lock_guard lock(last_error_mutex);
    std::snprintf(last_error, sizeof last_error, "%s", refusal.why.c_str());
    return refusal.status;
  }
}

ncclResult_t nccl::call(ncclComm* communicator, const std::function<Step()>& prepare) {
  ncclGroupStart();
  const ncclResult_t result = answer([&] {
    {
      const std::lock_guard lock(world().mutex);
      require(communicator != nullptr, ncclInvalidArgument, "the communicator is null");
      if (!world().live.contains(communicator)) misuse("NCCL: a communicator is used after its end");
    }
    if (Step step = prepare()) group.steps[communicator].push_back(std::move(step));
  });
  if (result != ncclSuccess) {
    group.error = result;
    const std::lock_guard lock(world().mutex);
    if (communicator != nullptr && !communicator->setup.blocking) communicator->state = result;  // for good
  }
  const ncclResult_t launched = ncclGroupEnd();
  return result != ncclSuccess ? result : launched;
}

void ncclComm::wait_until(const std::function<bool()>& is_met) const {
  std::unique_lock lock(world().mutex);
  world().changed.notify_all();
  world().changed.wait(lock, [&] { return aborted || is_met(); });
  require(!aborted, ncclInternalError, "the communicator was aborted");
}

void ncclComm::require_ready() const {
  const std::lock_guard lock(world().mutex);
  require(state != ncclInProgress, ncclInvalidArgument,
          "the communicator is used before its previous operation returned ncclSuccess");
  require(state_of(*this) == ncclSuccess, state_of(*this), "the communicator has failed");
}

// The kernels of one communicator run in order, whatever their streams.
void ncclComm::launch(cudaStream_t stream, const std::string& name, std::span<const Region> regions,
                      std::function<bool()> kernel) {
  const auto check = [](cudaError_t status) {
    require(status == cudaSuccess, ncclUnhandledCudaError, "the launch failed");
  };
  if (last_kernel == nullptr) check(cudaEventCreateWithFlags(&last_kernel, cudaEventDisableTiming));
  check(cudaStreamWaitEvent(stream, last_kernel, 0));
  for (const Region& region : regions) region.must_be_on(setup.device, "NCCL: a buffer");
  check(enqueue(stream, "nccl " + name, std::move(kernel)));
  check(cudaEventRecord(last_kernel, stream));
  const std::lock_guard lock(world().mutex);
  ++world().record.queued;
}

ncclResult_t ncclGroupStart() {
  ++group.depth;
  return ncclSuccess;
}

ncclResult_t ncclGroupEnd() {
  if (group.depth == 0) return answer([] { require(false, ncclInvalidUsage, "not in a group call"); });
  if (--group.depth > 0) return ncclSuccess;
  const Group ended = std::exchange(group, {});
  if (ended.error != ncclSuccess) return ended.error;

  for (const auto& [communicator, steps] : ended.steps) {
    if (communicator->worker.joinable()) communicator->worker.join();
    const std::lock_guard lock(world().mutex);
    communicator->state = ncclInProgress;
    communicator->polls = 0;
    communicator->worker = std::thread(work, std::ref(*communicator), steps);
  }
  ncclResult_t result = ncclSuccess;
  for (const auto& [communicator, steps] : ended.steps) {
    if (communicator->setup.blocking) communicator->worker.join();
    const std::lock_guard lock(world().mutex);
    if (result == ncclSuccess) result = communicator->state;
  }
  return result;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t communicator, ncclResult_t* error) {
  return answer([&] {
    require(communicator != nullptr && error != nullptr, ncclInvalidArgument, "an argument is null");
    const std::lock_guard lock(world().mutex);
    if (!world().live.contains(communicator)) misuse("NCCL: a communicator is polled after its end");
    *error = state_of(*communicator);
    if (*error == ncclInProgress && communicator->polls++ == 0) world().changed.notify_all();
  });
}

const char* ncclGetLastError(ncclComm_t) {
  thread_local char copy[sizeof last_error];
  const std::lock_guard lock(last_error_mutex);
  return static_cast<char*>(std::memcpy(copy, last_error, sizeof copy));
}

const char* ncclGetErrorString(ncclResult_t result) {
  switch (result) {
    case ncclSuccess:
      return "no error";
    case ncclUnhandledCudaError:
      return "unhandled cuda error";
    case ncclSystemError:
      return "unhandled system error";
    case ncclInternalError:
      return "internal error";
    case ncclInvalidArgument:
      return "invalid argument";
    case ncclInvalidUsage:
      return "invalid usage";
    case ncclRemoteError:
      return "remote process exited or there was a network error";
    case ncclInProgress:
      return "NCCL operation in progress";
    default:
      return "unknown result code";
  }
}

ncclResult_t ncclGetVersion(int* version) {
  if (version == nullptr) return ncclInvalidArgument;
  *version = NCCL_VERSION_CODE;
  return ncclSuccess;
}
