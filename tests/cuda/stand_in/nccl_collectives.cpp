// NCCL's collectives. Each rank's kernel hands in its data, and spins until all others have.

#include <array>

#include "cuda/stand_in/nccl_communicator.hpp"

using namespace gradwire::stand_in;
using namespace gradwire::stand_in::nccl;

namespace {

struct Kernel {
  ncclComm* communicator;
  Signature signature;
  const void* from;
  void* to;
  std::uint64_t number = 0;

  [[nodiscard]] const NcclInit& setup() const { return communicator->setup; }
  [[nodiscard]] std::size_t block() const { return signature.count * size_of(signature.type); }

  [[nodiscard]] Region input() const {
    if (signature.kind == Kind::broadcast && setup().rank != signature.root) return {};
    return {from, block() * (signature.kind == Kind::reduce_scatter ? setup().ranks : 1)};
  }

  [[nodiscard]] Region output() const {
    if (signature.kind == Kind::reduce && setup().rank != signature.root) return {};
    return {to, block() * (signature.kind == Kind::all_gather ? setup().ranks : 1)};
  }

  /// Buffers may overlap in one way only.
  [[nodiscard]] bool is_in_place() const {
    const std::size_t own = block() * setup().rank;
    return input().address() + (signature.kind == Kind::reduce_scatter ? own : 0) ==
           output().address() + (signature.kind == Kind::all_gather ? own : 0);
  }

  void write(const std::map<int, Contribution>& contributions) const {
    switch (signature.kind) {
      case Kind::all_reduce:
        return reduce(signature, contributions, 0, to);
      case Kind::reduce:
        if (setup().rank == signature.root) reduce(signature, contributions, 0, to);
        return;
      case Kind::reduce_scatter:
        return reduce(signature, contributions, block() * setup().rank, to);
      case Kind::all_gather:
        for (const auto& [rank, contribution] : contributions) {
          std::ranges::copy(contribution.data, static_cast<std::byte*>(to) + block() * rank);
        }
        return;
      case Kind::broadcast:
        std::ranges::copy(contributions.at(signature.root).data, static_cast<std::byte*>(to));
    }
  }

  bool operator()() const {
    const std::lock_guard lock(world().mutex);
    if (communicator->aborted) {
      std::fill_n(static_cast<std::byte*>(to), output().bytes, std::byte{0xff});
      return true;
    }
    if (communicator->broken) return false;

    auto& [contributions, finished] = communicator->clique->rounds[number];
    if (!contributions.contains(setup().rank)) {
      const auto* first = static_cast<const std::byte*>(input().first);
      contributions[setup().rank] = {signature, {first, first + input().bytes}};
    }
    const auto agrees = [&](const auto& entry) { return entry.second.signature == signature; };
    if (std::ranges::count_if(contributions, agrees) < setup().ranks) return false;
    write(contributions);
    ++world().record.completed;
    if (++finished == setup().ranks) communicator->clique->rounds.erase(number);
    return true;
  }
};

/// Runs on the communicator's own thread, where cudaStreamPerThread is not the caller's stream.
void launch(Kernel kernel, cudaStream_t stream) {
  ncclComm& communicator = *kernel.communicator;
  if (communicator.collectives == 0) {  // NCCL connects on first use, which takes all ranks
    std::set<int>& connected = communicator.clique->connected;
    {
      const std::lock_guard lock(world().mutex);
      connected.insert(communicator.setup.rank);
    }
    communicator.wait_until([&] { return std::ssize(connected) == communicator.setup.ranks; });
  }
  kernel.number = communicator.collectives++;
  communicator.launch(stream, "collective " + std::to_string(kernel.number),
                      std::array{kernel.input(), kernel.output()}, kernel);
}

ncclResult_t collective(const Kernel& kernel, cudaStream_t stream) {
  return call(kernel.communicator, [&]() -> Step {
    const Signature& signature = kernel.signature;
    kernel.communicator->require_ready();
    if (kernel.communicator->finalized) misuse("NCCL: a collective after ncclCommFinalize");
    require(signature.root >= 0 && signature.root < kernel.setup().ranks, ncclInvalidArgument,
            "no such root");
    require(signature.reduction < ncclNumOps, ncclInvalidArgument, "no such reduction");
    if (kernel.block() == 0) return nullptr;
    if (kernel.input().overlaps(kernel.output()) && !kernel.is_in_place()) {
      misuse("NCCL: the buffers overlap, but not as an in-place call has them");
    }
    if (!is_aligned(kernel.input().first, size_of(signature.type)) ||
        !is_aligned(kernel.to, size_of(signature.type))) {
      misuse("NCCL: a buffer is not aligned for its type");
    }
    return [=] { launch(kernel, stream); };
  });
}

}  // namespace

ncclResult_t ncclAllReduce(const void* from, void* to, size_t count, ncclDataType_t type,
                           ncclRedOp_t reduction, ncclComm_t communicator, cudaStream_t stream) {
  return collective({communicator, {Kind::all_reduce, count, type, reduction}, from, to}, stream);
}

ncclResult_t ncclReduce(const void* from, void* to, size_t count, ncclDataType_t type, ncclRedOp_t reduction,
                        int root, ncclComm_t communicator, cudaStream_t stream) {
  return collective({communicator, {Kind::reduce, count, type, reduction, root}, from, to}, stream);
}

ncclResult_t ncclReduceScatter(const void* from, void* to, size_t count, ncclDataType_t type,
                               ncclRedOp_t reduction, ncclComm_t communicator, cudaStream_t stream) {
  return collective({communicator, {Kind::reduce_scatter, count, type, reduction}, from, to}, stream);
}

ncclResult_t ncclAllGather(const void* from, void* to, size_t count, ncclDataType_t type,
                           ncclComm_t communicator, cudaStream_t stream) {
  return collective({communicator, {Kind::all_gather, count, type}, from, to}, stream);
}

ncclResult_t ncclBroadcast(const void* from, void* to, size_t count, ncclDataType_t type, int root,
                           ncclComm_t communicator, cudaStream_t stream) {
  return collective({communicator, {Kind::broadcast, count, type, ncclSum, root}, from, to}, stream);
}
