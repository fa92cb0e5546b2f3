#pragma once

// NCCL as the module libgradwire_nccl.so offers it. The GPU must be current, except for is_ready().

#include <array>
#include <cstddef>
#include <memory>
#include <string>

#include "collective/nccl/job.hpp"

namespace gradwire::nccl {

/// What NCCL has reported. It may be no more than the echo of another rank's failure.
class GRADWIRE_API Failure : public Error {
 public:
  Failure(const std::string& message, bool is_remote) : Error(message), is_remote_(is_remote) {}

  /// NCCL blames a peer or the network, but does not say which.
  [[nodiscard]] bool is_remote() const { return is_remote_; }

 private:
  bool is_remote_;
};

/// Where the ranks meet.
using Id = std::array<std::byte, 128>;

struct Team {
  Id id;
  int rank;
  int size;
  /// A plugin's name, or null to let NCCL choose.
  const char* network;
};

/// A communicator of NCCL's. Only the destructor blocks: it aborts whatever is under way.
class Comm {
 public:
  virtual ~Comm() = default;

  virtual void join(const Team& team) = 0;

  /// The job's kernels are on the stream once is_ready() holds again.
  virtual void enqueue(const Job& job, Stream stream) = 0;

  /// Whether the last of these two is through. Throws Failure, also for a call that is already running.
  [[nodiscard]] virtual bool is_ready() = 0;
};

/// What `extern "C" const Library* gradwire_nccl_library()` gives.
class Library {
 public:
  virtual ~Library() = default;
  [[nodiscard]] virtual Id make_id() const = 0;
  [[nodiscard]] virtual std::unique_ptr<Comm> make_comm() const = 0;
};

}  // namespace gradwire::nccl
