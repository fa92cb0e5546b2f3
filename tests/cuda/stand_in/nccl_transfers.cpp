// ncclSend and ncclRecv. Those of a group go on side by side, and hold their stream until all have been
// matched. Nothing is buffered, and an empty one needs its match too.

#include <utility>

#include "cuda/stand_in/nccl_communicator.hpp"

using namespace gradwire::stand_in;
using namespace gradwire::stand_in::nccl;

namespace {

using enum Transfer::State;

Region region_of(const Transfer& transfer) {
  return {transfer.data, transfer.count * size_of(transfer.type)};
}

/// A receive that differs from its send never ends.
void advance(Transfer& transfer, int rank, Clique& clique) {
  auto* data = static_cast<std::byte*>(transfer.data);
  const Signature signature{.count = transfer.count, .type = transfer.type};
  if (transfer.sends) {
    const std::tuple key(rank, transfer.peer, transfer.number);
    if (transfer.state == waiting)
      clique.parcels[key] = {signature, {data, data + region_of(transfer).bytes}};
    transfer.state = clique.parcels.contains(key) ? offered : done;
    return;
  }
  const auto parcel = clique.parcels.find({transfer.peer, rank, transfer.number});
  if (parcel == clique.parcels.end() || parcel->second.signature != signature) return;
  std::ranges::copy(parcel->second.data, data);
  clique.parcels.erase(parcel);
  transfer.state = done;
}

bool run(ncclComm& communicator, std::vector<Transfer>& transfers) {
  const std::lock_guard lock(world().mutex);
  if (communicator.aborted) {
    for (const Transfer& transfer : transfers) {
      if (!transfer.sends)
        std::fill_n(static_cast<std::byte*>(transfer.data), region_of(transfer).bytes, std::byte{0xff});
    }
    return true;
  }
  if (communicator.broken) return false;
  for (Transfer& transfer : transfers) advance(transfer, communicator.setup.rank, *communicator.clique);
  std::erase_if(transfers, [](const Transfer& transfer) { return transfer.state == done; });
  if (transfers.empty()) ++world().record.completed;
  return transfers.empty();
}

void check_group(const std::vector<Transfer>& transfers, int rank) {
  int unmatched = 0;
  for (const Transfer& one : transfers) {
    if (one.peer == rank) unmatched += one.sends ? 1 : -1;
    if (one.stream != transfers.front().stream) misuse("NCCL: the stand-in takes one stream in a group");
    for (const Transfer& other : transfers) {
      const bool is_in_place =
          other.sends && one.peer == rank && other.peer == rank && one.data == other.data;
      if (!one.sends && &one != &other && !is_in_place && region_of(one).overlaps(region_of(other)))
        misuse("NCCL: a receive overlaps another buffer of its group");
    }
  }
  require(unmatched == 0, ncclInvalidUsage, "Trying to send to self without a matching recv, or the reverse");
}

/// NCCL connects each direction on first use, which takes both of its ends.
void connect(ncclComm& communicator, std::vector<Transfer>& transfers) {
  const int rank = communicator.setup.rank;
  auto& launched = communicator.clique->transfers;
  {
    const std::lock_guard lock(world().mutex);
    for (Transfer& transfer : transfers) transfer.number = launched[{rank, transfer.peer, transfer.sends}]++;
  }
  communicator.wait_until([&] {
    return std::ranges::all_of(transfers, [&](const Transfer& transfer) {
      return launched.contains({transfer.peer, rank, !transfer.sends});
    });
  });
}

ncclResult_t post(ncclComm* communicator, const Transfer& transfer) {
  return call(communicator, [&]() -> Step {
    communicator->require_ready();
    if (communicator->finalized) misuse("NCCL: a send or receive after ncclCommFinalize");
    require(transfer.peer >= 0 && transfer.peer < communicator->setup.ranks, ncclInvalidArgument,
            "no such peer");
    if (!is_aligned(transfer.data, size_of(transfer.type)))
      misuse("NCCL: a buffer is not aligned for its type");
    return [=] { communicator->transfers.push_back(transfer); };
  });
}

}  // namespace

void nccl::launch_transfers(ncclComm& communicator) {
  std::vector<Transfer> transfers = std::exchange(communicator.transfers, {});
  if (transfers.empty()) return;
  check_group(transfers, communicator.setup.rank);
  connect(communicator, transfers);
  std::vector<Region> regions(transfers.size());
  std::ranges::transform(transfers, regions.begin(), region_of);
  communicator.launch(transfers.front().stream, "sends and receives", regions,
                      [&communicator, transfers]() mutable { return run(communicator, transfers); });
}

ncclResult_t ncclSend(const void* from, size_t count, ncclDataType_t type, int peer, ncclComm_t communicator,
                      cudaStream_t stream) {
  return post(communicator, {true, const_cast<void*>(from), count, type, peer, stream});
}

ncclResult_t ncclRecv(void* to, size_t count, ncclDataType_t type, int peer, ncclComm_t communicator,
                      cudaStream_t stream) {
  return post(communicator, {false, to, count, type, peer, stream});
}
