#include "ps/sparse/staged_sum.hpp"

#include <numeric>

#include "base/memory_room.hpp"

namespace gradwire::ps {

void StagedSum::add(std::span<const Key> keys, const float* gradients,
                    const std::function<void(std::span<const Key>)>& accept) {
  const std::size_t known = keys_.distinct().size();
  if (const std::size_t most = known + keys.size(); most * width_ > sums_.capacity()) {
    constexpr std::size_t numbering_bytes = 40;
    const std::size_t room = most + most / 2;
    require_host_memory(room * (width_ * sizeof(float) + numbering_bytes), "summing sparse gradients");
    sums_.reserve(room * width_);
  }
  try {
    numbers_.resize(keys.size());
    keys_.number(keys, numbers_);
    accept(keys_.distinct().subspan(known));
  } catch (...) {
    keys_.truncate(known);
    throw;
  }
  sums_.resize(keys_.distinct().size() * width_);
  for (const std::uint32_t number : numbers_) {
    float* const sum = &sums_[number * width_];
    for (std::size_t i = 0; i < width_; ++i) sum[i] += gradients[i];
    gradients += width_;
  }
}

double StagedSum::squares() const {
  return std::transform_reduce(sums_.begin(), sums_.end(), 0.0, std::plus{},
                               [](double value) { return value * value; });
}

void StagedSum::clear() {
  keys_.clear();
  sums_.clear();
}

}  // namespace gradwire::ps
