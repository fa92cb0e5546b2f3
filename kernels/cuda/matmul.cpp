#include "kernels/cuda/matmul.hpp"

#include "base/cuda/status.hpp"
#include "base/fail.hpp"
#include "kernels/cuda/bf16.hpp"
#include "kernels/cuda/divisor.hpp"

namespace gradwire::kernels::cuda {

template <class T>
bool Products::try_to_run(const MatMulOf<T>& product, const Site& site) {
  const ProductProblem problem = ProductProblem::of(product, site.tf32);

  const std::scoped_lock lock(mutex_);
  if (!handle_) {
    cublasLtHandle_t handle = nullptr;
    check(cublasLtCreate(&handle), "start");
    handle_.reset(handle);
  }
  const auto& plan =
      plans_.find_or(problem, [&] { return plan_product(handle_.get(), problem, product.bias); });
  if (!plan) return false;

  const ProductDescriptors& told = plan->descriptors;
  told.set_bias(product.bias);
  const auto workspace = site.scratch<std::byte>(static_cast<Index>(plan->choice.workspaceSize));
  const float alpha = 1;
  const float beta = product.accumulate ? 1 : 0;
  check(cublasLtMatmul(handle_.get(), told.operation.get(), &alpha, product.b.data, told.first.get(),
                       product.a.data, told.second.get(), &beta, product.c, told.result.get(), product.c,
                       told.result.get(), &plan->choice.algo, workspace.get(), plan->choice.workspaceSize,
                       gradwire::cuda::native(site.stream)),
        "multiply");
  return true;
}

namespace {

template <class T>
BiasAndRelu tail_of(const MatMulOf<T>& product) {
  return {product.m, product.n, product.bias, product.relu, product.c};
}

/// False, with nothing queued, if cuBLASLt has no algorithm for it.
template <class T>
bool try_to_multiply(const MatMulOf<T>& product, const Site& site) {
  if (product.m == 0 || product.n == 0) return true;
  // cuBLASLt's ReLU is a maximum with zero, which may hide a NaN. Its bias has faulted on odd addresses.
  const bool fuses = product.bias != nullptr && !product.relu && alignment_of(product.bias, 16) == 16;
  MatMulOf<T> bare = product;
  bare.bias = nullptr;
  if (product.k == 0) {
    if (!product.accumulate) site.clear(product.c, product.m * product.n);
  } else if (fuses && site.products.try_to_run(product, site)) {
    return true;
  } else if (!site.products.try_to_run(bare, site)) {
    return false;
  }
  run(tail_of(product), site);
  return true;
}

template <class T>
void multiply(const MatMulOf<T>& product, const Site& site) {
  if (try_to_multiply(product, site)) return;
  fail<Error>("matmul: cuBLASLt has no algorithm for [{}, {}] times [{}, {}] on {}", product.m, product.k,
              product.k, product.n, site.gpu.info().name);
}

/// cuBLASLt's fast kernels for bfloat16 need every line of every matrix to be whole pieces of this size.
constexpr Index piece_bytes = 16;
constexpr Index piece = piece_bytes / sizeof(BFloat16);

/// Below this in any extent, a product has too little arithmetic to repay copies of its matrices.
constexpr Index least_padded_extent = 128;

bool is_row_major(const MatrixOf<BFloat16>& matrix) { return matrix.column_stride == 1; }

/// Points `matrix` at a copy of the padded size, unless it has that size and lies well. Returns the copy.
std::shared_ptr<BFloat16> pad(MatrixOf<BFloat16>& matrix, Index rows, Index columns, Index padded_rows,
                              Index padded_columns, const Site& site) {
  if (!is_row_major(matrix)) {
    MatrixOf<BFloat16> turned = matrix.transposed();
    std::shared_ptr<BFloat16> copy = pad(turned, columns, rows, padded_columns, padded_rows, site);
    matrix = turned.transposed();
    return copy;
  }
  if (rows == padded_rows && columns == padded_columns && matrix.row_stride % piece == 0 &&
      alignment_of(matrix.data, piece_bytes) == piece_bytes) {
    return nullptr;
  }
  std::shared_ptr<BFloat16> copy = site.scratch<BFloat16>(padded_rows * padded_columns);
  run(PadMatrix{rows, columns, matrix.row_stride, matrix.data, padded_rows, padded_columns, copy.get()},
      site);
  matrix = {copy.get(), padded_columns, 1};
  return copy;
}

/// Copies only what does not consist of whole pieces, such as a matrix with a vocabulary of 50,257 as a side.
void multiply_in_whole_pieces(const MatMulBf16& product, const Site& site) {
  const auto whole = [](Index extent) { return divide_up(extent, piece) * piece; };
  MatMulBf16 padded = product;
  padded.n = whole(product.n);
  if (!is_row_major(product.a)) padded.m = whole(product.m);
  if (is_row_major(product.a) || !is_row_major(product.b)) padded.k = whole(product.k);
  const auto a = pad(padded.a, product.m, product.k, padded.m, padded.k, site);
  const auto b = pad(padded.b, product.k, product.n, padded.k, padded.n, site);
  if (padded.m == product.m && padded.n == product.n && alignment_of(product.c, piece_bytes) == piece_bytes)
    return multiply(padded, site);
  const auto c = site.scratch<float>(padded.m * padded.n);
  multiply(MatMulBf16{padded.m, padded.n, padded.k, padded.a, padded.b, c.get()}, site);
  run(TrimMatrix{c.get(), padded.n, product.accumulate, tail_of(product)}, site);
}

}  // namespace

void run(const MatMul& product, const Site& site) { multiply(product, site); }

void run(const MatMulBf16& product, const Site& site) {
  const bool is_small = std::min({product.m, product.n, product.k}) < least_padded_extent;
  if (!is_small || !try_to_multiply(product, site)) multiply_in_whole_pieces(product, site);
}

}  // namespace gradwire::kernels::cuda
