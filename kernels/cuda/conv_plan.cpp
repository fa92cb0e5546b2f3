#include "kernels/cuda/conv_plan.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <optional>

#include "base/fail.hpp"

namespace gradwire::kernels::cuda {
namespace {

using cudnn::Descriptor;

constexpr std::array<std::int64_t, 3> array_ids{'x', 'w', 'y'};

/// Each pass has its own names for the same things.
struct Names {
  const char* pass;
  cudnnBackendDescriptorType_t operation;
  std::array<Descriptor::Attribute, 3> arrays;
  Descriptor::Attribute convolution;
  Descriptor::Attribute alpha;
  Descriptor::Attribute beta;
};

const Names& names_of(ConvPass pass) {
  static constexpr std::array<Names, 3> names{{
      {"result",
       CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
       {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W,
        CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y},
       CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC,
       CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA,
       CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA},
      {"input's gradient",
       CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
       {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W,
        CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY},
       CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC,
       CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA,
       CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA},
      {"weight's gradient",
       CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
       {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW,
        CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY},
       CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC,
       CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA,
       CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA},
  }};
  return names.at(static_cast<std::size_t>(pass));
}

Descriptor describe_array(const ConvProblem& problem, std::size_t array) {
  const auto [count, channels, height, width] = problem.extents.at(array);
  Descriptor tensor(CUDNN_BACKEND_TENSOR_DESCRIPTOR);
  tensor.set(CUDNN_ATTR_TENSOR_DATA_TYPE,
             problem.arithmetic == Arithmetic::bf16 ? CUDNN_DATA_BFLOAT16 : CUDNN_DATA_FLOAT);
  tensor.set_all(CUDNN_ATTR_TENSOR_DIMENSIONS, problem.extents.at(array));
  const Index size = channels * height * width;
  const bool channels_last = array != 1 || takes_filters_channels_last(problem.arithmetic);
  tensor.set_all(CUDNN_ATTR_TENSOR_STRIDES, channels_last
                                                ? ConvProblem::Extents{size, 1, width * channels, channels}
                                                : ConvProblem::Extents{size, height * width, width, 1});
  tensor.set(CUDNN_ATTR_TENSOR_UNIQUE_ID, array_ids.at(array));
  tensor.set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, problem.alignments.at(array));
  tensor.finalize();
  return tensor;
}

Descriptor describe_sliding(const ConvProblem& problem) {
  Descriptor sliding(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR);
  sliding.set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_DATA_FLOAT);
  sliding.set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_CROSS_CORRELATION);
  sliding.set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, Index{2});
  sliding.set_all(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, problem.padding);
  sliding.set_all(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, problem.padding);
  sliding.set_all(CUDNN_ATTR_CONVOLUTION_DILATIONS, ConvProblem::Pair{1, 1});
  sliding.set_all(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, problem.stride);
  sliding.finalize();
  return sliding;
}

