// What each kind of descriptor demands of its attributes. Where the real library fills in a default that
// its manual does not promise, the attribute is required here.

#include <climits>
#include <set>

#include "cuda/stand_in/cudnn_descriptor.hpp"

namespace gradwire::stand_in::dnn {
namespace {

template <std::size_t Count>
std::array<std::int64_t, Count> at_least(std::int64_t least, const std::vector<std::int64_t>& values) {
  require(values.size() == Count, unsupported, "only convolutions in two dimensions are known here");
  require(std::ranges::min(values) >= least, bad, "a size, stride, dilation or padding is too small");
  require(std::ranges::max(values) <= INT_MAX, unsupported, "a size or a stride does not fit in 32 bits");
  std::array<std::int64_t, Count> result{};
  std::ranges::copy(values, result.begin());
  return result;
}

/// The real library accepts the graph of any other convolution, and then has no engine for it.
bool has_engines(const Convolution& convolution) {
  const auto count = std::ranges::count_if(convolution.tensors,
                                           [](const Tensor& tensor) { return tensor.numbers.are_bfloat16; });
  return count == 0 || (count == std::ssize(convolution.tensors) && has_bfloat16());
}

}  // namespace

const std::vector<Engine>& engines() {
  // A caller must pass over the first four to get exact and repeatable results. As in the real library, an
  // engine that rounds float32 to TF32 may have no other note than that of tensor cores.
  static const auto* const all = new std::vector<Engine>{
      {.numerical_notes = {CUDNN_NUMERICAL_NOTE_TENSOR_CORE},
       .rounding = Rounding::tf32,
       .workspace_bytes = 512},
      {.numerical_notes = {CUDNN_NUMERICAL_NOTE_STRICT_NAN_PROP, CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC},
       .rounding = Rounding::unsteady},
      {.numerical_notes = {CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS},
       .behavior_notes = {CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION},
       .rounding = Rounding::tf32},
      {.has_plan = false},
      {.workspace_bytes = 70'000},
      {.numerical_notes = {CUDNN_NUMERICAL_NOTE_STRICT_NAN_PROP}},
  };
  return *all;
}

Tensor Descriptor::to_tensor() const {
  const auto type = one<cudnnDataType_t>(CUDNN_ATTR_TENSOR_DATA_TYPE);
  require(type == CUDNN_DATA_FLOAT || type == CUDNN_DATA_BFLOAT16, unsupported,
          "only float32 and bfloat16 are known here");
  const Tensor tensor{.id = one<std::int64_t>(CUDNN_ATTR_TENSOR_UNIQUE_ID),
                      .alignment = one<std::int64_t>(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT),
                      .sizes = at_least<4>(1, all<std::int64_t>(CUDNN_ATTR_TENSOR_DIMENSIONS)),
                      .strides = at_least<4>(1, all<std::int64_t>(CUDNN_ATTR_TENSOR_STRIDES)),
                      .numbers = {type == CUDNN_DATA_BFLOAT16}};
  require(tensor.alignment > 0 && tensor.alignment % tensor.numbers.element_bytes() == 0, bad,
          "the alignment is no multiple of an element's size");
  return tensor;
}

Convolution Descriptor::to_convolution() const {
  require(one<cudnnDataType_t>(CUDNN_ATTR_CONVOLUTION_COMP_TYPE) == CUDNN_DATA_FLOAT &&
              one<std::int64_t>(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS) == 2,
          unsupported, "only float32 in two dimensions is known here");
  const int mode = one<int>(CUDNN_ATTR_CONVOLUTION_CONV_MODE);
  require(mode == CUDNN_CONVOLUTION || mode == CUDNN_CROSS_CORRELATION, bad, "no such mode of convolution");
  return {.strides = at_least<2>(1, all<std::int64_t>(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES)),
          .dilations = at_least<2>(1, all<std::int64_t>(CUDNN_ATTR_CONVOLUTION_DILATIONS)),
          .padding_before = at_least<2>(0, all<std::int64_t>(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS)),
          .padding_after = at_least<2>(0, all<std::int64_t>(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS)),
          .flips_filter = mode == CUDNN_CONVOLUTION};
}

float Descriptor::scale(Name name) const {
  return attribute(name).type == CUDNN_TYPE_DOUBLE ? static_cast<float>(one<double>(name)) : one<float>(name);
}

Convolution Descriptor::to_operation() const {
  const OperationNames names = names_of(kind_);
  Convolution operation = attribute(names.convolution).part.convolution;
  operation.result = names.result;
  operation.alpha = scale(names.alpha);
  operation.beta = scale(names.beta);
  std::set<std::int64_t> ids;
  for (std::size_t role = 0; role < names.tensors.size(); ++role) {
    operation.tensors[role] = attribute(names.tensors[role]).part.tensor;
    require(ids.insert(operation.tensors[role].id).second, bad, "two tensors have the same id");
  }
  require(operation.has_consistent_shapes(), bad, "the shapes of the convolution do not fit each other");
  return operation;
}

Meaning Descriptor::part_of_graph(Name name) const {
  const Meaning& part = attribute(name).part;
  if (part.graph.expired()) misuse("cuDNN: an operation graph was destroyed before its plan was made");
  return part;
}

void Descriptor::check_variant_pack() const {
  const auto ids = all<std::int64_t>(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS);
  require(ids.size() == all<void*>(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS).size(), bad,
          "the pack has not as many pointers as ids");
  require(std::set(ids.begin(), ids.end()).size() == ids.size(), bad, "the pack has an id twice");
}

Meaning Descriptor::interpret() const {
  Meaning meaning;
  switch (kind_) {
    case CUDNN_BACKEND_TENSOR_DESCRIPTOR:
      return {.tensor = to_tensor()};
    case CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR:
      return {.convolution = to_convolution()};
    case CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR:
      return {.convolution = attribute(CUDNN_ATTR_OPERATIONGRAPH_OPS).part.convolution,
              .graph = life_,
              .device = attribute(CUDNN_ATTR_OPERATIONGRAPH_HANDLE).part.device};
    case CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR:
      require(one<unsigned>(CUDNN_ATTR_ENGINEHEUR_MODE) < CUDNN_HEUR_MODES_COUNT, bad, "no such heuristics");
      return part_of_graph(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH);
    case CUDNN_BACKEND_ENGINE_DESCRIPTOR:
      meaning = part_of_graph(CUDNN_ATTR_ENGINE_OPERATION_GRAPH);
      meaning.engine = one<std::int64_t>(CUDNN_ATTR_ENGINE_GLOBAL_INDEX);
      require(meaning.engine >= 0 && meaning.engine < std::ssize(engines()), bad, "no such engine");
      return meaning;
    case CUDNN_BACKEND_ENGINECFG_DESCRIPTOR:
      return part_of_graph(CUDNN_ATTR_ENGINECFG_ENGINE);
    case CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR:
      meaning = part_of_graph(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG);
      require(attribute(CUDNN_ATTR_EXECUTION_PLAN_HANDLE).part.device == meaning.device, bad,
              "the plan and its graph have handles of different GPUs");
      require(engines()[meaning.engine].has_plan && has_engines(meaning.convolution), unsupported,
              "this engine does not support the graph");
      return meaning;
    case CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR:
      check_variant_pack();
      return meaning;
    default:
      return {.convolution = to_operation()};
  }
}

void Descriptor::finalize() {
  require(!meaning_, bad, "the descriptor is finalised already");
  meaning_ = interpret();
}

}  // namespace gradwire::stand_in::dnn
