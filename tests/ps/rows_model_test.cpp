// Random changes to a shard, its replica and a std::map. Gradients are small integers, so sums are exact.

#include <algorithm>
#include <cstring>
#include <map>
#include <random>

#include <gradwire/error.hpp>

#include "ps/rows_support.hpp"
#include "support/catch.hpp"

namespace gradwire::ps {
namespace {

using Gradients = std::map<Key, float>;

/// A table of SGD at a rate of 1 whose rows start at zero, and have the same value in every column.
struct Model {
  struct Known {
    float weight = 0;
    std::int64_t updates = 0;
    std::int64_t stamp = 0;
  };

  [[nodiscard]] Known at(Key key, std::int64_t steps) const {
    const auto found = known.find(key);
    if (found == known.end()) return {};
    const bool forgotten =
        options.max_age > 0 && std::max(clock - 1, steps) - found->second.stamp > options.max_age;
    return forgotten ? Known{} : found->second;
  }

  void apply(const Gradients& gradients) {
    for (const auto& [key, gradient] : gradients) {
      Known now = at(key, 0);
      if (++now.updates >= options.admit_at) now.weight -= gradient;
      now.stamp = clock;
      known[key] = now;
    }
  }

  SparseOptions options;
  std::map<Key, Known> known;
  std::int64_t clock = 0;
};

class Trial {
 public:
  Trial(const SparseOptions& options, unsigned seed)
      : options_(options), model_{options}, shard_(options), replica_(options), random_(seed) {}

  void act() {
    const unsigned choice = below(10);
    if (choice < 4) {
      update();
    } else if (choice < 8) {
      stage();
    } else {
      commit();
    }
    if (options_.max_shard_bytes != 0) REQUIRE(shard_.counts().bytes <= options_.max_shard_bytes);
    const std::vector<Key> keys = keys_of(some_gradients());
    REQUIRE(wrong_rows(shard_, keys, model_.clock + below(3) - 1) == 0);
  }

  void check_all() {
    const std::vector<std::byte> records =
        records_of(shard_, 0, record_bytes(options_) * (1 + below(50)) + 3);
    REQUIRE((records == records_of(replica_, 0)));
    const auto is_known = [&](const auto& pair) { return model_.at(pair.first, 0).updates > 0; };
    REQUIRE(records.size() == std::ranges::count_if(model_.known, is_known) * record_bytes(options_));
    REQUIRE(wrong_rows(shard_, keys_of(model_.known), 0) == 0);
  }

  /// Spreads the records over other shards, where one more update shows that counts and stamps came along.
  void check_resharding(int shards) {
    const std::vector<std::byte> records = records_of(shard_, 0);
    const std::size_t size = record_bytes(options_);
    SparseOptions unlimited = options_;
    unlimited.max_shard_bytes = 0;
    const std::int64_t step = ++model_.clock;
    Gradients ones;
    for (const auto& [key, known] : model_.known) ones[key] = 1;
    model_.apply(ones);

    for (int number = 0; number < shards; ++number) {
      SparseShard other(unlimited);
      std::vector<std::byte> share;
      for (std::size_t at = 0; at < records.size(); at += size) {
        Key key = 0;
        std::memcpy(&key, &records[at], sizeof key);
        if (shard_of(key, shards) == number) share.insert(share.end(), &records[at], &records[at] + size);
      }
      other.restore(share);
      other.restore(share);
      REQUIRE((other.counts().rows + other.counts().candidates) * size == share.size());
      Gradients own = ones;
      std::erase_if(own, [&](const auto& pair) { return shard_of(pair.first, shards) != number; });
      other.update(keys_of(own), floats_of(own).data(), {.lr = 1, .step = step});
      REQUIRE(wrong_rows(other, keys_of(own), step) == 0);
    }
  }

  [[nodiscard]] int refusals() const { return refusals_; }

 private:
  unsigned below(unsigned limit) { return random_() % limit; }

  /// Some keys are frequent, and the others come from a window that moves on.
  Gradients some_gradients() {
    Gradients gradients;
    for (unsigned count = below(20) == 0 ? below(3000) : below(200); count > 0; --count) {
      const Key key = below(3) == 0 ? below(100) - Key{50} : (model_.clock * 40 + below(4000)) << 32U;
      gradients[key] = static_cast<float>(below(9)) - 4;
    }
    return gradients;
  }

