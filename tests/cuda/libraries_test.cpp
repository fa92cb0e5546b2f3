// The stand-ins for cuBLASLt, cuDNN and NCCL, against values worked out by hand and against their rules.

#include <cublasLt.h>
#include <cudnn.h>

#include <array>
#include <cmath>
#include <cstdlib>
#include <memory>
#include <thread>
#include <utility>
#include <vector>

#include "cuda/stand_in/nccl_control.hpp"
#include "support/catch.hpp"

using namespace gradwire::stand_in;

namespace {

using Floats = std::vector<float>;
using Numbers = std::vector<std::int64_t>;

/// On the current GPU.
struct Buffer {
  explicit Buffer(const Floats& values) : count(values.size()) {
    cudaGetDevice(&device);
    REQUIRE(cudaMalloc(reinterpret_cast<void**>(&data), count * sizeof(float)) == cudaSuccess);
    cudaMemcpy(data, values.data(), count * sizeof(float), cudaMemcpyHostToDevice);
  }
  Buffer(const Buffer&) = delete;
  ~Buffer() {
    cudaSetDevice(device);
    cudaStreamSynchronize(nullptr);
    cudaFree(data);
  }

  [[nodiscard]] Floats read() const {
    Floats values(count);
    cudaMemcpy(values.data(), data, count * sizeof(float), cudaMemcpyDeviceToHost);
    return values;
  }

  int device = 0;
  std::size_t count;
  float* data = nullptr;
};

constexpr float beyond_tf32 = 1 + 0x1p-12F;

TEST_CASE("cuBLASLt multiplies by columns, and holds the caller to its rules") {
  cudaSetDevice(0);
  cublasLtHandle_t handle = nullptr;
  REQUIRE(cublasLtCreate(&handle) == CUBLAS_STATUS_SUCCESS);
  const std::unique_ptr<cublasLtContext, decltype(&cublasLtDestroy)> owner(handle, cublasLtDestroy);
  const Buffer a({1, 2, NAN, 3, 4, NAN});  // rows (1 3) and (2 4), with a gap after each column
  const Buffer b({beyond_tf32, 10, 0});
  const Buffer bias({100, -100});
  const Buffer d({NAN, NAN});
  cublasLtMatrixLayoutOpaque_t square;
  cublasLtMatrixLayoutOpaque_t column;
  cublasLtMatmulDescOpaque_t operation;
  cublasLtMatrixLayoutInit(&square, CUDA_R_32F, 2, 2, 3);
  cublasLtMatrixLayoutInit(&column, CUDA_R_32F, 2, 1, 2);
  cublasLtMatmulDescInit(&operation, CUBLAS_COMPUTE_32F_FAST_TF32, CUDA_R_32F);
  const auto set = [&](cublasLtMatmulDescAttributes_t name, auto value) {
    return cublasLtMatmulDescSetAttribute(&operation, name, &value, sizeof value);
  };
  const auto multiply = [&](const float* right, float beta = 0,
                            const cublasLtMatmulAlgo_t* chosen = nullptr) {
    const float alpha = 1;
    return cublasLtMatmul(handle, &operation, &alpha, a.data, &square, right, &column, &beta, d.data, &column,
                          d.data, &column, chosen, nullptr, 0, nullptr);
  };

  multiply(b.data);
  CHECK(d.read() == Floats{31, 42});
  set(CUBLASLT_MATMUL_DESC_TRANSA, CUBLAS_OP_T);
  set(CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_RELU_BIAS);
  CHECK(multiply(b.data) == CUBLAS_STATUS_INVALID_VALUE);
  set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, bias.data);
  set(CUBLASLT_MATMUL_DESC_COMPUTE_TYPE, CUBLAS_COMPUTE_32F);
  multiply(b.data, 1);
  CHECK(d.read() == Floats{beyond_tf32 + 20 + 31 + 100, 0});

  CHECK(multiply(b.data + 1) == CUBLAS_STATUS_NOT_SUPPORTED);
  cublasLtMatmulPreferenceOpaque_t preference;
  cublasLtMatmulPreferenceInit(&preference);
  const std::uint32_t alignment = 4;
  cublasLtMatmulPreferenceSetAttribute(&preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, &alignment,
                                       4);
  cublasLtMatmulHeuristicResult_t result;
  int found = 0;
  cublasLtMatmulAlgoGetHeuristic(handle, &operation, &square, &column, &column, &column, &preference, 1,
                                 &result, &found);
  REQUIRE(found == 1);
  CHECK(multiply(b.data + 1, 0, &result.algo) == CUBLAS_STATUS_SUCCESS);
  CHECK(d.read() == Floats{110, 0});
  set(CUBLASLT_MATMUL_DESC_TRANSA, CUBLAS_OP_N);
  CHECK(multiply(b.data, 0, &result.algo) == CUBLAS_STATUS_NOT_SUPPORTED);

