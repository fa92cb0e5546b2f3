#include "kernels/cuda/each.cuh"

namespace gradwire::kernels::cuda {
namespace {

/// The numbers of a group that fall to one thread. They lie a warp apart, so neighbours read neighbours.
constexpr int share = group_size / warp;

template <class Group>
__device__ float with_addends(float sum, const Encode::Addends& addends, Index group, int i) {
  for (Index addend = 0; addend < addends.count; ++addend) {
    if (addend != addends.skipped)
      sum += static_cast<const Group*>(addends.first)[addend * addends.stride + group][i];
  }
  return sum;
}

struct EncodeBf16 {
  __device__ void operator()(Index element) const {
    const Index group = element / group_size;
    const auto i = static_cast<int>(element % group_size);
    static_cast<Bf16Group*>(encode.coded)[group].codes[i] =
        BFloat16(with_addends<Bf16Group>(encode.x[element], encode.addends, group, i));
  }

  Encode encode;
};

/// A warp for each group.
struct EncodeInt8 {
  static constexpr int threads = 8 * warp;
  static constexpr int warps = threads / warp;

  __device__ void operator()() const {
    for (Index group = blockIdx.x * warps + threadIdx.x / warp; group < encode.groups;
         group += gridDim.x * warps) {
      encode_group(group, static_cast<int>(threadIdx.x % warp));
    }
  }

  __device__ void encode_group(Index group, int lane) const {
    const Encode::Residual& residual = encode.residual;
    const Index first = group * group_size;
    float sums[share];
    std::int32_t largest = 0;
    for (int j = 0; j < share; ++j) {
      const int i = j * warp + lane;
      const float own = encode.x[first + i] + residual.before[first + i] * residual.scale;
      sums[j] = with_addends<Int8Group>(own, encode.addends, group, i);
      largest = std::max(largest, magnitude_of(sums[j]));
    }
    for (int gap = warp / 2; gap > 0; gap /= 2)
      largest = std::max(largest, __shfl_xor_sync(~0U, largest, gap));

    const Quantiser quantiser(largest);
    Int8Group& coded = static_cast<Int8Group*>(encode.coded)[group];
    if (lane == 0) coded.step = quantiser.step();
    for (int j = 0; j < share; ++j) {
      const int i = j * warp + lane;
      const float sum = quantiser.keeps_group() ? sums[j] : 0.0F;
      const float steps = quantiser.steps_in(sum);
      coded.codes[i] = static_cast<std::int8_t>(steps);
      residual.after[first + i] = quantiser.remainder(sum, steps) * residual.inverse_scale;
    }
  }

  Encode encode;
};

template <class Group>
struct DecodeFrom {
  __device__ void operator()(Index element) const {
    const Group& coded = static_cast<const Group*>(decode.coded)[element / group_size];
    decode.y[element] = coded[static_cast<int>(element % group_size)];
  }

  Decode decode;
};

}  // namespace

void run(const Encode& encode, const Site& site) {
  if (encode.codec == Codec::bf16)
    return for_each_single(encode.groups * group_size, EncodeBf16{encode}, site);
  launch(EncodeInt8{encode}, grid_of(divide_up(encode.groups, EncodeInt8::warps)), site.stream);
}

void run(const Decode& decode, const Site& site) {
  const Index count = decode.groups * group_size;
  return decode.codec == Codec::bf16 ? for_each_single(count, DecodeFrom<Bf16Group>{decode}, site)
                                     : for_each_single(count, DecodeFrom<Int8Group>{decode}, site);
}

}  // namespace gradwire::kernels::cuda
