#include "data/hold_out.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/fail.hpp"
#include "base/random.hpp"
#include "data/indices.hpp"
#include "data/order.hpp"

namespace gradwire {
namespace {

class Subset final : public Dataset {
 public:
  Subset(std::shared_ptr<const Dataset> whole, const std::vector<bool>& marks, bool wanted)
      : whole_(std::move(whole)) {
    for (std::int64_t index = 0; index < std::ssize(marks); ++index) {
      if (marks[index] == wanted) members_.push_back(index);
    }
  }

  [[nodiscard]] std::int64_t size() const override { return std::ssize(members_); }

  [[nodiscard]] Batch get(std::span<const std::int64_t> indices) const override {
    require_indices_below(size(), indices);
    std::vector<std::int64_t> in_whole;
    in_whole.reserve(indices.size());
    for (const std::int64_t index : indices) in_whole.push_back(members_[index]);
    return whole_->get(in_whole);
  }

 private:
  std::shared_ptr<const Dataset> whole_;
  std::vector<std::int64_t> members_;
};

/// Rounding the running total, and not each share, keeps the fraction among many small groups.
std::vector<std::int64_t> shares_of(std::span<const std::int64_t> groups, double fraction) {
  const auto share = [&](std::int64_t samples) -> std::int64_t {
    return std::llround(fraction * static_cast<double>(samples));
  };
  std::vector<std::int64_t> shares;
  std::int64_t before = 0;
  for (const std::int64_t size : groups) {
    shares.push_back(size == 0 ? 0 : std::min(share(before + size) - share(before), size - 1));
    before += size;
  }
  if (std::ranges::max(shares) > 0) return shares;
  const auto largest = std::ranges::max_element(groups);
  if (*largest < 2) {
    fail("a validation fraction needs at least two samples{}, and there {}",
         groups.size() > 1 ? " of some class" : "", *largest == 0 ? "are none" : "is only one");
  }
  shares[largest - groups.begin()] = 1;
  return shares;
}

void check_fraction(std::string_view call, double fraction) {
  if (!(fraction > 0 && fraction < 1))
    fail("{}: the validation fraction is {}, and must be above 0 and below 1", call, fraction);
}

}  // namespace

void check_validation(std::string_view call, const Validation& validation) {
  if (validation.fraction == 0) return;
  check_fraction(call, validation.fraction);
  if (!validation.path.empty()) fail("{}: the validation set is a path or a fraction, not both", call);
}

std::vector<bool> hold_out(std::span<const std::int64_t> groups, double fraction, std::uint64_t seed) {
  // Keeps the choice apart from the first epoch's order, which may have the same seed. Spells "held".
  constexpr std::uint64_t purpose = 0x68656c64;
  const std::vector<std::int64_t> shares = shares_of(groups, fraction);
  std::vector<bool> held;
  for (std::int64_t group = 0; group < std::ssize(groups); ++group) {
    const std::size_t first = held.size();
    held.resize(first + groups[group]);
    const std::vector<std::int64_t> order = shuffled_order(groups[group], random_word(seed, purpose), group);
    for (const std::int64_t index : std::span{order}.first(shares[group])) held[first + index] = true;
  }
  return held;
}

DataSplits split_dataset(const std::shared_ptr<const Dataset>& samples, double fraction, std::uint64_t seed) {
  if (!samples) fail("split_dataset: the dataset is null");
  check_fraction("split_dataset", fraction);
  const std::int64_t size = samples->size();
  if (size < 0) fail("split_dataset: the dataset's size is {}", size);
  const std::vector<bool> held = hold_out({&size, 1}, fraction, seed);
  return {.train = std::make_shared<Subset>(samples, held, false),
          .test = std::make_shared<Subset>(samples, held, true)};
}

}  // namespace gradwire
