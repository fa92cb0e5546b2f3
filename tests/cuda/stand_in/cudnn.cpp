// The C functions of the stand-in for cuDNN's graph API.

#include <cstdio>

#include "cuda/stand_in/cudnn_descriptor.hpp"

using namespace gradwire::stand_in;
using namespace gradwire::stand_in::dnn;

namespace {

thread_local char last_error[256];

template <class Body>
cudnnStatus_t answer(const Body& body) {
  try {
    body();
    return CUDNN_STATUS_SUCCESS;
  } catch (const Refusal<cudnnStatus_t>& refusal) {
    std::snprintf(last_error, sizeof last_error, "%s", refusal.why.c_str());
    return refusal.status;
  }
}

void require_pointer(const void* pointer) {
  require(pointer != nullptr, CUDNN_STATUS_BAD_PARAM_NULL_POINTER, "an argument is null");
}

void* find_in(const Descriptor& pack, const Tensor& tensor) {
  const auto ids = pack.all<std::int64_t>(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS);
  const auto found = std::ranges::find(ids, tensor.id);
  require(found != ids.end(), bad, "the pack lacks a tensor of the plan");
  void* data = pack.all<void*>(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS)[found - ids.begin()];
  require_pointer(data);
  require(is_aligned(data, tensor.alignment), CUDNN_STATUS_BAD_PARAM_MISALIGNED_POINTER,
          "a tensor is less aligned than its descriptor said");
  return data;
}

struct Execution {
  Convolution convolution;
  const Engine* engine;
  int device;
  std::array<void*, 3> data{};
  void* workspace = nullptr;

  void check_memory() const {
    const Region scratch{workspace, static_cast<std::size_t>(engine->workspace_bytes)};
    const Region result{data[convolution.result], convolution.tensors[convolution.result].bytes()};
    scratch.must_be_on(device, "cudnnBackendExecute: the workspace");
    for (const auto role : {Convolution::x, Convolution::w, Convolution::y}) {
      const Region tensor{data[role], convolution.tensors[role].bytes()};
      tensor.must_be_on(device, "cudnnBackendExecute: a tensor");
      if (tensor.overlaps(scratch) || (role != convolution.result && tensor.overlaps(result))) {
        misuse("cudnnBackendExecute: a tensor overlaps the result or the workspace");
      }
    }
  }

  bool operator()() const {
    scribble(workspace, engine->workspace_bytes);
    convolution.run(data, engine->rounding);
    return true;
  }
};

}  // namespace

size_t cudnnGetVersion() { return CUDNN_VERSION; }

const char* cudnnGetErrorString(cudnnStatus_t status) {
  switch (CUDNN_STATUS_CATEGORY(status)) {
    case CUDNN_STATUS_SUCCESS:
      return "CUDNN_STATUS_SUCCESS";
    case CUDNN_STATUS_BAD_PARAM:
      return "CUDNN_STATUS_BAD_PARAM";
    case CUDNN_STATUS_NOT_SUPPORTED:
      return "CUDNN_STATUS_NOT_SUPPORTED";
    case CUDNN_STATUS_EXECUTION_FAILED:
      return "CUDNN_STATUS_EXECUTION_FAILED";
    default:
      return status == CUDNN_STATUS_NOT_INITIALIZED ? "CUDNN_STATUS_NOT_INITIALIZED" : "CUDNN_UNKNOWN_STATUS";
  }
}

void cudnnGetLastErrorString(char* message, size_t room) {
  std::snprintf(message, room, "%s", last_error);
  last_error[0] = '\0';
}

cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) {
  return answer([&] {
    require_pointer(handle);
    require(current_device() >= 0, CUDNN_STATUS_NOT_INITIALIZED, "no GPU is current");
    *handle = new cudnnContext{current_device()};
  });
}

cudnnStatus_t cudnnDestroy(cudnnHandle_t handle) {
  delete handle;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
  return answer([&] {
    require_pointer(handle);
    handle->stream = stream;
  });
}

cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t kind,
                                           cudnnBackendDescriptor_t* made) {
  return answer([&] {
    require_pointer(made);
    *made = new Descriptor(kind);
  });
}

cudnnStatus_t cudnnBackendDestroyDescriptor(cudnnBackendDescriptor_t descriptor) {
  return answer([&] { delete &Descriptor::from(descriptor); });
}

cudnnStatus_t cudnnBackendSetAttribute(cudnnBackendDescriptor_t descriptor, cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t type, int64_t count,
                                       const void* elements) {
  return answer([&] { Descriptor::from(descriptor).set(name, type, count, elements); });
}

cudnnStatus_t cudnnBackendFinalize(cudnnBackendDescriptor_t descriptor) {
  return answer([&] { Descriptor::from(descriptor).finalize(); });
}

cudnnStatus_t cudnnBackendGetAttribute(cudnnBackendDescriptor_t descriptor, cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t type, int64_t room, int64_t* count,
                                       void* elements) {
  return answer([&] {
    const std::int64_t given = Descriptor::from(descriptor).get(name, type, room, elements);
    if (count != nullptr) *count = given;
  });
}

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t handle, cudnnBackendDescriptor_t execution_plan,
                                  cudnnBackendDescriptor_t variant_pack) {
  return answer([&] {
    require_pointer(handle);
    const Meaning& plan = Descriptor::from(execution_plan).as(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
    const Descriptor& pack = Descriptor::from(variant_pack);
    (void)pack.as(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
    if (handle->device != current_device() || handle->device != plan.device) {
      misuse("cudnnBackendExecute: the handle, the plan and the thread are not on one GPU");
    }

    Execution execution{plan.convolution, &engines()[plan.engine], plan.device};
    for (std::size_t role = 0; role < execution.data.size(); ++role) {
      execution.data[role] = find_in(pack, plan.convolution.tensors[role]);
    }
    if (execution.engine->workspace_bytes > 0) {
      execution.workspace = pack.one<void*>(CUDNN_ATTR_VARIANT_PACK_WORKSPACE);
      require_pointer(execution.workspace);
      require(is_aligned(execution.workspace, 16), CUDNN_STATUS_BAD_PARAM_MISALIGNED_POINTER,
              "the workspace is not aligned to 16 bytes");
    }
    execution.check_memory();
    require(enqueue(handle->stream, "cudnnBackendExecute", execution) == cudaSuccess,
            CUDNN_STATUS_EXECUTION_FAILED_CUDART, "the launch failed");
  });
}
