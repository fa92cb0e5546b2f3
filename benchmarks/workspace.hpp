#pragma once

#include <cstddef>
#include <memory>
#include <span>

#include <gradwire/communicator.hpp>

#include "benchmarks/pattern.hpp"
#include "benchmarks/sweep.hpp"

namespace gradwire::bench {

/// The buffer of a measured call, and beside it the input that it is refilled from.
class Workspace {
 public:
  virtual ~Workspace() = default;

  [[nodiscard]] virtual std::byte* data() = 0;

  virtual void load(const Pattern& pattern, std::size_t bytes) = 0;

  /// Returns when the buffer holds this part of the input.
  virtual void refill(std::size_t from, std::size_t bytes) = 0;

  /// The start of the buffer, where the host can read it.
  [[nodiscard]] virtual std::span<const std::byte> result(std::size_t bytes) = 0;
};

/// All ranks call it together.
std::unique_ptr<Workspace> make_workspace(Communicator& world, const SweepOptions& options, Device device);

}  // namespace gradwire::bench
