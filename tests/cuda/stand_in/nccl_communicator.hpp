#pragma once

// The state of the stand-in for NCCL. It follows the source of NCCL 2.28 where the manual is silent.

#include <condition_variable>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <thread>
#include <tuple>

#include "cuda/stand_in/library.hpp"
#include "cuda/stand_in/nccl_control.hpp"

namespace gradwire::stand_in::nccl {

enum class Kind { all_reduce, reduce_scatter, all_gather, broadcast, reduce };

/// What all ranks must agree on.
struct Signature {
  Kind kind{};
  std::size_t count = 0;
  ncclDataType_t type{};
  ncclRedOp_t reduction = ncclSum;
  int root = 0;

  bool operator==(const Signature&) const = default;
};

struct Contribution {
  Signature signature;
  std::vector<std::byte> data;
};

/// One ncclSend or ncclRecv.
struct Transfer {
  bool sends;
  void* data;
  std::size_t count;
  ncclDataType_t type;
  int peer;
  cudaStream_t stream;
  /// Among those of its rank with the same peer and direction.
  std::uint64_t number = 0;
  enum class State { waiting, offered, done } state = State::waiting;
};

/// The ranks of one unique id.
struct Clique {
  struct Member {
    int ranks;
    int device;
  };
  std::map<int, Member> members;
  /// The ranks that have asked for their first collective.
  std::set<int> connected;

  struct Round {
    std::map<int, Contribution> contributions;
    int finished = 0;
  };
  /// By the number of the collective.
  std::map<std::uint64_t, Round> rounds;

  /// How many transfers have been launched, by rank, peer and whether they send.
  std::map<std::tuple<int, int, bool>, std::uint64_t> transfers;
  /// Sent and not yet received, by sender, receiver and number.
  std::map<std::tuple<int, int, std::uint64_t>, Contribution> parcels;
};

/// Queued work takes its mutex, so nobody calls the CUDA runtime while holding it.
struct World {
  std::mutex mutex;
  std::condition_variable changed;
  std::map<std::string, std::shared_ptr<Clique>> cliques;
  std::set<ncclComm*> live;
  std::map<int, ncclResult_t> spoilt_inits;
  NcclRecord record;
};
World& world();

/// What a call leaves to the communicator's own thread. It throws a Refusal to fail.
using Step = std::function<void()>;

/// Runs `prepare`, and then the step that it gives, if any: at the end of the open group, or else now.
ncclResult_t call(ncclComm* communicator, const std::function<Step()>& prepare);

/// Puts all sends and receives of a group on their stream, as one kernel.
void launch_transfers(ncclComm& communicator);

/// Keeps the reason for ncclGetLastError.
ncclResult_t answer(const std::function<void()>& body);

/// Holds the network plugin that NCCL would choose for `name`, which may be empty. Refuses if there is none.
std::shared_ptr<void> open_network(const std::string& name);
void forget_networks();

/// Empty if it is not set.
std::string variable(const char* name);

std::size_t size_of(ncclDataType_t type);

/// Combines `signature.count` elements of each contribution, from `offset` bytes on.
void reduce(const Signature& signature, const std::map<int, Contribution>& contributions, std::size_t offset,
            void* result);

}  // namespace gradwire::stand_in::nccl

struct ncclComm {  // NOLINT(readability-identifier-naming)
  gradwire::stand_in::NcclInit setup;
  std::shared_ptr<gradwire::stand_in::nccl::Clique> clique;
  std::shared_ptr<void> network;

  /// Runs the steps of the latest call, and alone touches the next three while it does.
  std::thread worker;
  std::uint64_t collectives = 0;
  cudaEvent_t last_kernel = nullptr;
  std::vector<gradwire::stand_in::nccl::Transfer> transfers;

  // Under the world's mutex.
  ncclResult_t state = ncclSuccess;
  ncclResult_t network_error = ncclSuccess;
  int polls = 0;
  bool broken = false;
  bool aborted = false;
  bool finalized = false;

  /// Blocks until `is_met`, which runs under the world's mutex. Refuses once this is aborted.
  void wait_until(const std::function<bool()>& is_met) const;

  /// Refuses while an earlier call is in progress, and after an error.
  void require_ready() const;

  /// For the worker. `regions` are all that the kernel touches.
  void launch(cudaStream_t stream, const std::string& name,
              std::span<const gradwire::stand_in::Region> regions, std::function<bool()> kernel);
};
