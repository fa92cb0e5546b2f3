#pragma once

// From a convolution's shape to cuDNN's plan for it.

#include <array>
#include <compare>
#include <cstdint>
#include <functional>
#include <string>

#include "kernels/cuda/arithmetic.hpp"
#include "kernels/cuda/cudnn.hpp"
#include "kernels/kernels.hpp"

namespace gradwire::kernels::cuda {

enum class ConvPass : std::uint8_t { forward, input_gradient, filter_gradient };

/// Tensor cores want the filters' channels last. The float32 engines would only put them back.
constexpr bool takes_filters_channels_last(Arithmetic arithmetic) { return arithmetic != Arithmetic::fp32; }

/// Images have their channels last. Arrays come in the order x, filters, y, and each stands
/// for its gradient where the pass has that instead.
struct ConvProblem {
  using Extents = std::array<Index, 4>;
  using Pair = std::array<Index, 2>;

  static ConvProblem of(ConvPass pass, const ConvShape& shape, std::array<Index, 3> alignments,
                        Arithmetic arithmetic);

  // NOLINTNEXTLINE(modernize-use-nullptr): it takes the comparisons with 0 for pointers
  auto operator<=>(const ConvProblem&) const = default;

  ConvPass pass;
  /// Each is [count, channels, height, width].
  std::array<Extents, 3> extents;
  Pair stride;
  Pair padding;
  std::array<Index, 3> alignments;
  Arithmetic arithmetic;
};

std::string to_string(const ConvProblem& problem);

struct ConvPlan {
  /// Kept for as long as the plan, as NVIDIA's own front end does.
  cudnn::Descriptor configuration;
  cudnn::Descriptor plan;
  Index workspace_bytes;
};

/// Tells a graph, a heuristic or a plan, before it is finalised, which GPU it is for.
using Aim = std::function<void(cudnn::Descriptor&, cudnnBackendDescriptorType_t)>;

/// The first engine in cuDNN's ranking that gives the same bits every time, rounds no more than the
/// problem allows, needs no compiler and has a modest workspace. Throws Error if there is none.
ConvPlan plan_convolution(const ConvProblem& problem, const Aim& aim);

/// The memory for one run of a plan.
cudnn::Descriptor pack_addresses(const std::array<const void*, 3>& arrays, const void* workspace);

}  // namespace gradwire::kernels::cuda
