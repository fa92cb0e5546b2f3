// cuBLASLt's heuristic and its product: D = epilogue(alpha op(A) op(B) + beta C).

#include <climits>
#include <vector>

#include "cuda/stand_in/cublas_lt.hpp"

using namespace gradwire::stand_in;
using namespace gradwire::stand_in::blas;

namespace {

struct Problem {
  Operation operation;
  Layout a, b, c, d;

  [[nodiscard]] bool transposes_a() const { return operation.transform_a != CUBLAS_OP_N; }
  [[nodiscard]] bool transposes_b() const { return operation.transform_b != CUBLAS_OP_N; }
  [[nodiscard]] bool adds_bias() const { return (operation.epilogue & CUBLASLT_EPILOGUE_BIAS) != 0; }
  [[nodiscard]] std::int64_t depth() const { return transposes_a() ? a.rows : a.columns; }

  [[nodiscard]] std::uint64_t fingerprint() const {
    std::uint64_t hash = 0;
    const auto mix = [&](std::initializer_list<std::int64_t> values) {
      for (const std::int64_t value : values) hash = (hash ^ value) * 0x9e3779b97f4a7c15 + (hash >> 29U);
    };
    mix({operation.compute_type, operation.transform_a, operation.transform_b, operation.epilogue});
    for (const Layout& layout : {a, b, c, d}) mix({layout.type, layout.rows, layout.columns, layout.leading});
    return hash;
  }
};

/// It serves only the problem, and only pointers as well aligned as those, that it was chosen for.
struct Algorithm {
  std::uint64_t mark = 0x616c676f;
  std::uint64_t fingerprint = 0;
  std::uint64_t workspace_bytes = 0;
  std::array<std::uint32_t, 4> alignments{};
  std::uint32_t bias_alignment = 0;
};

template <class Value>
bool is_among(Value value, std::initializer_list<std::int64_t> known) {
  return std::ranges::count(known, std::int64_t{value}) > 0;
}

void check(const Layout& layout, bool may_broadcast = false) {
  require(layout.order == CUBLASLT_ORDER_COL, unsupported, "only column-major order is known here");
  require(layout.rows > 0 && layout.columns > 0, invalid, "nothing is promised for an empty matrix");
  require(std::max({layout.rows, layout.columns, layout.leading}) <= INT_MAX, unsupported,
          "a size does not fit in 32 bits");
  require(layout.leading >= layout.rows || (may_broadcast && layout.leading == 0), invalid,
          "a leading dimension is less than the number of rows");
}

/// Two rows of the manual's table of types. In both, the bias is float32.
void check_types(const Problem& p) {
  require(is_among(p.a.type, {CUDA_R_32F, CUDA_R_16BF}) && p.c.type == CUDA_R_32F && p.d.type == CUDA_R_32F,
          unsupported, "only float32 from float32 or bfloat16 is known here");
  require(p.a.type == p.b.type, unsupported, "A and B differ in type");
  if (p.a.type != CUDA_R_16BF) return;
  require(p.operation.compute_type != CUBLAS_COMPUTE_32F_FAST_TF32, unsupported,
          "TF32 is for float32 matrices");
  require(has_bfloat16(), CUBLAS_STATUS_ARCH_MISMATCH, "bfloat16 needs compute capability 8.0");
}

Problem problem_of(cublasLtHandle_t handle, cublasLtMatmulDesc_t description, cublasLtMatrixLayout_t a,
                   cublasLtMatrixLayout_t b, cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d) {
  require(handle != nullptr, CUBLAS_STATUS_NOT_INITIALIZED, "the handle is null");
  if (handle->device != current_device()) misuse("cuBLASLt: the handle's GPU is not current");
  const auto operation = read<Operation>(description);
  require(is_among(operation.compute_type,
                   {CUBLAS_COMPUTE_32F, CUBLAS_COMPUTE_32F_PEDANTIC, CUBLAS_COMPUTE_32F_FAST_TF32}) &&
              operation.scale_type == CUDA_R_32F && is_among(operation.bias_type, {-1, CUDA_R_32F}),
          unsupported, "only float32 and TF32 arithmetic is known here");
  require(operation.pointer_mode == CUBLASLT_POINTER_MODE_HOST, unsupported,
          "only an alpha and a beta on the host are known here");
  for (const std::int32_t transform : {operation.transform_a, operation.transform_b}) {
    require(is_among(transform, {CUBLAS_OP_N, CUBLAS_OP_T, CUBLAS_OP_C}), invalid, "no such transform");
  }
  require(is_among(operation.epilogue, {CUBLASLT_EPILOGUE_DEFAULT, CUBLASLT_EPILOGUE_RELU,
                                        CUBLASLT_EPILOGUE_BIAS, CUBLASLT_EPILOGUE_RELU_BIAS}),
          unsupported, "this epilogue is not known here");

  const Problem p{operation, read<Layout>(a), read<Layout>(b), read<Layout>(c), read<Layout>(d)};
  check_types(p);
  for (const Layout& layout : {p.a, p.b, p.d}) check(layout);
  check(p.c, /*may_broadcast=*/true);
  require(p.d.rows == (p.transposes_a() ? p.a.columns : p.a.rows), invalid, "op(A) and D differ in rows");
  require(p.d.columns == (p.transposes_b() ? p.b.rows : p.b.columns), invalid,
          "op(B) and D differ in columns");
  require(p.depth() == (p.transposes_b() ? p.b.columns : p.b.rows), invalid, "op(A) and op(B) do not fit");
  require(p.c.rows == p.d.rows && p.c.columns == p.d.columns, invalid, "C and D differ in shape");
  return p;
}

Algorithm choose(const Problem& problem, const Preference& preference) {
  const std::array layouts{problem.a, problem.b, problem.c, problem.d};
  for (std::size_t i = 0; i < layouts.size(); ++i) {
    const std::uint32_t alignment = preference.alignments[i];
    require(std::has_single_bit(alignment) && alignment >= layouts[i].numbers().element_bytes(), unsupported,
            "no algorithm works with this alignment");
  }
  // The bias has no preference: the heuristic looks at the pointer itself.
  const auto bias = reinterpret_cast<std::uintptr_t>(problem.operation.bias);
  return {.fingerprint = problem.fingerprint(),
          .workspace_bytes = std::min<std::uint64_t>(preference.workspace_bytes, 1U << 20U),
          .alignments = preference.alignments,
          .bias_alignment = std::max(4U, 1U << std::countr_zero(bias | 16U))};
}

Region region_of(const void* first, const Layout& layout) {
  return {first, ((layout.columns - 1) * layout.leading + layout.rows) * layout.numbers().element_bytes()};
}

/// op(matrix), with no gaps.
std::vector<float> pack(const void* matrix, const Layout& layout, bool transposes) {
  std::vector<float> packed(layout.rows * layout.columns);
  for (std::int64_t j = 0; j < layout.columns; ++j) {
    for (std::int64_t i = 0; i < layout.rows; ++i) {
      packed[transposes ? i * layout.columns + j : j * layout.rows + i] =
          layout.numbers().read(matrix, j * layout.leading + i);
    }
  }
  return packed;
}

struct Call {
  Problem problem;
  float alpha, beta;
  const void *a, *b;
  const float* c;
  float* d;
  void* workspace;
  std::size_t workspace_bytes;

