// The shipped planning code against NVIDIA's own libraries, which plan for an H100 without having one.

#include <fstream>
#include <iterator>

#include "base/random.hpp"
#include "kernels/cuda/conv_plan.hpp"
#include "kernels/cuda/matmul_plan.hpp"
#include "support/catch.hpp"
#include "support/errors.hpp"

namespace gradwire::kernels::cuda {
namespace {

#if CUDNN_VERSION >= 90800

ConvPlan plan_for_h100(const ConvProblem& problem) {
  static const cudnn::Descriptor h100 = [] {
    std::ifstream file(H100_PROPERTIES);
    cudnn::Descriptor properties(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR);
    properties.set_all(CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION,
                       std::string(std::istreambuf_iterator<char>(file), {}));
    properties.finalize();
    return properties;
  }();
  return plan_convolution(problem, [](cudnn::Descriptor& descriptor, cudnnBackendDescriptorType_t type) {
    if (type == CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR) descriptor.set(CUDNN_ATTR_ENGINEHEUR_DEVICEPROP, h100);
    if (type == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR)
      descriptor.set(CUDNN_ATTR_EXECUTION_PLAN_DEVICEPROP, h100);
  });
}

void check_plans(const ConvShape& shape, std::array<Index, 3> alignments = {32, 32, 32}) {
  for (const ConvPass pass : {ConvPass::forward, ConvPass::input_gradient, ConvPass::filter_gradient}) {
    for (const bool tf32 : {false, true}) {
      CAPTURE(tf32, alignments);
      CHECK_NOTHROW(plan_for_h100(ConvProblem::of(pass, shape, alignments, tf32)));
    }
  }
}

ConvShape square(Index batch, Index inputs, Index outputs, Slide slide) {
  return {batch, inputs, outputs, slide, slide};
}

TEST_CASE("cuDNN plans the convolutions of the cnn model and of the check on first use") {
  for (const Index batch : {1, 64, 1000}) {
    check_plans(square(batch, 1, 32, {28, 3, 1, 1}));
    check_plans(square(batch, 32, 64, {14, 3, 1, 1}));
  }
  check_plans({2, 16, 16, {4, 3, 1, 1}, {6, 3, 1, 1}});
}

TEST_CASE("cuDNN plans ResNet's convolutions") {
  check_plans(square(256, 3, 64, {224, 7, 2, 3}));
  for (Index channels = 64, side = 56; channels <= 512; channels *= 2, side /= 2) {
    check_plans(square(256, channels, channels, {side, 3, 1, 1}));
    check_plans(square(256, channels, channels, {2 * side, 3, 2, 1}));
    check_plans(square(256, channels, 4 * channels, {side, 1, 1, 0}));
    check_plans(square(256, 2 * channels, 4 * channels, {2 * side, 1, 2, 0}));
  }
}

TEST_CASE("cuDNN plans odd shapes, and arrays that are barely aligned") {
  std::uint64_t rolls = 0;
  const auto from = [&](Index low, Index high) {
    return low + static_cast<Index>(random_word(2, rolls++) % (high - low + 1));
  };
  const auto slide = [&] { return Slide{from(4, 9), from(1, 4), from(1, 3), from(0, 2)}; };
  constexpr std::array<Index, 6> channels{1, 3, 5, 16, 17, 64};
  for (int i = 0; i < 60; ++i) {
    check_plans({from(1, 3), channels.at(from(0, 5)), channels.at(from(0, 5)), slide(), slide()},
                {4 << from(0, 3), 4 << from(0, 3), 4 << from(0, 3)});
  }
  check_plans(square(3, 1, 16, {1, 3, 1, 1}));
  check_plans(square(2, 16, 32, {4, 3, 1, 3}));
  check_plans(square(1, 1, 1, {1, 1, 1, 0}));
  check_plans(square(64, 32, 64, {14, 3, 1, 1}), {4, 4, 4});
}

TEST_CASE("cuDNN refuses a wrong shape") {
  for (const ConvPass pass : {ConvPass::forward, ConvPass::input_gradient, ConvPass::filter_gradient}) {
    ConvProblem problem = ConvProblem::of(pass, square(64, 32, 64, {14, 3, 1, 1}), {32, 32, 32}, false);
    problem.extents[2][2] += 1;
    CHECK_THAT(error_of<Error>([&] { plan_for_h100(problem); }),
               has_text("conv2d") && has_text("[64, 32, 14, 14]") && has_text("CUDNN_STATUS_BAD_PARAM"));
  }
}

#else

TEST_CASE("cuDNN plans convolutions") { WARN("skipped: cuDNN plans without a GPU from version 9.8 on"); }

#endif

TEST_CASE("cuDNN takes a plan's addresses, with and without a workspace") {
  const std::array<float, 4> memory{};
  CHECK_NOTHROW(pack_addresses({&memory[0], &memory[1], &memory[2]}, &memory[3]));
  CHECK_NOTHROW(pack_addresses({&memory[0], &memory[1], &memory[2]}, nullptr));
}

template <class T>
T attribute_of(const ProductDescriptors& told, cublasLtMatmulDescAttributes_t name) {
  T value{};
  std::size_t size = 0;
  check(cublasLtMatmulDescGetAttribute(told.operation.get(), name, &value, sizeof value, &size), "answer");
  return value;
}

// Its heuristic needs a GPU. Its descriptors do not, and they check each attribute's size.
TEST_CASE("cuBLASLt takes the descriptors of a linear layer") {
  alignas(256) const std::array<float, 2> memory{};
  const float* const bias = &memory[1];
  const MatMul product{64, 10, 128, {memory.data(), 128, 1}, {memory.data(), 1, 128}, nullptr, false, bias};
  const ProductDescriptors told(ProductProblem::of(product, GENERATE(false, true)));
  told.set_bias(bias);
  CHECK(attribute_of<std::int32_t>(told, CUBLASLT_MATMUL_DESC_TRANSA) == CUBLAS_OP_T);
  CHECK(attribute_of<std::int32_t>(told, CUBLASLT_MATMUL_DESC_TRANSB) == CUBLAS_OP_N);
  CHECK(attribute_of<std::uint32_t>(told, CUBLASLT_MATMUL_DESC_EPILOGUE) == CUBLASLT_EPILOGUE_BIAS);
  CHECK(attribute_of<const float*>(told, CUBLASLT_MATMUL_DESC_BIAS_POINTER) == bias);
}

}  // namespace
}  // namespace gradwire::kernels::cuda
