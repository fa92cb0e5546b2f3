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
    for (const Arithmetic arithmetic : {Arithmetic::fp32, Arithmetic::tf32, Arithmetic::bf16}) {
      CAPTURE(arithmetic, alignments);
      CHECK_NOTHROW(plan_for_h100(ConvProblem::of(pass, shape, alignments, arithmetic)));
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

TEST_CASE("cuDNN plans every convolution of the ResNets") {
  // ImageNet's size, the yardstick's, and a single small picture.
  const auto [batch, picture] = GENERATE(table<Index, Index>({{256, 224}, {32, 64}, {1, 32}}));
  const auto check = [batch = batch](Index inputs, Index outputs, Index side, Index window, Index stride) {
    check_plans(square(batch, inputs, outputs, {side, window, stride, window / 2}));
  };
  check(3, 64, picture, 7, 2);
  check(64, 64, picture / 4, 1, 1);
  for (Index width = 64, side = picture / 4; width <= 512; width *= 2, side /= 2) {
    check(width, width, side, 3, 1);
    check(width, 4 * width, side, 1, 1);
    check(4 * width, width, side, 1, 1);
    if (width == 64) continue;
    // A stage's first block: the basic one with its shortcut, and then the bottleneck with its own.
    check(width / 2, width, 2 * side, 3, 2);
    check(width / 2, width, 2 * side, 1, 2);
    check(2 * width, width, 2 * side, 1, 1);
    check(width, width, 2 * side, 3, 2);
    check(2 * width, 4 * width, 2 * side, 1, 2);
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
    ConvProblem problem =
        ConvProblem::of(pass, square(64, 32, 64, {14, 3, 1, 1}), {32, 32, 32}, Arithmetic::fp32);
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

TEST_CASE("cuBLASLt is told of bfloat16 factors with float32 sums, even where TF32 is allowed") {
  const MatMulBf16 product{64, 10, 128, {nullptr, 128, 1}, {nullptr, 1, 128}, nullptr};
  const ProductDescriptors told(ProductProblem::of(product, true));
  const auto type_of = [](const ProductDescriptors::Layout& layout) {
    std::uint32_t type = 0;
    std::size_t size = 0;
    check(cublasLtMatrixLayoutGetAttribute(layout.get(), CUBLASLT_MATRIX_LAYOUT_TYPE, &type, sizeof type,
                                           &size),
          "answer");
    return type;
  };
  CHECK(type_of(told.first) == CUDA_R_16BF);
  CHECK(type_of(told.second) == CUDA_R_16BF);
  CHECK(type_of(told.result) == CUDA_R_32F);
  CHECK(attribute_of<std::int32_t>(told, CUBLASLT_MATMUL_DESC_COMPUTE_TYPE) == CUBLAS_COMPUTE_32F);
}

}  // namespace
}  // namespace gradwire::kernels::cuda