  CHECK(set(CUBLASLT_MATMUL_DESC_TRANSB, std::int64_t{0}) == CUBLAS_STATUS_INVALID_VALUE);
  CHECK(set(CUBLASLT_MATMUL_DESC_FILL_MODE, 0) == CUBLAS_STATUS_INVALID_VALUE);
  cublasLtMatrixLayoutInit(&square, CUDA_R_32F, 2, 2, 1);
  CHECK(multiply(b.data) == CUBLAS_STATUS_INVALID_VALUE);
}

struct Descriptor {
  explicit Descriptor(cudnnBackendDescriptorType_t kind) {
    cudnnBackendDescriptor_t made = nullptr;
    cudnnBackendCreateDescriptor(kind, &made);
    raw.reset(made, cudnnBackendDestroyDescriptor);
  }

  template <class Value>
  Descriptor& set(int name, cudnnBackendAttributeType_t type, const std::vector<Value>& values) {
    REQUIRE(cudnnBackendSetAttribute(raw.get(), static_cast<cudnnBackendAttributeName_t>(name), type,
                                     std::ssize(values), values.data()) == CUDNN_STATUS_SUCCESS);
    return *this;
  }
  Descriptor& set(int name, const Numbers& values) { return set(name, CUDNN_TYPE_INT64, values); }
  Descriptor& set(int name, const Descriptor& part) {
    return set(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, std::vector{part.raw.get()});
  }

  /// Throws the status.
  Descriptor finalize() {
    if (const cudnnStatus_t status = cudnnBackendFinalize(raw.get())) throw cudnnStatus_t{status};
    return *this;
  }

  std::shared_ptr<void> raw;
};

/// One image of one channel and one row, with a gap after each element.
Descriptor row(std::int64_t id, std::int64_t width) {
  return Descriptor(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
      .set(CUDNN_ATTR_TENSOR_UNIQUE_ID, {id})
      .set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, std::vector{CUDNN_DATA_FLOAT})
      .set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, {16})
      .set(CUDNN_ATTR_TENSOR_DIMENSIONS, {1, 1, 1, width})
      .set(CUDNN_ATTR_TENSOR_STRIDES, {8, 8, 8, 2})
      .finalize();
}

struct Pass {
  cudnnBackendDescriptorType_t kind;
  /// The attributes of an operation are numbered from its alpha on: beta, the convolution, w, x and y.
  int alpha;
  /// 0 for x, 1 for w and 2 for y, which are also their ids.
  int result;
};
constexpr Pass forward{CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
                       CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA, 2};
constexpr Pass backward_data{CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
                             CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA, 0};
constexpr Pass backward_filter{CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
                               CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA, 1};

struct Variation {
  std::int64_t engine = 5;
  cudnnConvolutionMode_t mode = CUDNN_CROSS_CORRELATION;
  float beta = 0;
  float first = 1;
  std::int64_t output_width = 3;
};

