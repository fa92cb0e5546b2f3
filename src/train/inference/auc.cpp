#include "train/inference/auc.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <utility>

#include "base/fail.hpp"

namespace gradwire::train {
namespace {

constexpr int key_bits = 32;
constexpr std::size_t max_pending = AucHistogram::max_bins / 4;
constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

/// Bits that sort as the scores do. Both zeros get the same.
std::uint64_t key_of(float score) {
  constexpr std::uint32_t sign = 1U << 31U;
  const auto bits = std::bit_cast<std::uint32_t>(score);
  return score < 0 ? ~bits : bits | sign;
}

/// `counts` holds the negatives and the positives of each bin, from the lowest score up.
double area_of(std::span<const std::int64_t> counts) {
  double negatives = 0;
  double positives = 0;
  double ordered_pairs = 0;
  for (std::size_t index = 0; index < counts.size(); index += 2) {
    const auto bin_negatives = static_cast<double>(counts[index]);
    const auto bin_positives = static_cast<double>(counts[index + 1]);
    ordered_pairs += bin_positives * (negatives + bin_negatives / 2);
    negatives += bin_negatives;
    positives += bin_positives;
  }
  return negatives > 0 && positives > 0 ? ordered_pairs / (negatives * positives) : not_a_number;
}

}  // namespace

void AucHistogram::add(std::span<const float> scores, std::span<const float> labels) {
  for (std::size_t index = 0; index < scores.size(); ++index) {
    const float label = labels[index];
    if (label != 0 && label != 1)
      fail("the loss function's predictions have the label {}, which must be 0 or 1", label);
    saw_nan_ = saw_nan_ || std::isnan(scores[index]);
    pending_.push_back(key_of(scores[index]) << 1U | (label == 1 ? 1U : 0U));
    if (pending_.size() == max_pending) bin_pending();
  }
}

void AucHistogram::bin_pending() {
  std::ranges::sort(pending_);
  const std::ptrdiff_t old_bins = std::ssize(bins_);
  for (const std::uint64_t entry : pending_) {
    const auto positive = static_cast<std::int64_t>(entry & 1U);
    bins_.push_back({entry >> (1 + dropped_bits_), 1 - positive, positive});
  }
  pending_.clear();
  std::ranges::inplace_merge(bins_, bins_.begin() + old_bins, {}, &Bin::key);
  drop_bits(0);
  while (bins_.size() > max_bins) drop_bits(1);
}

void AucHistogram::drop_bits(int bits) {
  dropped_bits_ += bits;
  std::size_t kept = 0;
  for (Bin bin : bins_) {
    bin.key >>= bits;
    if (kept > 0 && bins_[kept - 1].key == bin.key) {
      bins_[kept - 1].negatives += bin.negatives;
      bins_[kept - 1].positives += bin.positives;
    } else {
      bins_[kept++] = bin;
    }
  }
  bins_.resize(kept);
}

std::optional<double> AucHistogram::combine(Communicator& world) {
  bin_pending();
  std::array<int, 3> maxima{bins_.empty() ? 0 : 1, saw_nan_ ? 1 : 0, dropped_bits_};
  world.allreduce(std::span{maxima}, ReduceOp::max);
  const auto [any_scores, any_nan, most_dropped_bits] = maxima;
  if (any_scores == 0) return std::nullopt;
  if (any_nan == 1) return not_a_number;
  drop_bits(most_dropped_bits - dropped_bits_);

  const std::vector<std::uint64_t> keys = agree_on_keys(world);
  std::vector<std::int64_t> counts(2 * keys.size());
  std::size_t index = 0;
  for (const Bin& bin : bins_) {
    while (keys[index] != bin.key) ++index;
    counts[2 * index] = bin.negatives;
    counts[2 * index + 1] = bin.positives;
  }
  world.allreduce(std::span{counts});
  return area_of(counts);
}

// The keys grow from their highest bit: in each round the ranks say which halves of each prefix they have.
// Unlike a gathering of all histograms, this costs a rank the same however many there are.
std::vector<std::uint64_t> AucHistogram::agree_on_keys(Communicator& world) {
  std::vector<std::uint64_t> prefixes{0};
  int bits_left = key_bits - dropped_bits_;
  for (; bits_left > 0; --bits_left) {
    std::vector<std::uint8_t> occupied(2 * prefixes.size());
    std::size_t index = 0;
    for (const Bin& bin : bins_) {
      while (prefixes[index] != bin.key >> bits_left) ++index;
      occupied[2 * index + (bin.key >> (bits_left - 1)) % 2] = 1;
    }
    world.allreduce(std::span{occupied}, ReduceOp::max);
    std::vector<std::uint64_t> longer;
    for (std::size_t half = 0; half < occupied.size(); ++half) {
      if (occupied[half] == 1) longer.push_back(2 * prefixes[half / 2] + half % 2);
    }
    if (longer.size() > max_bins) break;
    prefixes = std::move(longer);
  }
  drop_bits(bits_left);
  return prefixes;
}

}  // namespace gradwire::train
