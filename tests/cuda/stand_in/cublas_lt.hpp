#pragma once

// What lies in cuBLASLt's opaque structs. Only column-major order is known here, and only float32 results.

#include <cublasLt.h>

#include <array>
#include <cstdio>

#include "cuda/stand_in/library.hpp"

struct cublasLtContext {  // NOLINT(readability-identifier-naming)
  int device;
};

namespace gradwire::stand_in::blas {

constexpr cublasStatus_t invalid = CUBLAS_STATUS_INVALID_VALUE;
constexpr cublasStatus_t unsupported = CUBLAS_STATUS_NOT_SUPPORTED;

// Each starts with a mark of its own, by which one that was never initialised is known.

struct Layout {
  std::uint64_t mark = 0x6c61796f7574;
  std::uint32_t type = CUDA_R_32F;
  std::int32_t order = CUBLASLT_ORDER_COL;
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  std::int64_t leading = 0;

  bool operator==(const Layout&) const = default;

  [[nodiscard]] Numbers numbers() const { return {type == CUDA_R_16BF}; }
};

struct Operation {
  std::uint64_t mark = 0x6d61746d756c;
  std::int32_t compute_type = CUBLAS_COMPUTE_32F;
  std::int32_t scale_type = CUDA_R_32F;
  std::int32_t pointer_mode = CUBLASLT_POINTER_MODE_HOST;
  std::int32_t transform_a = CUBLAS_OP_N;
  std::int32_t transform_b = CUBLAS_OP_N;
  std::uint32_t epilogue = CUBLASLT_EPILOGUE_DEFAULT;
  std::int32_t bias_type = -1;
  const float* bias = nullptr;
};

struct Preference {
  std::uint64_t mark = 0x707265666572;
  std::uint64_t workspace_bytes = 0;
  std::uint32_t reduction_schemes = CUBLASLT_REDUCTION_SCHEME_MASK;
  /// Of A, B, C and D.
  std::array<std::uint32_t, 4> alignments{256, 256, 256, 256};
};

template <class Content, class Opaque>
Content read(const Opaque* opaque) {
  static_assert(sizeof(Content) <= sizeof(Opaque));
  require(opaque != nullptr, invalid, "a descriptor is null");
  Content content;
  std::memcpy(static_cast<void*>(&content), opaque, sizeof content);
  require(content.mark == Content{}.mark, invalid, "a descriptor was never initialised");
  return content;
}

template <class Content, class Opaque>
void write(Opaque* opaque, const Content& content) {
  require(opaque != nullptr, invalid, "a descriptor is null");
  std::memcpy(opaque, &content, sizeof content);
}

/// Runs the body of a C function. A status says little, so the reason is printed.
template <class Body>
cublasStatus_t answer(const Body& body) {
  try {
    body();
    return CUBLAS_STATUS_SUCCESS;
  } catch (const Refusal<cublasStatus_t>& refusal) {
    std::fprintf(stderr, "cuBLASLt stand-in: %s\n", refusal.why.c_str());
    return refusal.status;
  }
}

}  // namespace gradwire::stand_in::blas
