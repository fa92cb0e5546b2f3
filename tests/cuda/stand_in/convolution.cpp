#include "cuda/stand_in/convolution.hpp"

#include <atomic>
#include <vector>

namespace gradwire::stand_in::dnn {
namespace {

using Index = std::int64_t;

Index count_of(const Tensor& tensor) {
  return tensor.sizes[0] * tensor.sizes[1] * tensor.sizes[2] * tensor.sizes[3];
}

/// Calls `visit` with each element's offset, in the order of the dimensions.
template <class Visit>
void for_each(const Tensor& tensor, Visit visit) {
  const auto& [sizes, strides] = std::pair(tensor.sizes, tensor.strides);
  for (Index n = 0; n < sizes[0]; ++n) {
    for (Index c = 0; c < sizes[1]; ++c) {
      for (Index h = 0; h < sizes[2]; ++h) {
        const Index row = n * strides[0] + c * strides[1] + h * strides[2];
        for (Index w = 0; w < sizes[3]; ++w) visit(row + w * strides[3]);
      }
    }
  }
}

/// Turns a packed column-major matrix with `rows` rows.
template <class Value>
std::vector<Value> transposed(const Value* matrix, Index rows, Index columns) {
  std::vector<Value> turned(rows * columns);
  for (Index j = 0; j < columns; ++j) {
    for (Index i = 0; i < rows; ++i) turned[i * columns + j] = matrix[j * rows + i];
  }
  return turned;
}

/// A row for each output pixel and a column for each weight of a filter: which element of a group's input
/// the two meet at, or -1 in the padding.
std::vector<Index> taps_of(const Convolution& convolution) {
  const Tensor& x = convolution.tensors[Convolution::x];
  const Tensor& w = convolution.tensors[Convolution::w];
  const Tensor& y = convolution.tensors[Convolution::y];
  const auto position = [&](int axis, Index output, Index weight) {
    if (convolution.flips_filter) weight = w.sizes[2 + axis] - 1 - weight;
    const Index input = output * convolution.strides[axis] + weight * convolution.dilations[axis] -
                        convolution.padding_before[axis];
    return input < x.sizes[2 + axis] ? input : -1;
  };
  std::vector<Index> taps;
  for (Index c = 0; c < w.sizes[1]; ++c) {
    for (Index weight = 0; weight < w.sizes[2] * w.sizes[3]; ++weight) {
      for (Index p = 0; p < y.sizes[2]; ++p) {
        for (Index q = 0; q < y.sizes[3]; ++q) {
          const Index row = position(0, p, weight / w.sizes[3]);
          const Index column = position(1, q, weight % w.sizes[3]);
          taps.push_back(row < 0 || column < 0 ? -1 : (c * x.sizes[2] + row) * x.sizes[3] + column);
        }
      }
    }
  }
  return taps;
}

/// Adds to the result among the `packed` tensors: one product for each image and group.
void convolve(const Convolution& convolution, std::array<std::vector<float>, 3>& packed) {
  const auto& [x, w, y] = convolution.tensors;
  const Index groups = x.sizes[1] / w.sizes[1];
  const Index filters = w.sizes[0] / groups;
  const Index weights = w.sizes[1] * w.sizes[2] * w.sizes[3];
  const Index pixels = y.sizes[2] * y.sizes[3];

  std::vector<Index> taps = taps_of(convolution);
  if (convolution.result == Convolution::w) taps = transposed(taps.data(), pixels, weights);
  std::vector<float> patches(taps.size());
  for (Index part = 0; part < x.sizes[0] * groups; ++part) {
    float* input = &packed[Convolution::x][part * w.sizes[1] * x.sizes[2] * x.sizes[3]];
    float* filter = &packed[Convolution::w][part % groups * filters * weights];
    float* output = &packed[Convolution::y][part * filters * pixels];
    if (convolution.result == Convolution::x) {
      std::ranges::fill(patches, 0.0F);
      add_product(pixels, weights, filters, output, transposed(filter, weights, filters).data(),
                  patches.data());
      for (std::size_t i = 0; i < taps.size(); ++i) {
        if (taps[i] >= 0) input[taps[i]] += patches[i];
      }
      continue;
    }
    for (std::size_t i = 0; i < taps.size(); ++i) patches[i] = taps[i] >= 0 ? input[taps[i]] : 0;
    if (convolution.result == Convolution::y) {
      add_product(pixels, filters, weights, patches.data(), filter, output);
    } else {
      add_product(weights, filters, pixels, patches.data(), output, filter);
    }
  }
}

}  // namespace

std::size_t Tensor::bytes() const {
  Index last = 0;
  for (std::size_t axis = 0; axis < sizes.size(); ++axis) last += (sizes[axis] - 1) * strides[axis];
  return (last + 1) * numbers.element_bytes();
}

bool Convolution::has_consistent_shapes() const {
  const auto& [input, filter, output] = tensors;
  for (int axis = 0; axis < 2; ++axis) {
    const Index padded = input.sizes[2 + axis] + padding_before[axis] + padding_after[axis];
    const Index window = (filter.sizes[2 + axis] - 1) * dilations[axis] + 1;
    if (padded < window || output.sizes[2 + axis] != (padded - window) / strides[axis] + 1) return false;
  }
  return output.sizes[0] == input.sizes[0] && output.sizes[1] == filter.sizes[0] &&
         input.sizes[1] % filter.sizes[1] == 0 && filter.sizes[0] % (input.sizes[1] / filter.sizes[1]) == 0;
}

void Convolution::run(const std::array<void*, 3>& data, Rounding rounding) const {
  std::array<std::vector<float>, 3> packed;
  for (const Role role : {x, w, y}) {
    packed[role].resize(count_of(tensors[role]));
    if (role == result) continue;
    for_each(tensors[role], [&, next = packed[role].data()](Index i) mutable {
      *next++ = tensors[role].numbers.read(data[role], i);
    });
    if (rounding == Rounding::tf32) round_to_tf32(packed[role]);
  }
  convolve(*this, packed);

  float scale = alpha;
  if (rounding == Rounding::unsteady) {  // by far more than atomics would, so that no test overlooks it
    static std::atomic<unsigned> runs;
    scale *= 1 + static_cast<float>(1 + runs++ % 7) / 1024;
  }
  const Numbers numbers = tensors[result].numbers;
  for_each(tensors[result], [&, next = packed[result].data()](Index i) mutable {
    numbers.write(data[result], i, scale * *next++ + (beta == 0 ? 0 : beta * numbers.read(data[result], i)));
  });
}

}  // namespace gradwire::stand_in::dnn