/// Of x = (first 2 3) after one zero of padding, w = (1 10) and y = (4 5 6).
Floats convolve(const Pass& pass, const Variation& variation = {}) {
  cudnnHandle_t handle = nullptr;
  cudnnCreate(&handle);
  const std::unique_ptr<cudnnContext, decltype(&cudnnDestroy)> owner(handle, cudnnDestroy);
  Descriptor operation(pass.kind);
  operation.set(pass.alpha, CUDNN_TYPE_FLOAT, Floats{1})
      .set(pass.alpha + 1, CUDNN_TYPE_FLOAT, Floats{variation.beta})
      .set(
          pass.alpha + 2,
          Descriptor(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR)
              .set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, std::vector{CUDNN_DATA_FLOAT})
              .set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, std::vector{variation.mode})
              .set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, {2})
              .set(CUDNN_ATTR_CONVOLUTION_DILATIONS, {1, 1})
              .set(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, {1, 1})
              .set(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, {0, 1})
              .set(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, {0, 0})
              .finalize());
  operation.set(pass.alpha + 3, row(1, 2))
      .set(pass.alpha + 4, row(0, 3))
      .set(pass.alpha + 5, row(2, variation.output_width));
  const auto graph = Descriptor(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR)
                         .set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, std::vector{handle})
                         .set(CUDNN_ATTR_OPERATIONGRAPH_OPS, operation.finalize())
                         .finalize();
  const auto engine = Descriptor(CUDNN_BACKEND_ENGINE_DESCRIPTOR)
                          .set(CUDNN_ATTR_ENGINE_OPERATION_GRAPH, graph)
                          .set(CUDNN_ATTR_ENGINE_GLOBAL_INDEX, {variation.engine})
                          .finalize();
  const auto config =
      Descriptor(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR).set(CUDNN_ATTR_ENGINECFG_ENGINE, engine).finalize();
  const auto plan = Descriptor(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR)
                        .set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, std::vector{handle})
                        .set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, config)
                        .finalize();

  const std::array buffers{Buffer({variation.first, 0, 2, 0, 3}), Buffer({1, 0, 10}),
                           Buffer({4, 0, 5, 0, 6})};
  const auto pack = Descriptor(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR)
                        .set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, {2, 0, 1})
                        .set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR,
                             std::vector{buffers[2].data, buffers[0].data, buffers[1].data})
                        .finalize();
  if (const cudnnStatus_t status = cudnnBackendExecute(handle, plan.raw.get(), pack.raw.get()))
    throw cudnnStatus_t{status};
  return buffers[pass.result].read();
}

TEST_CASE("cuDNN evaluates its descriptors, and only some of its engines are good") {
  cudaSetDevice(0);
  CHECK(convolve(forward) == Floats{10, 0, 21, 0, 32});
  CHECK(convolve(forward, {.mode = CUDNN_CONVOLUTION, .beta = 1}) == Floats{5, 0, 17, 0, 29});
  CHECK(convolve(backward_data) == Floats{45, 0, 56, 0, 60});
  CHECK(convolve(backward_filter) == Floats{17, 0, 32});

  CHECK(convolve(forward, {.first = beyond_tf32})[0] == 10 * beyond_tf32);
  CHECK(convolve(forward, {.engine = 2, .first = beyond_tf32})[0] == 10);
  CHECK(convolve(forward, {.engine = 1}) != convolve(forward, {.engine = 1}));
  CHECK_THROWS_AS(convolve(forward, {.engine = 3}), cudnnStatus_t);  // it has no plan
  CHECK_THROWS_AS(convolve(forward, {.engine = 4}), cudnnStatus_t);  // it needs a workspace
  CHECK_THROWS_AS(convolve(forward, {.output_width = 2}), cudnnStatus_t);
}

ncclResult_t settle(ncclComm_t communicator) {
  ncclResult_t state = ncclInProgress;
  for (; state == ncclInProgress; std::this_thread::yield()) ncclCommGetAsyncError(communicator, &state);
  return state;
}

/// Two non-blocking ranks, which one thread can drive.
struct Pair : std::array<ncclComm_t, 2> {
  explicit Pair(int second_gpu = 1, const char* network = nullptr) {
    ncclUniqueId id;
    ncclGetUniqueId(&id);
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    config.netName = network;
    for (const int rank : {1, 0}) {
      cudaSetDevice(rank * second_gpu);
      ncclCommInitRankConfig(&at(rank), 2, id, rank, &config);
    }
  }
  Pair(const Pair&) = delete;
  ~Pair() {
    for (ncclComm_t communicator : *this) ncclCommAbort(communicator);
  }

  [[nodiscard]] bool settles() const { return settle(at(0)) == ncclSuccess && settle(at(1)) == ncclSuccess; }
};