  static std::vector<Key> keys_of(const auto& map) {
    std::vector<Key> keys;
    keys.reserve(map.size());
    for (const auto& pair : map) keys.push_back(pair.first);
    return keys;
  }

  [[nodiscard]] std::vector<float> floats_of(const Gradients& gradients) const {
    std::vector<float> floats;
    for (const auto& [key, gradient] : gradients) floats.insert(floats.end(), options_.width, gradient);
    return floats;
  }

  [[nodiscard]] int wrong_rows(const SparseShard& shard, const std::vector<Key>& keys,
                               std::int64_t steps) const {
    const std::vector<float> rows = rows_of(shard, keys, options_.width, steps);
    int wrong = 0;
    for (std::size_t i = 0; i < keys.size(); ++i) {
      const float expected = model_.at(keys[i], steps).weight;
      wrong += std::count(&rows[i * options_.width], &rows[i * options_.width] + options_.width, expected) !=
               options_.width;
    }
    return wrong;
  }

  /// Now and then from a worker that lags.
  Update next_update() {
    const std::int64_t step = below(5) == 0 ? model_.clock - below(4) : model_.clock + 1 + below(2);
    model_.clock = std::max(model_.clock, step);
    return {.lr = 1, .step = step};
  }

  bool both_accept(const auto& change) {
    int refused = 0;
    for (SparseShard* shard : {&shard_, &replica_}) {
      try {
        change(*shard);
      } catch (const OutOfMemory&) {
        ++refused;
      }
    }
    REQUIRE(refused != 1);
    refusals_ += refused / 2;
    return refused == 0;
  }

  void update() {
    const Gradients gradients = some_gradients();
    const Update how = next_update();
    if (both_accept([&](SparseShard& shard) {
          shard.update(keys_of(gradients), floats_of(gradients).data(), how);
        })) {
      model_.apply(gradients);
    }
  }

  void stage() {
    if (below(10) == 0) start_round();
    const Gradients gradients = some_gradients();
    if (both_accept([&](SparseShard& shard) {
          shard.stage(round_, keys_of(gradients), floats_of(gradients).data());
        })) {
      for (const auto& [key, gradient] : gradients) sum_[key] += gradient;
    }
  }

  void commit() {
    double squares = 0;
    for (const auto& [key, gradient] : sum_)
      squares += gradient * gradient * static_cast<double>(options_.width);
    REQUIRE(shard_.staged_squares(round_) == squares);
    const Update how = next_update();
    const std::uint64_t bytes = shard_.counts().bytes;
    for (SparseShard* shard : {&shard_, &shard_, &replica_}) shard->commit(round_, how);
    REQUIRE(shard_.counts().bytes == bytes);
    model_.apply(sum_);
    start_round();
  }

  void start_round() {
    ++round_;
    sum_.clear();
  }

  SparseOptions options_;
  Model model_;
  SparseShard shard_;
  SparseShard replica_;
  std::mt19937 random_;
  std::uint64_t round_ = 1;
  Gradients sum_;
  int refusals_ = 0;
};

TEST_CASE("a shard behaves as a map, whatever it admits, forgets or refuses") {
  const std::int64_t width = GENERATE(1, 11);
  const std::int64_t admit_at = GENERATE(1, 2, 3);
  const std::int64_t max_age = GENERATE(0, 2, 25);
  const bool is_limited = GENERATE(false, true);
  CAPTURE(width, admit_at, max_age, is_limited);
  const std::uint64_t limit = admit_at == 1 && width > 1 ? 130'000 : 80'000;
  Trial trial({.width = width,
               .optimizer = SGD{},
               .initial_range = 0,
               .admit_at = admit_at,
               .max_age = max_age,
               .max_shard_bytes = is_limited ? limit : 0},
              static_cast<unsigned>(width + 20 * admit_at + 100 * max_age));
  for (int i = 1; i <= 500; ++i) {
    trial.act();
    if (i % 100 == 0) trial.check_all();
  }
  CHECK((trial.refusals() > 0) == is_limited);
  trial.check_resharding(static_cast<int>(admit_at + width % 3));
}

}  // namespace
}  // namespace gradwire::ps
