// libgradwire_nccl.so: all calls of NCCL.

#include "collective/nccl/library.hpp"

#include <nccl.h>

#include <array>
#include <bit>
#include <string_view>

#include "base/dtype.hpp"
#include "base/fail.hpp"
#include "base/module.hpp"

namespace gradwire::nccl {
namespace {

constexpr int oldest_version = NCCL_VERSION(2, 26, 0);

bool is_error(ncclResult_t result) { return result != ncclSuccess && result != ncclInProgress; }

void check(ncclResult_t result, std::string_view action) {
  if (!is_error(result)) return;
  const std::string_view detail = ncclGetLastError(nullptr);
  throw Failure(fmt::format("NCCL cannot {}: {}. {}", action, ncclGetErrorString(result),
                            detail.empty() ? "NCCL_DEBUG=WARN shows why"
                                           : fmt::format("Its last warning was: {}", detail)),
                result == ncclRemoteError);
}

ncclDataType_t native(DType dtype) {
  // clang-format off
  switch (dtype) {
    case DType::int8: return ncclInt8;
    case DType::uint8: return ncclUint8;
    case DType::int32: return ncclInt32;
    case DType::uint32: return ncclUint32;
    case DType::int64: return ncclInt64;
    case DType::uint64: return ncclUint64;
    case DType::float32: return ncclFloat32;
    case DType::float64: return ncclFloat64;
    case DType::float16: return ncclFloat16;
    case DType::bfloat16: return ncclBfloat16;
  }
  // clang-format on
  refuse_dtype(dtype);
}

ncclRedOp_t native(ReduceOp op) {
  constexpr std::array ops{ncclSum, ncclProd, ncclMin, ncclMax, ncclAvg};
  return ops.at(static_cast<std::size_t>(op));
}

class NativeComm final : public Comm {
 public:
  NativeComm() = default;
  NativeComm(const NativeComm&) = delete;
  NativeComm& operator=(const NativeComm&) = delete;

  // ncclCommDestroy waits for the host's other ranks far more often. It protects only sends that are still on
  // their way, and no call of ours ends before all ranks have their results.
  ~NativeComm() override {
    if (comm_ != nullptr) ncclCommAbort(comm_);
  }

  void join(const Team& team) override {
    rank_ = static_cast<std::size_t>(team.rank);
    size_ = static_cast<std::size_t>(team.size);
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    config.netName = team.network;
    check(ncclCommInitRankConfig(&comm_, team.size, std::bit_cast<ncclUniqueId>(team.id), team.rank, &config),
          action_);
  }

  // Outside a group, a send would wait for its receive before the next step could begin. A group must be
  // ended even after an error.
  void enqueue(const Job& job, Stream stream) override {
    action_ = "carry out a call";
    const ncclDataType_t type = native(job.dtype);
    const ncclRedOp_t op = native(job.op);
    check(ncclGroupStart(), action_);
    ncclResult_t result = ncclSuccess;
    for (const Step& step : job.steps) {
      result = add(step, step.bytes.size() / size_of(job.dtype), type, op,
                   static_cast<cudaStream_t>(stream.handle));
      if (is_error(result)) break;
    }
    const ncclResult_t ended = ncclGroupEnd();
    check(result, action_);
    check(ended, action_);
  }

  bool is_ready() override {
    ncclResult_t state = ncclSuccess;
    check(ncclCommGetAsyncError(comm_, &state), action_);
    check(state, action_);
    return state == ncclSuccess;
  }

 private:
  ncclResult_t add(const Step& step, std::size_t count, ncclDataType_t type, ncclRedOp_t op,
                   cudaStream_t stream) {
    std::byte* all = step.bytes.data();
    std::byte* own_block = all + rank_ * (step.bytes.size() / size_);
    switch (step.kind) {
      case Step::Kind::all_reduce:
        return ncclAllReduce(all, all, count, type, op, comm_, stream);
      case Step::Kind::reduce_scatter:
        return ncclReduceScatter(all, own_block, count / size_, type, op, comm_, stream);
      case Step::Kind::all_gather:
        return ncclAllGather(own_block, all, count / size_, type, comm_, stream);
      case Step::Kind::reduce:  // only the root's buffer is written
        return ncclReduce(all, all, count, type, op, step.peer, comm_, stream);
      case Step::Kind::broadcast:
        return ncclBroadcast(all, all, count, type, step.peer, comm_, stream);
      case Step::Kind::send:
        return ncclSend(all, count, type, step.peer, comm_, stream);
      case Step::Kind::receive:
        return ncclRecv(all, count, type, step.peer, comm_, stream);
    }
    return ncclInvalidArgument;
  }

  ncclComm_t comm_ = nullptr;
  std::size_t rank_ = 0;
  std::size_t size_ = 1;
  std::string_view action_ = "connect the ranks";
};

class NativeLibrary final : public Library {
 public:
  NativeLibrary() {
    int version = 0;
    check(ncclGetVersion(&version), "tell its version");
    if (version < oldest_version)
      fail<Absent>("NCCL {}.{} is loaded, but 2.26 or later is needed", version / 10000, version / 100 % 100);
  }

  [[nodiscard]] Id make_id() const override {
    ncclUniqueId id;
    check(ncclGetUniqueId(&id), "open a place for the ranks to meet");
    return std::bit_cast<Id>(id);
  }

  [[nodiscard]] std::unique_ptr<Comm> make_comm() const override { return std::make_unique<NativeComm>(); }
};

}  // namespace

extern "C" GRADWIRE_API const Library* gradwire_nccl_library() {
  static const auto* const library = new NativeLibrary;
  return library;
}

}  // namespace gradwire::nccl
