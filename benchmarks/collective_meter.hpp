#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "benchmarks/collective_cases.hpp"
#include "benchmarks/workspace.hpp"

namespace gradwire::bench {

struct Measurement {
  double seconds = 0;
  /// Elements over all ranks, if they were checked.
  std::optional<std::int64_t> wrong;
  /// In one call, on the rank that staged most.
  std::uint64_t staged_bytes = 0;
};

/// Times a collective as peers/mpi_allreduce.c does, and checks its results. All ranks use it together.
class CollectiveMeter {
 public:
  CollectiveMeter(Communicator& world, const CollectiveKind& kind, const CollectiveOptions& options,
                  Device device);

  /// Nothing in place for a call that needs two buffers.
  std::optional<Measurement> measure(const Case& test, Placement placement);

 private:
  /// What the calls of one measurement share.
  struct Trial {
    Recipe recipe;
    Layout layout;
    Operands operands;
    /// Copied within the timing, instead of the refill before it.
    std::optional<Stretch> timed_copy;
  };

  /// With other values each time.
  Trial prepare(const Case& test, Placement placement);
  double time_call(const Trial& trial);
  std::int64_t count_wrong(const Trial& trial);
  double average(double seconds);

  Communicator& world_;
  const CollectiveKind& kind_;
  const CollectiveOptions& options_;
  Device device_;
  std::unique_ptr<Workspace> output_;
  /// Null if the call has only one buffer.
  std::unique_ptr<Workspace> input_;
  std::uint64_t seed_ = 0;
};

}  // namespace gradwire::bench
