// What the op suite cannot show: several threads and GPUs, indices out of range, and a library that
// misbehaves.

#include <cublasLt.h>
#include <dlfcn.h>

#include <atomic>
#include <future>
#include <limits>

#include <gradwire/context.hpp>
#include <gradwire/layers.hpp>
#include <gradwire/models.hpp>
#include <gradwire/ops.hpp>

#include "base/gpu.hpp"
#include "base/random.hpp"
#include "kernels/cuda/divisor.hpp"
#include "kernels/cuda/recent.hpp"
#include "support/catch.hpp"
#include "support/errors.hpp"

namespace {

std::atomic<bool> skips_products = false;
std::atomic<bool> refuses_next_query = false;
std::atomic<int> heuristic_queries = 0;

}  // namespace

// The module finds these two before cuBLASLt's own.
#pragma GCC visibility push(default)
extern "C" {

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t handle, cublasLtMatmulDesc_t operation,
                                              cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                                              cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d,
                                              cublasLtMatmulPreference_t preference, int wanted,
                                              cublasLtMatmulHeuristicResult_t* results, int* found) {
  ++heuristic_queries;
  if (refuses_next_query.exchange(false)) return CUBLAS_STATUS_NOT_SUPPORTED;
  const auto next = reinterpret_cast<decltype(&cublasLtMatmulAlgoGetHeuristic)>(dlsym(RTLD_NEXT, __func__));
  return next(handle, operation, a, b, c, d, preference, wanted, results, found);
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t operation, const void* alpha,
                              const void* a, cublasLtMatrixLayout_t a_layout, const void* b,
                              cublasLtMatrixLayout_t b_layout, const void* beta, const void* c,
                              cublasLtMatrixLayout_t c_layout, void* d, cublasLtMatrixLayout_t d_layout,
                              const cublasLtMatmulAlgo_t* algorithm, void* workspace, std::size_t bytes,
                              cudaStream_t stream) {
  if (skips_products) return CUBLAS_STATUS_SUCCESS;
  const auto next = reinterpret_cast<decltype(&cublasLtMatmul)>(dlsym(RTLD_NEXT, __func__));
  return next(handle, operation, alpha, a, a_layout, b, b_layout, beta, c, c_layout, d, d_layout, algorithm,
              workspace, bytes, stream);
}
}
#pragma GCC visibility pop

