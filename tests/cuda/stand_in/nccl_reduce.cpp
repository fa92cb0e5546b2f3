// NCCL's arithmetic. Every step rounds to the element's type, and min and max pass over a NaN.

#include <type_traits>

#include "cuda/stand_in/nccl_communicator.hpp"

namespace gradwire::stand_in::nccl {
namespace {

template <class Visit>
auto with_type(ncclDataType_t type, const Visit& visit) {
  switch (type) {
    case ncclInt8:
      return visit(std::int8_t{});
    case ncclUint8:
      return visit(std::uint8_t{});
    case ncclInt32:
      return visit(std::int32_t{});
    case ncclUint32:
      return visit(std::uint32_t{});
    case ncclInt64:
      return visit(std::int64_t{});
    case ncclUint64:
      return visit(std::uint64_t{});
    case ncclFloat16:
      return visit(__half{});
    case ncclFloat32:
      return visit(float{});
    case ncclFloat64:
      return visit(double{});
    case ncclBfloat16:
      return visit(__nv_bfloat16{});
    case ncclFloat8e4m3:
      return visit(__nv_fp8_e4m3{});
    case ncclFloat8e5m2:
      return visit(__nv_fp8_e5m2{});
    default:
      throw Refusal<ncclResult_t>{ncclInvalidArgument, "no such type"};
  }
}

/// What an element is computed in. Integers wrap around.
template <class T>
using Wide = std::conditional_t<std::is_integral_v<T>, std::uint64_t,
                                std::conditional_t<std::is_same_v<T, double>, double, float>>;

template <class T>
T combine(ncclRedOp_t reduction, T first, T second) {
  const auto a = static_cast<Wide<T>>(first);   // NOLINT(bugprone-signed-char-misuse)
  const auto b = static_cast<Wide<T>>(second);  // NOLINT(bugprone-signed-char-misuse)
  if (reduction == ncclProd) return static_cast<T>(a * b);
  if (reduction != ncclMin && reduction != ncclMax) return static_cast<T>(a + b);
  if constexpr (std::is_integral_v<T>) {
    return reduction == ncclMin ? std::min(first, second) : std::max(first, second);
  } else {
    return static_cast<T>(reduction == ncclMin ? std::fmin(a, b) : std::fmax(a, b));
  }
}

/// The mean of integers divides their sum. That of other numbers multiplies each by 1 / ranks first.
template <class T>
void reduce_as(const Signature& signature, const std::map<int, Contribution>& contributions,
               std::size_t offset, T* result) {
  const bool is_mean = signature.reduction == ncclAvg;
  const int ranks = static_cast<int>(contributions.size());
  const T share = static_cast<T>(static_cast<Wide<T>>(1.0 / ranks));
  for (const auto& [rank, contribution] : contributions) {
    const T* values = reinterpret_cast<const T*>(contribution.data.data() + offset);
    for (std::size_t i = 0; i < signature.count; ++i) {
      const T value = is_mean && !std::is_integral_v<T> ? combine(ncclProd, values[i], share) : values[i];
      result[i] = rank == 0 ? value : combine(signature.reduction, result[i], value);
    }
  }
  if constexpr (std::is_integral_v<T>) {
    for (std::size_t i = 0; is_mean && i < signature.count; ++i) result[i] /= ranks;
  }
}

}  // namespace

std::size_t size_of(ncclDataType_t type) {
  return with_type(type, [](auto element) { return sizeof element; });
}

void reduce(const Signature& signature, const std::map<int, Contribution>& contributions, std::size_t offset,
            void* result) {
  with_type(signature.type,
            [&]<class T>(T) { reduce_as(signature, contributions, offset, static_cast<T*>(result)); });
}

}  // namespace gradwire::stand_in::nccl
