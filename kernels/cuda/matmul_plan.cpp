#include "kernels/cuda/matmul_plan.hpp"

#include <algorithm>

#include "base/fail.hpp"
#include "kernels/cuda/backend.hpp"

namespace gradwire::kernels::cuda {
namespace {

using Stored = ProductProblem::Stored;

/// What NVIDIA recommends for Hopper. A product takes only what its algorithm needs.
constexpr std::uint64_t most_workspace_bytes = 32U << 20U;

/// The heuristic assumes this much unless it is told less.
constexpr std::uintptr_t full_alignment = 256;

/// The transpose of a matrix. The leading dimension is checked even if there is only one column.
template <class T>
Stored transpose_of(const MatrixOf<T>& matrix, Index rows, Index columns) {
  const Index alignment = alignment_of(matrix.data, full_alignment);
  if (matrix.column_stride == 1)
    return {columns, rows, std::max(matrix.row_stride, columns), false, alignment};
  return {rows, columns, std::max(matrix.column_stride, rows), true, alignment};
}

template <class T>
ProductProblem problem_of(const MatMulOf<T>& product, Arithmetic arithmetic) {
  return {.first = transpose_of(product.b, product.k, product.n),
          .second = transpose_of(product.a, product.m, product.k),
          .result = transpose_of(Matrix{product.c, product.n, 1}, product.m, product.n),
          .bias_alignment = product.bias != nullptr ? alignment_of(product.bias, full_alignment) : 0,
          .arithmetic = arithmetic};
}

cudaDataType type_of_factors(const ProductProblem& problem) {
  return problem.arithmetic == Arithmetic::bf16 ? CUDA_R_16BF : CUDA_R_32F;
}

ProductDescriptors::Layout describe(const Stored& matrix, cudaDataType type) {
  cublasLtMatrixLayout_t layout = nullptr;
  check(cublasLtMatrixLayoutCreate(&layout, type, static_cast<std::uint64_t>(matrix.rows),
                                   static_cast<std::uint64_t>(matrix.columns), matrix.leading),
        "describe a matrix");
  return ProductDescriptors::Layout(layout);
}

template <class T>
void set(cublasLtMatmulDesc_t operation, cublasLtMatmulDescAttributes_t name, T value) {
  check(cublasLtMatmulDescSetAttribute(operation, name, &value, sizeof value), "describe a product");
}

template <class T>
void set(cublasLtMatmulPreference_t preference, cublasLtMatmulPreferenceAttributes_t name, T value) {
  check(cublasLtMatmulPreferenceSetAttribute(preference, name, &value, sizeof value), "take a preference");
}

}  // namespace

void check(cublasStatus_t status, const char* action) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  fail<Error>("matmul: cuBLASLt cannot {}: {} ({})", action, cublasLtGetStatusString(status),
              cublasLtGetStatusName(status));
}

ProductProblem ProductProblem::of(const MatMul& product, bool tf32) {
  return problem_of(product, arithmetic_of_floats(tf32));
}

ProductProblem ProductProblem::of(const MatMulBf16& product, bool /*tf32*/) {
  return problem_of(product, Arithmetic::bf16);
}

ProductDescriptors::ProductDescriptors(const ProductProblem& problem)
    : first(describe(problem.first, type_of_factors(problem))),
      second(describe(problem.second, type_of_factors(problem))),
      result(describe(problem.result, CUDA_R_32F)) {
  cublasLtMatmulDesc_t made = nullptr;
  check(cublasLtMatmulDescCreate(
            &made, problem.arithmetic == Arithmetic::tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F,
            CUDA_R_32F),
        "describe a product");
  operation.reset(made);
  set<std::int32_t>(made, CUBLASLT_MATMUL_DESC_TRANSA,
                    problem.first.is_transposed ? CUBLAS_OP_T : CUBLAS_OP_N);
  set<std::int32_t>(made, CUBLASLT_MATMUL_DESC_TRANSB,
                    problem.second.is_transposed ? CUBLAS_OP_T : CUBLAS_OP_N);
  set<std::uint32_t>(made, CUBLASLT_MATMUL_DESC_EPILOGUE,
                     problem.bias_alignment != 0 ? CUBLASLT_EPILOGUE_BIAS : CUBLASLT_EPILOGUE_DEFAULT);

  cublasLtMatmulPreference_t wishes = nullptr;
  check(cublasLtMatmulPreferenceCreate(&wishes), "take a preference");
  preference.reset(wishes);
  set(wishes, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, most_workspace_bytes);
  set(wishes, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES,
      static_cast<std::uint32_t>(problem.first.alignment));
  set(wishes, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES,
      static_cast<std::uint32_t>(problem.second.alignment));
  set(wishes, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES,
      static_cast<std::uint32_t>(problem.result.alignment));
  set(wishes, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES,
      static_cast<std::uint32_t>(problem.result.alignment));
}

void ProductDescriptors::set_bias(const float* bias) const {
  if (bias != nullptr) set<const void*>(operation.get(), CUBLASLT_MATMUL_DESC_BIAS_POINTER, bias);
}

std::optional<ProductPlan> plan_product(cublasLtHandle_t handle, const ProductProblem& problem,
                                        const float* bias) {
  ProductDescriptors told(problem);
  told.set_bias(bias);
  cublasLtMatmulHeuristicResult_t choice{};
  int found = 0;
  const cublasStatus_t status = cublasLtMatmulAlgoGetHeuristic(
      handle, told.operation.get(), told.first.get(), told.second.get(), told.result.get(), told.result.get(),
      told.preference.get(), 1, &choice, &found);
  if (status == CUBLAS_STATUS_NOT_SUPPORTED) return std::nullopt;
  check(status, "choose an algorithm");
  if (found == 0 || choice.state != CUBLAS_STATUS_SUCCESS) return std::nullopt;
  return ProductPlan{std::move(told), choice};
}

}  // namespace gradwire::kernels::cuda