TEST_CASE("NCCL's ranks meet on their streams") {
  reset_nccl();
  Pair ranks;
  REQUIRE(ranks.settles());
  cudaSetDevice(1);
  const Buffer second({10, 20, 30, 40});
  cudaSetDevice(0);
  const Buffer first({1, 2, NAN, 50});
  const auto on_both = [&](const auto& call) {
    call(ranks[0], first.data, 0);
    call(ranks[1], second.data, 1);
    REQUIRE(ranks.settles());
  };

  SECTION("and agree") {
    on_both(
        [](auto rank, float* data, int) { ncclAllReduce(data, data, 4, ncclFloat, ncclMin, rank, nullptr); });
    CHECK(first.read() == Floats{1, 2, 30, 40});
    on_both([](auto rank, float* data, int index) {
      ncclReduceScatter(data, data + 2 * index, 2, ncclFloat, ncclSum, rank, nullptr);
    });
    on_both([](auto rank, float* data, int index) {
      ncclAllGather(data + 2 * index, data, 2, ncclFloat, rank, nullptr);
    });
    on_both(
        [](auto rank, float* data, int) { ncclBroadcast(data + 3, data, 1, ncclFloat, 1, rank, nullptr); });
    CHECK(first.read() == Floats{80, 4, 60, 80});
    cudaSetDevice(1);
    CHECK(second.read() == Floats{80, 4, 60, 80});
    CHECK(nccl_record().completed == 8);
  }
  SECTION("and reduce to a root") {
    on_both(
        [](auto rank, float* data, int) { ncclReduce(data, data, 2, ncclFloat, ncclAvg, 1, rank, nullptr); });
    CHECK(first.read()[1] == 2);
    cudaSetDevice(1);
    CHECK(second.read() == Floats{5.5, 11, 30, 40});
  }
  SECTION("and exchange within a group") {
    on_both([](auto rank, float* data, int index) {
      ncclGroupStart();
      ncclSend(data, 2, ncclFloat, 1 - index, rank, nullptr);
      ncclRecv(data + 2, 2, ncclFloat, 1 - index, rank, nullptr);
      ncclGroupEnd();
    });
    CHECK(first.read() == Floats{1, 2, 10, 20});
  }
  SECTION("but not outside one") {
    ncclSend(first.data, 2, ncclFloat, 1, ranks[0], nullptr);
    ncclSend(second.data, 2, ncclFloat, 0, ranks[1], nullptr);
    for (int poll = 0; poll < 1000; ++poll, std::this_thread::yield()) {
      ncclResult_t state = ncclSuccess;
      ncclCommGetAsyncError(ranks[poll % 2], &state);
      REQUIRE(state == ncclInProgress);
    }
  }
  SECTION("and a send to oneself needs its receive in the same group") {
    ncclSend(first.data, 2, ncclFloat, 0, ranks[0], nullptr);
    CHECK(settle(ranks[0]) == ncclInvalidUsage);
  }
  SECTION("or hang until they are aborted") {
    on_both([](auto rank, float* data, int index) {
      ncclAllReduce(data, data, 1 + index, ncclFloat, ncclSum, rank, nullptr);
    });
    for (int poll = 0; poll < 100; ++poll) REQUIRE(cudaStreamQuery(nullptr) == cudaErrorNotReady);
    break_nccl(0, ncclRemoteError);
    CHECK(settle(ranks[0]) == ncclRemoteError);
    CHECK(ncclCommDestroy(ranks[0]) == ncclRemoteError);
    for (ncclComm_t& rank : ranks) ncclCommAbort(std::exchange(rank, nullptr));
    CHECK(std::isnan(first.read()[0]));
    CHECK(nccl_record().completed == 0);
    CHECK(nccl_record().live_communicators == 0);
  }
  SECTION("and take no call while one is in progress") {
    CHECK(ncclAllGather(first.data, first.data, 1, ncclFloat, ranks[0], nullptr) == ncclInProgress);
    CHECK(ncclAllGather(first.data, first.data, 1, ncclFloat, ranks[0], nullptr) == ncclInvalidArgument);
    CHECK(nccl_record().queued == 0);
  }
}

TEST_CASE("NCCL's init fails for a shared GPU, and for a plugin that it would not find") {
  reset_nccl();
  CHECK(settle(Pair(0)[0]) == ncclInvalidUsage);
  CHECK_THAT(ncclGetLastError(nullptr), has_text("Duplicate GPU"));
  CHECK_FALSE(Pair(1, "gradwire").settles());

  REQUIRE(std::getenv("PLUGIN") != nullptr);
  setenv("NCCL_NET_PLUGIN", std::getenv("PLUGIN"), 1);
  CHECK_FALSE(Pair(1, "gradwire").settles());  // the variable is read only once
  reset_nccl();
  CHECK(Pair(1, "gradwire").settles());
  CHECK(nccl_record().inits.at(0).net_name == "gradwire");
  unsetenv("NCCL_NET_PLUGIN");

  spoil_nccl_init(0, ncclSystemError);
  CHECK(settle(Pair()[0]) == ncclSystemError);
  reset_nccl();
}

}  // namespace
