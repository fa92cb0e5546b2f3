// Which attributes each kind of descriptor takes and gives.

#include "cuda/stand_in/cudnn_descriptor.hpp"

namespace gradwire::stand_in::dnn {
namespace {

using Kind = cudnnBackendDescriptorType_t;

struct Rule {
  Descriptor::Name name;
  Descriptor::Type type;
  std::int64_t max_count = 1;
  /// The kinds that a descriptor in this attribute may be of.
  std::vector<Kind> parts;
};

constexpr Kind forward = CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR;
constexpr Kind backward_data = CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR;
constexpr Kind backward_filter = CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR;

Rule part(Descriptor::Name name, std::vector<Kind> kinds) {
  return {name, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, std::move(kinds)};
}

std::vector<Rule> operation_rules(Kind kind) {
  const OperationNames names = names_of(kind);
  std::vector<Rule> rules{{names.alpha, CUDNN_TYPE_FLOAT},
                          {names.beta, CUDNN_TYPE_FLOAT},
                          part(names.convolution, {CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR})};
  for (const auto name : names.tensors) rules.push_back(part(name, {CUDNN_BACKEND_TENSOR_DESCRIPTOR}));
  return rules;
}

std::vector<Rule> rules_of(Kind kind) {
  switch (kind) {
    case CUDNN_BACKEND_TENSOR_DESCRIPTOR:
      return {{CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_TYPE_INT64},
              {CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE},
              {CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, CUDNN_TYPE_INT64},
              {CUDNN_ATTR_TENSOR_DIMENSIONS, CUDNN_TYPE_INT64, CUDNN_DIM_MAX},
              {CUDNN_ATTR_TENSOR_STRIDES, CUDNN_TYPE_INT64, CUDNN_DIM_MAX}};
    case CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR:
      return {{CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE},
              {CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE},
              {CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, CUDNN_TYPE_INT64},
              {CUDNN_ATTR_CONVOLUTION_DILATIONS, CUDNN_TYPE_INT64, CUDNN_DIM_MAX},
              {CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, CUDNN_TYPE_INT64, CUDNN_DIM_MAX},
              {CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, CUDNN_TYPE_INT64, CUDNN_DIM_MAX},
              {CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, CUDNN_TYPE_INT64, CUDNN_DIM_MAX}};
    case forward:
    case backward_data:
    case backward_filter:
      return operation_rules(kind);
    case CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR:
      return {{CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE},
              part(CUDNN_ATTR_OPERATIONGRAPH_OPS, {forward, backward_data, backward_filter})};
    case CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR:
      return {{CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE},
              part(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, {CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR})};
    case CUDNN_BACKEND_ENGINE_DESCRIPTOR:
      return {{CUDNN_ATTR_ENGINE_GLOBAL_INDEX, CUDNN_TYPE_INT64},
              part(CUDNN_ATTR_ENGINE_OPERATION_GRAPH, {CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR})};
    case CUDNN_BACKEND_ENGINECFG_DESCRIPTOR:
      return {part(CUDNN_ATTR_ENGINECFG_ENGINE, {CUDNN_BACKEND_ENGINE_DESCRIPTOR})};
    case CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR:
      return {{CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE},
              part(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, {CUDNN_BACKEND_ENGINECFG_DESCRIPTOR})};
    case CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR:
      return {{CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64, 64},
              {CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, 64},
              {CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR}};
    default:
      throw Refusal<cudnnStatus_t>{unsupported,
                                   "descriptor type " + std::to_string(kind) + " is not known here"};
  }
}

std::size_t size_of(Descriptor::Type type) {
  switch (type) {
    case CUDNN_TYPE_FLOAT:
    case CUDNN_TYPE_DATA_TYPE:
    case CUDNN_TYPE_CONVOLUTION_MODE:
    case CUDNN_TYPE_HEUR_MODE:
      return 4;
    default:
      return 8;
  }
}

[[noreturn]] void refuse(cudnnStatus_t status, Descriptor::Name name, const char* why) {
  throw Refusal<cudnnStatus_t>{status, "attribute " + std::to_string(name) + " " + why};
}

}  // namespace

OperationNames names_of(Kind kind) {
  if (kind == forward) {
    return {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA,
            CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA,
            CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC,
            {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W,
             CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y},
            Convolution::y};
  }
  if (kind == backward_data) {
    return {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA,
            CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA,
            CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC,
            {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W,
             CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY},
            Convolution::x};
  }
  return {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA,
          CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA,
          CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC,
          {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW,
           CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY},
          Convolution::w};
}

Descriptor::Descriptor(Kind kind) : kind_(kind) { rules_of(kind); }

Descriptor& Descriptor::from(cudnnBackendDescriptor_t opaque) {
  require(opaque != nullptr, CUDNN_STATUS_BAD_PARAM_NULL_POINTER, "a descriptor is null");
  return *static_cast<Descriptor*>(opaque);
}

const Meaning& Descriptor::as(Kind kind) const {
  require(kind == kind_, CUDNN_STATUS_BAD_PARAM_DESCRIPTOR_TYPE, "a descriptor is of the wrong type");
  require(meaning_.has_value(), CUDNN_STATUS_BAD_PARAM_NOT_FINALIZED, "a descriptor is not finalised");
  return *meaning_;
}

const Descriptor::Attribute& Descriptor::attribute(Name name) const {
  if (!has(name)) refuse(bad, name, "is required");
  return attributes_.at(name);
}

void Descriptor::set(Name name, Type type, std::int64_t count, const void* elements) {
  if (meaning_) refuse(bad, name, "is set after finalising");
  const std::vector<Rule> rules = rules_of(kind_);
  const auto rule = std::ranges::find(rules, name, &Rule::name);
  if (rule == rules.end()) refuse(bad, name, "is not known here, or not for this descriptor");
  if (type != rule->type && !(type == CUDNN_TYPE_DOUBLE && rule->type == CUDNN_TYPE_FLOAT)) {
    refuse(CUDNN_STATUS_BAD_PARAM_ATTRIBUTE_TYPE, name, "has another type");
  }
  if (count < 1 || count > rule->max_count) refuse(bad, name, "has another number of elements");
  if (elements == nullptr) refuse(CUDNN_STATUS_BAD_PARAM_NULL_POINTER, name, "is null");

  const auto* first = static_cast<const std::byte*>(elements);
  Attribute value{type, {first, first + count * size_of(type)}};
  if (type == CUDNN_TYPE_BACKEND_DESCRIPTOR) {
    const Descriptor& given = from(*static_cast<const cudnnBackendDescriptor_t*>(elements));
    value.part = given.as(std::ranges::count(rule->parts, given.kind_) > 0 ? given.kind_ : rule->parts[0]);
  } else if (type == CUDNN_TYPE_HANDLE) {
    const cudnnContext* handle = *static_cast<const cudnnHandle_t*>(elements);
    if (handle == nullptr) refuse(CUDNN_STATUS_BAD_PARAM_NULL_POINTER, name, "is a null handle");
    value.part.device = handle->device;
  }
  attributes_[name] = std::move(value);
}

void Descriptor::fill(cudnnBackendDescriptor_t opaque, Kind kind, const Meaning& meaning) {
  Descriptor& result = from(opaque);
  require(result.kind_ == kind, CUDNN_STATUS_BAD_PARAM_DESCRIPTOR_TYPE, "a result needs another descriptor");
  result.meaning_ = meaning;
}

std::int64_t Descriptor::get(Name name, Type type, std::int64_t room, void* elements) const {
  if (!meaning_) refuse(CUDNN_STATUS_NOT_INITIALIZED, name, "is read before finalising");
  if (room < 0 || (room > 0 && elements == nullptr)) refuse(bad, name, "has nowhere to go");
  // Without room, the caller asks how many there are.
  const auto give = [&](Kind kind, Type expected, std::int64_t count, const auto& write) {
    if (kind != kind_) refuse(bad, name, "is not for this descriptor");
    if (type != expected) refuse(CUDNN_STATUS_BAD_PARAM_ATTRIBUTE_TYPE, name, "has another type");
    for (std::int64_t i = 0; i < std::min(room, count); ++i) write(i);
    return room == 0 ? count : std::min(room, count);
  };
  const auto values = [&]<class Value>(Kind kind, Type expected, const std::vector<Value>& list) {
    return give(kind, expected, std::ssize(list),
                [&](auto i) { static_cast<Value*>(elements)[i] = list[i]; });
  };
  const auto number = [&](Kind kind, std::int64_t value) {
    return values(kind, CUDNN_TYPE_INT64, std::vector{value});
  };
  const auto* results = static_cast<cudnnBackendDescriptor_t*>(elements);
  const Engine& engine = engines()[std::max<std::int64_t>(meaning_->engine, 0)];

  switch (name) {
    case CUDNN_ATTR_OPERATIONGRAPH_ENGINE_GLOBAL_COUNT:
      return number(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR, std::ssize(engines()));
    case CUDNN_ATTR_ENGINEHEUR_RESULTS:
      return give(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR, CUDNN_TYPE_BACKEND_DESCRIPTOR, std::ssize(engines()),
                  [&](std::int64_t i) {
                    Meaning offer = *meaning_;
                    offer.engine = i;
                    fill(results[i], CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, offer);
                  });
    case CUDNN_ATTR_ENGINECFG_ENGINE:
      return give(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1,
                  [&](std::int64_t) { fill(results[0], CUDNN_BACKEND_ENGINE_DESCRIPTOR, *meaning_); });
    case CUDNN_ATTR_ENGINECFG_WORKSPACE_SIZE:
      return number(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, engine.workspace_bytes);
    case CUDNN_ATTR_ENGINE_GLOBAL_INDEX:
      return number(CUDNN_BACKEND_ENGINE_DESCRIPTOR, meaning_->engine);
    case CUDNN_ATTR_ENGINE_NUMERICAL_NOTE:
      return values(CUDNN_BACKEND_ENGINE_DESCRIPTOR, CUDNN_TYPE_NUMERICAL_NOTE, engine.numerical_notes);
    case CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE:
      return values(CUDNN_BACKEND_ENGINE_DESCRIPTOR, CUDNN_TYPE_BEHAVIOR_NOTE, engine.behavior_notes);
    case CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE:
      return number(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR, engine.workspace_bytes);
    default:
      refuse(bad, name, "cannot be read here");
  }
}

}  // namespace gradwire::stand_in::dnn
