#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/codec.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/simd-inl.hpp"

// The compiler vectorises these loops, for each instruction set. A group's sums stay in the nearest cache, so
// memory is passed over once.

HWY_BEFORE_NAMESPACE();
namespace gradwire::kernels::cpu::HWY_NAMESPACE {
namespace {

template <class Group>
HWY_INLINE void add_addends(const Encode::Addends& addends, Index group, float* HWY_RESTRICT sums) {
  for (Index addend = 0; addend < addends.count; ++addend) {
    if (addend == addends.skipped) continue;
    const Group& coded = static_cast<const Group*>(addends.first)[addend * addends.stride + group];
#pragma omp simd
    for (int i = 0; i < group_size; ++i) sums[i] += coded[i];
  }
}

HWY_INLINE void encode_bf16(const Encode& encode, Index group) {
  alignas(64) float sums[group_size];
  std::copy_n(encode.x + group * group_size, group_size, sums);
  add_addends<Bf16Group>(encode.addends, group, sums);
  Bf16Group& coded = static_cast<Bf16Group*>(encode.coded)[group];
  for (int i = 0; i < group_size; ++i) coded.codes[i].bits = BFloat16(sums[i]).bits;
}

HWY_INLINE void encode_int8(const Encode& encode, Index group) {
  const Encode::Residual residual = encode.residual;
  const float* const x = encode.x + group * group_size;
  const float* const before = residual.before + group * group_size;
  alignas(64) float sums[group_size];
#pragma omp simd
  for (int i = 0; i < group_size; ++i) sums[i] = x[i] + before[i] * residual.scale;
  add_addends<Int8Group>(encode.addends, group, sums);

  std::int32_t largest = 0;
  for (const float sum : sums) largest = std::max(largest, magnitude_of(sum));
  const Quantiser quantiser(largest);
  if (!quantiser.keeps_group()) std::fill_n(sums, group_size, 0.0F);

  Int8Group& coded = static_cast<Int8Group*>(encode.coded)[group];
  float* const after = residual.after + group * group_size;
  coded.step = quantiser.step();
#pragma omp simd
  for (int i = 0; i < group_size; ++i) {
    const float steps = quantiser.steps_in(sums[i]);
    coded.codes[i] = static_cast<std::int8_t>(static_cast<std::int32_t>(steps));
    after[i] = quantiser.remainder(sums[i], steps) * residual.inverse_scale;
  }
}

template <class Group>
HWY_INLINE void decode_group(const Decode& decode, Index group) {
  const Group& coded = static_cast<const Group*>(decode.coded)[group];
  float* const y = decode.y + group * group_size;
#pragma omp simd
  for (int i = 0; i < group_size; ++i) y[i] = coded[i];
}

void encode_range(const Encode& encode, Index begin, Index end) {
  for (Index group = begin; group < end; ++group)
    encode.codec == Codec::int8 ? encode_int8(encode, group) : encode_bf16(encode, group);
}

void decode_range(const Decode& decode, Index begin, Index end) {
  for (Index group = begin; group < end; ++group)
    decode.codec == Codec::int8 ? decode_group<Int8Group>(decode, group)
                                : decode_group<Bf16Group>(decode, group);
}

}  // namespace

void run_encode(const Encode& encode) {
  parallel_for(encode.groups, group_size, [&](Index begin, Index end) { encode_range(encode, begin, end); });
}

void run_decode(const Decode& decode) {
  parallel_for(decode.groups, group_size, [&](Index begin, Index end) { decode_range(decode, begin, end); });
}

}  // namespace gradwire::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gradwire::kernels::cpu {
GRADWIRE_DISPATCH(Encode, run_encode)
GRADWIRE_DISPATCH(Decode, run_decode)
}  // namespace gradwire::kernels::cpu
#endif
