#pragma once

// From a product to cuBLASLt's descriptors and algorithm for it.

#include <cublasLt.h>

#include <compare>
#include <optional>

#include "base/owned.hpp"
#include "kernels/cuda/arithmetic.hpp"
#include "kernels/kernels.hpp"

namespace gradwire::kernels::cuda {

/// Throws an Error that says "cuBLASLt cannot `action`" and why.
void check(cublasStatus_t status, const char* action);

/// cuBLASLt's matrices are column-major, which ours are once transposed. So it computes c' = b' a', with our
/// b as its first factor, and its bias runs along our rows as it should.
struct ProductProblem {
  /// A column-major matrix as it lies in memory.
  struct Stored {
    // NOLINTNEXTLINE(modernize-use-nullptr): it takes the comparisons with 0 for pointers
    auto operator<=>(const Stored&) const = default;

    Index rows;
    Index columns;
    Index leading;
    bool is_transposed;
    Index alignment;
  };

  static ProductProblem of(const MatMul& product, bool tf32);
  static ProductProblem of(const MatMulBf16& product, bool tf32);

  // NOLINTNEXTLINE(modernize-use-nullptr): it takes the comparisons with 0 for pointers
  auto operator<=>(const ProductProblem&) const = default;

  Stored first;
  Stored second;
  Stored result;
  /// Zero without a bias.
  Index bias_alignment;
  /// The result and the bias are float32 in each case.
  Arithmetic arithmetic;
};

/// What cuBLASLt is told about a product.
struct ProductDescriptors {
  using Layout = Owned<cublasLtMatrixLayoutOpaque_t, cublasLtMatrixLayoutDestroy>;

  explicit ProductDescriptors(const ProductProblem& problem);

  void set_bias(const float* bias) const;

  Owned<cublasLtMatmulDescOpaque_t, cublasLtMatmulDescDestroy> operation;
  Layout first;
  Layout second;
  Layout result;
  Owned<cublasLtMatmulPreferenceOpaque_t, cublasLtMatmulPreferenceDestroy> preference;
};

struct ProductPlan {
  ProductDescriptors descriptors;
  cublasLtMatmulHeuristicResult_t choice;
};

/// Nothing if cuBLASLt has no algorithm. It looks only at how `bias` is aligned.
std::optional<ProductPlan> plan_product(cublasLtHandle_t handle, const ProductProblem& problem,
                                        const float* bias);

}  // namespace gradwire::kernels::cuda