namespace gradwire {
namespace {

using Floats = std::vector<float>;
constexpr Device gpu = Device::cuda(0);

TEST_CASE("a divisor agrees with division on both sides of 2^31") {
  std::vector<std::int64_t> numbers{3, 7, 641, 50'257};
  for (int bit = 1; bit < 48; ++bit) {
    const std::int64_t power = std::int64_t{1} << bit;
    numbers.insert(numbers.end(), {power - 1, power, power + 1,
                                   power + static_cast<std::int64_t>(random_word(0, bit) % power)});
  }
  int wrong = 0;
  for (const std::int64_t divisor : numbers) {
    for (const std::int64_t near : numbers) {
      for (const std::int64_t dividend :
           {near, near / divisor * divisor, near / divisor * divisor + divisor - 1}) {
        const auto [quotient, remainder] = kernels::cuda::Divisor(divisor).divide(dividend);
        if (quotient != dividend / divisor || remainder != dividend % divisor) ++wrong;
      }
    }
  }
  CHECK(wrong == 0);
}

TEST_CASE("a full cache forgets what was used longest ago") {
  kernels::cuda::Recent<char, int, 2> cache;
  std::string made;
  for (const char key : std::string("abacab")) {
    CHECK(cache.find_or(key, [&] { return made += key, key; }) == key);
  }
  CHECK(made == "abcb");
}

Floats cnn_gradients(Device device, Stream stream) {
  const DeviceScope scope(device, stream);
  const TrainingMode training;
  set_seed(1);
  const auto model = make_model("cnn", {.input = {1, 8, 8}, .classes = 3});
  const Tensor images = Tensor::normal({10, 1, 8, 8});
  for (int pass = 0; pass < 2; ++pass)
    cross_entropy((*model)(images), Tensor::zeros({10}, DType::int64)).backward();
  // The model's images are too small for cuDNN.
  const Tensor filters = Tensor::normal({2, 64, 3, 3}).set_requires_grad();
  sum(tanh(conv2d(Tensor::normal({1, 64, 25, 25}), filters) / 24)).backward();
  std::vector<Tensor> gradients{reshape(filters.grad(), {-1})};
  for (const auto& [name, parameter] : model->parameters())
    gradients.push_back(reshape(parameter.grad(), {-1}));
  return cat(gradients).to_vector();
}

TEST_CASE("threads that share a GPU get the same bits, on one stream or several") {
  const auto first = gpu_of(gpu).make_stream();
  const auto second = gpu_of(gpu).make_stream();
  std::vector<std::future<Floats>> results;
  for (const Stream stream : {*first, *first, *second})
    results.push_back(std::async(std::launch::async, cnn_gradients, gpu, stream));
  const Floats expected = cnn_gradients(gpu, {});
  for (std::future<Floats>& result : results) CHECK((result.get() == expected));
}

TEST_CASE("shapes that come again need no heuristic") {
  cnn_gradients(gpu, {});
  const int before = heuristic_queries;
  cnn_gradients(gpu, {});
  CHECK(before > 0);
  CHECK(heuristic_queries == before);
}

TEST_CASE("one thread computes on two GPUs, of which neither is current") {
  if (list_gpus().size() < 2) {
    WARN("skipped: this needs two GPUs");
    return;
  }
  std::vector<Tensor> totals;
  for (const int index : {0, 1, 0}) {
    const auto ones = [&](const Shape& shape) { return Tensor::full(shape, 1, Device::cuda(index)); };
    const Tensor sums = flatten(conv2d(ones({1, 64, 25, 25}), ones({1, 64, 3, 3})));
    totals.push_back(sum(matmul(sums, ones({529, 2}))));
  }
  for (const Tensor& total : totals) CHECK(total.item() == Approx(2 * 529 * 576));
}

TEST_CASE("kernels stay in bounds while an objection to their indices waits to be read", "[sanitize]") {
  const DeviceScope scope(gpu);
  using Limits = std::numeric_limits<std::int64_t>;
  for (const std::int64_t bad : {std::int64_t{-2}, std::int64_t{3}, Limits::min(), Limits::max()}) {
    const Tensor x = Tensor::full({2, 3}, 1).set_requires_grad();
    const Tensor index = Tensor::copy_of<std::int64_t>({1, bad}, {2});
    const Tensor picked = gather(x, 1, reshape(index, {2, 1}));
    const Tensor losses = cross_entropy(x, index, {Reduction::none});
    (sum(picked) + sum(losses)).backward();
    CHECK_THAT(error_of(synchronize), has_text("gather: index " + std::to_string(bad)));
    CHECK(picked.to_vector() == Floats{1, 0});
    CHECK(losses.to_vector()[0] == Approx(std::log(3)));
    CHECK(std::isnan(losses.to_vector()[1]));
    CHECK(std::isnan(x.grad().to_vector()[3]));
  }
}

TEST_CASE("a product that cuBLASLt cannot fuse gets its bias all the same") {
  const DeviceScope scope(gpu);
  const Tensor x = Tensor::full({1, 13}, 1);
  refuses_next_query = true;
  const Tensor y = linear(x, Tensor::full({2, 13}, 2), Tensor::copy_of<float>({1, -30}, {2}));
  CHECK_FALSE(refuses_next_query);
  CHECK(y.to_vector() == Floats{27, -4});
}

TEST_CASE("bfloat16 is used from compute capability 8.0 on, also where cuBLASLt refuses an odd shape") {
  const DeviceScope scope(gpu);
  const bool rounds = list_gpus()[0].capability >= 80;
  CHECK(has_bf16() == rounds);
  const float value = 1 + 0x1p-10F;
  const float taken = rounds ? 1 : value;
  set_precision(Precision::bf16);
  refuses_next_query = rounds;
  const Tensor product = matmul(Tensor::full({3, 2}, value), Tensor::full({2, 5}, 1));
  const Tensor sums = conv2d(Tensor::full({1, 8, 1, 1}, value), Tensor::full({8, 8, 1, 1}, 1));
  const Tensor mixed = causal_attention(Tensor::full({1, 1, 24}, value), 1);
  set_precision(Precision::fp32);
  CHECK_FALSE(refuses_next_query);
  CHECK(product.to_vector() == Floats(15, 2 * taken));
  CHECK(sums.to_vector()[0] == Approx(8 * taken));
  CHECK(mixed.to_vector() == Floats(8, taken));
}

TEST_CASE("a GPU that computes wrongly is refused for good, and the others are not") {
  if (list_gpus().size() < 3) {
    WARN("skipped: this needs a third GPU, which no other test has used");
    return;
  }
  const auto use = [] { Tensor::zeros({1}, DType::float32, Device::cuda(2)); };
  skips_products = true;
  const std::string refusal = error_of<Error>(use);
  skips_products = false;
  CHECK_THAT(refusal, has_text("cuda:2 (" + list_gpus()[2].name) &&
                          has_text("in linear: element 0 of result 0 is nan"));
  CHECK(error_of<Error>(use) == refusal);
  CHECK(Tensor::full({}, 2, gpu).item() == 2);
}

}  // namespace
}  // namespace gradwire