/// A graph of one operation, with the descriptors that it was made of.
struct Graph {
  Graph(const ConvProblem& problem, const Aim& aim)
      : arrays{describe_array(problem, 0), describe_array(problem, 1), describe_array(problem, 2)},
        sliding(describe_sliding(problem)),
        operation(names_of(problem.pass).operation) {
    const Names& names = names_of(problem.pass);
    for (std::size_t i = 0; i < arrays.size(); ++i) operation.set(names.arrays.at(i), arrays.at(i));
    operation.set(names.convolution, sliding);
    operation.set(names.alpha, 1.0F);
    operation.set(names.beta, 0.0F);
    operation.finalize();
    graph.set(CUDNN_ATTR_OPERATIONGRAPH_OPS, operation);
    aim(graph, CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
    graph.finalize();
  }

  std::array<Descriptor, 3> arrays;
  Descriptor sliding;
  Descriptor operation;
  Descriptor graph{CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR};
};

bool is_acceptable(const Descriptor& configuration, Arithmetic arithmetic) {
  const Descriptor engine =
      configuration.get_part(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR);
  const auto harms = [&](cudnnBackendNumericalNote_t note) {
    switch (note) {
      case CUDNN_NUMERICAL_NOTE_TENSOR_CORE:
        return arithmetic == Arithmetic::fp32;
      case CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS:  // to float16, whose range is too small
      case CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION:
      case CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC:
      case CUDNN_NUMERICAL_NOTE_WINOGRAD_TILE_13x13:  // loses about three digits
        return true;
      default:
        return false;
    }
  };
  const auto behaviour = engine.get_all<cudnnBackendBehaviorNote_t>(CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE);
  return std::ranges::count(behaviour, CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION) == 0 &&
         std::ranges::none_of(engine.get_all<cudnnBackendNumericalNote_t>(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE),
                              harms);
}

/// Some engines reorder all three arrays in their workspace, so the bound grows with them.
Index workspace_bound(const ConvProblem& problem) {
  Index elements = 0;
  for (const auto [count, channels, height, width] : problem.extents)
    elements += count * channels * height * width;
  return (Index{256} << 20U) + 2 * elements * Index{sizeof(float)};
}

ConvPlan choose_plan(const ConvProblem& problem, const Aim& aim) {
  const Graph graph(problem, aim);
  std::string objection = "none is deterministic and precise enough";
  for (const cudnnBackendHeurMode_t mode : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK}) {
    const auto holds = [&](Descriptor& descriptor, cudnnBackendDescriptorType_t type) {
      aim(descriptor, type);
      const cudnnStatus_t status = descriptor.try_finalize();
      if (status != CUDNN_STATUS_SUCCESS) objection = cudnn::describe(status);
      return status == CUDNN_STATUS_SUCCESS;
    };
    Descriptor ranking(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
    ranking.set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph.graph);
    ranking.set(CUDNN_ATTR_ENGINEHEUR_MODE, mode);
    if (!holds(ranking, CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR)) continue;

    for (Descriptor& configuration :
         ranking.get_parts(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR)) {
      if (!is_acceptable(configuration, problem.arithmetic)) continue;
      Descriptor plan(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
      plan.set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, configuration);
      if (!holds(plan, CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR)) continue;
      const Index bytes = plan.get_number(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE);
      if (bytes <= workspace_bound(problem)) return {std::move(configuration), std::move(plan), bytes};
      objection = fmt::format("a workspace of {} MiB is too large; try a smaller batch", bytes >> 20U);
    }
  }
  fail<Error>("cuDNN has no engine for it: {}", objection);
}

}  // namespace

ConvProblem ConvProblem::of(ConvPass pass, const ConvShape& shape, std::array<Index, 3> alignments,
                            Arithmetic arithmetic) {
  const Slide& rows = shape.rows;
  const Slide& columns = shape.columns;
  return {.pass = pass,
          .extents = {{{shape.batch, shape.inputs, rows.input, columns.input},
                       {shape.outputs, shape.inputs, rows.window, columns.window},
                       {shape.batch, shape.outputs, rows.output(), columns.output()}}},
          .stride = {rows.stride, columns.stride},
          .padding = {rows.padding, columns.padding},
          .alignments = alignments,
          .arithmetic = arithmetic};
}

std::string to_string(const ConvProblem& problem) {
  return fmt::format("the {} for an input [{}], a weight [{}], stride {} and padding {}{}",
                     names_of(problem.pass).pass, fmt::join(problem.extents[0], ", "),
                     fmt::join(problem.extents[1], ", "), fmt::join(problem.stride, " x "),
                     fmt::join(problem.padding, " x "),
                     problem.arithmetic == Arithmetic::bf16 ? ", in bf16" : "");
}

ConvPlan plan_convolution(const ConvProblem& problem, const Aim& aim) {
  try {
    return choose_plan(problem, aim);
  } catch (const Error& error) {
    fail<Error>("conv2d: {}: {}", to_string(problem), error.what());
  }
}

Descriptor pack_addresses(const std::array<const void*, 3>& arrays, const void* workspace) {
  Descriptor pack(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
  pack.set_all(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, arrays);
  pack.set_all(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, array_ids);
  pack.set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, workspace);
  pack.finalize();
  return pack;
}

}  // namespace gradwire::kernels::cuda
