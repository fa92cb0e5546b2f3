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

void check(ncclResult_t result, std::string_view action) {
  if (result == ncclSuccess || result == ncclInProgress) return;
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

  void enqueue(const Signature& call, std::span<std::byte> bytes, Stream stream) override {
    action_ = "carry out a call";
    check(enqueue_in_place(call, bytes, static_cast<cudaStream_t>(stream.handle)), action_);
  }

  bool is_ready() override {
    ncclResult_t state = ncclSuccess;
    check(ncclCommGetAsyncError(comm_, &state), action_);
    check(state, action_);
    return state == ncclSuccess;
  }

 private:
  ncclResult_t enqueue_in_place(const Signature& call, std::span<std::byte> bytes, cudaStream_t stream) {
    std::byte* all = bytes.data();
    std::byte* own_block = all + rank_ * (bytes.size() / size_);
    const ncclDataType_t type = native(call.dtype);
    switch (call.collective) {
      case Collective::allreduce:
        return ncclAllReduce(all, all, call.count, type, native(call.op), comm_, stream);
      case Collective::reduce_scatter:
        return ncclReduceScatter(all, own_block, call.count / size_, type, native(call.op), comm_, stream);
      case Collective::allgather:
        return ncclAllGather(own_block, all, call.count / size_, type, comm_, stream);
      case Collective::broadcast:
        return ncclBroadcast(all, all, call.count, type, call.root, comm_, stream);
      default:
        return ncclInvalidArgument;  // the others have no payload
    }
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