  void check_memory(int device) const {
    const Region output = region_of(d, problem.d);
    const Region scratch{workspace, workspace_bytes};
    const Region addend = beta == 0 ? Region{} : region_of(c, problem.c);
    const Region bias{problem.operation.bias, problem.adds_bias() ? problem.d.rows * sizeof(float) : 0};
    const std::pair<Region, const char*> inputs[] = {{region_of(a, problem.a), "cublasLtMatmul: A"},
                                                     {region_of(b, problem.b), "cublasLtMatmul: B"},
                                                     {c == d ? Region{} : addend, "cublasLtMatmul: C"},
                                                     {bias, "cublasLtMatmul: the bias"}};
    output.must_be_on(device, "cublasLtMatmul: D");
    scratch.must_be_on(device, "cublasLtMatmul: the workspace");
    if (output.overlaps(scratch)) misuse("cublasLtMatmul: D overlaps the workspace");
    for (const auto& [input, name] : inputs) {
      input.must_be_on(device, name);
      if (input.overlaps(output) || input.overlaps(scratch)) misuse(name + std::string(" is written over"));
    }
  }

  void run() const {
    const Operation& operation = problem.operation;
    const std::int64_t m = problem.d.rows;
    const std::int64_t n = problem.d.columns;
    scribble(workspace, workspace_bytes);
    std::vector<float> left = pack(a, problem.a, problem.transposes_a());
    std::vector<float> right = pack(b, problem.b, problem.transposes_b());
    if (operation.compute_type == CUBLAS_COMPUTE_32F_FAST_TF32) {
      round_to_tf32(left);
      round_to_tf32(right);
    }
    std::vector<float> product(m * n);
    add_product(m, n, problem.depth(), left.data(), right.data(), product.data());
    for (std::int64_t j = 0; j < n; ++j) {
      for (std::int64_t i = 0; i < m; ++i) {
        float value = alpha * product[j * m + i];
        if (beta != 0) value += beta * c[j * problem.c.leading + i];
        if (problem.adds_bias()) value += operation.bias[i];
        // "x := max(x, 0)" does not promise to keep a NaN.
        if ((operation.epilogue & CUBLASLT_EPILOGUE_RELU) != 0) value = value > 0 ? value : 0;
        d[j * problem.d.leading + i] = value;
      }
    }
  }
};

void check(const Call& call, const Algorithm& algorithm) {
  const Problem& problem = call.problem;
  require(call.a && call.b && call.d && (call.c || call.beta == 0), invalid, "a matrix is null");
  require(call.c != call.d || problem.c == problem.d, invalid, "C is D, but their layouts differ");
  require(algorithm.fingerprint == problem.fingerprint(), unsupported,
          "the algorithm was chosen for another problem");
  const std::array<const void*, 4> matrices{call.a, call.b, call.c, call.d};
  for (std::size_t i = 0; i < matrices.size(); ++i) {
    require(is_aligned(matrices[i], algorithm.alignments[i]), unsupported,
            "a matrix is less aligned than the preference said");
  }
  if (problem.adds_bias()) {
    require(problem.operation.bias != nullptr, invalid, "the epilogue needs a bias");
    require(is_aligned(problem.operation.bias, algorithm.bias_alignment), unsupported,
            "the bias is less aligned than the one that the heuristic saw");
  }
  require(call.workspace_bytes >= algorithm.workspace_bytes, invalid, "the workspace is too small");
  require(call.workspace != nullptr || call.workspace_bytes == 0, invalid, "the workspace is null");
  require(is_aligned(call.workspace, 256), invalid, "the workspace is not aligned to 256 bytes");
}

}  // namespace

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t handle, cublasLtMatmulDesc_t operation,
                                              cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                                              cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d,
                                              cublasLtMatmulPreference_t preference, int wanted,
                                              cublasLtMatmulHeuristicResult_t results[], int* found) {
  return answer([&] {
    require(wanted > 0 && results != nullptr && found != nullptr, invalid, "no room for a result");
    *found = 0;
    const Algorithm algorithm =
        choose(problem_of(handle, operation, a, b, c, d), read<Preference>(preference));
    std::fill_n(results, wanted, cublasLtMatmulHeuristicResult_t{.state = CUBLAS_STATUS_NOT_INITIALIZED});
    results[0] = {
        .workspaceSize = algorithm.workspace_bytes, .state = CUBLAS_STATUS_SUCCESS, .wavesCount = 1};
    write(&results[0].algo, algorithm);
    *found = 1;
  });
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t operation, const void* alpha,
                              const void* a, cublasLtMatrixLayout_t a_layout, const void* b,
                              cublasLtMatrixLayout_t b_layout, const void* beta, const void* c,
                              cublasLtMatrixLayout_t c_layout, void* d, cublasLtMatrixLayout_t d_layout,
                              const cublasLtMatmulAlgo_t* algorithm, void* workspace, size_t workspace_bytes,
                              cudaStream_t stream) {
  return answer([&] {
    require(alpha != nullptr && beta != nullptr, invalid, "alpha or beta is null");
    const Call call{.problem = problem_of(handle, operation, a_layout, b_layout, c_layout, d_layout),
                    .alpha = *static_cast<const float*>(alpha),
                    .beta = *static_cast<const float*>(beta),
                    .a = a,
                    .b = b,
                    .c = static_cast<const float*>(c),
                    .d = static_cast<float*>(d),
                    .workspace = workspace,
                    .workspace_bytes = workspace_bytes};
    check(call, algorithm != nullptr ? read<Algorithm>(algorithm) : choose(call.problem, {}));
    call.check_memory(handle->device);
    const auto work = [call] {
      call.run();
      return true;
    };
    require(enqueue(stream, "cublasLtMatmul", work) == cudaSuccess, CUBLAS_STATUS_EXECUTION_FAILED,
            "the launch failed");
  });
}
