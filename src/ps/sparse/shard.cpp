#include "ps/sparse/shard.hpp"

#include <algorithm>
#include <array>
#include <optional>
#include <vector>

#include "ps/sparse/row_rule.hpp"
#include "ps/sparse/row_store.hpp"
#include "ps/sparse/scan.hpp"
#include "ps/sparse/staged_sum.hpp"

namespace gradwire::ps {
namespace {

using Keys = std::span<const Key>;
using Demand = RowStore::Demand;

/// So many rows stay in the cache from one pass over them to the next.
constexpr std::size_t block = 128;

Keys block_at(Keys keys, std::size_t first) {
  return keys.subspan(first, std::min(block, keys.size() - first));
}

}  // namespace

// A change first reserves all that its keys need. From there on nothing can fail.
class SparseShard::Impl {
 public:
  explicit Impl(const SparseOptions& options)
      : options_(options),
        width_(static_cast<std::size_t>(options.width)),
        row_bytes_(floats_per_key(options) * sizeof(float)),
        rule_(options),
        sum_(width_),
        store_(options, [this](Key key) { return sum_.contains(key); }) {}

  [[nodiscard]] const SparseOptions& options() const { return options_; }

  [[nodiscard]] SparseCounts counts() const {
    return {.rows = store_.rows().size(), .candidates = store_.candidates().size(), .bytes = store_.bytes()};
  }

  void read(Keys keys, std::int64_t steps, float* rows) const {
    std::array<std::byte*, block> entries;
    for (std::size_t first = 0; first < keys.size(); first += block) {
      const Keys some = block_at(keys, first);
      store_.rows().find(some, entries.data(), store_.head_bytes() + width_ * sizeof(float));
      for (std::size_t i = 0; i < some.size(); ++i, rows += width_) {
        if (store_.is_alive(entries[i], steps)) {
          std::copy_n(store_.floats_of(entries[i]), width_, rows);
        } else {
          rule_.start_weights(some[i], rows);
        }
      }
    }
  }

  void update(Keys keys, const float* gradients, const Update& update) {
    store_.advance_clock(update.step);
    if (!sum_.keys().empty() || !make_room_unseen(keys, keys.size())) make_room_for_update(keys);
    apply(keys, gradients, update);
  }

  void stage(std::uint64_t round, Keys keys, const float* gradients) {
    if (round != round_) drop_sum();
    round_ = round;
    sum_.add(keys, gradients, [this](Keys fresh) {
      if (const auto demand = make_room_unseen(fresh, sum_.keys().size())) {
        promised_ = *demand;
      } else {
        make_room_for_commit(fresh);
      }
    });
  }

  [[nodiscard]] double staged_squares(std::uint64_t round) const {
    return round == round_ ? sum_.squares() : 0;
  }

  void commit(std::uint64_t round, const Update& update) {
    store_.advance_clock(update.step);
    if (round != round_ || sum_.keys().empty()) return;
    apply(sum_.keys(), sum_.gradients(), update);
    drop_sum();
  }

  std::size_t scan(std::uint64_t& cursor, std::int64_t steps, std::span<std::byte> room) const {
    return scan_records(store_, options_, cursor, steps, room);
  }

  void restore(std::span<const std::byte> records) {
    drop_sum();
    restore_records(store_, options_, records);
  }

 private:
  [[nodiscard]] bool admits() const { return options_.admit_at > 1; }

  void drop_sum() {
    if (sum_.keys().empty()) return;
    sum_.clear();
    promised_ = {};
  }

  void locate(Keys keys, std::size_t wanted_row_bytes = 0) {
    rows_.resize(keys.size());
    candidates_.resize(keys.size());
    store_.rows().find(keys, rows_.data(), store_.head_bytes() + wanted_row_bytes);
    if (admits()) store_.candidates().find(keys, candidates_.data(), store_.head_bytes());
  }

  /// Reserves as if all keys were new, while those of the whole update are few beside the table. It spares a
  /// large table a pass of cache misses.
  std::optional<Demand> make_room_unseen(Keys keys, std::size_t keys_of_update) {
    if (keys_of_update * 32 > store_.rows().size()) return std::nullopt;
    Demand demand = promised_;
    for (const Key key : keys) {
      demand.rows.add(key);
      if (admits()) demand.candidates.add(key);
    }
    return store_.try_to_make_room(demand) ? std::optional(demand) : std::nullopt;
  }

  void make_room_for_update(Keys keys) {
    Demand promised;
    store_.make_room([&] {
      Demand demand;
      promised = promised_;
      locate(keys);
      for (std::size_t i = 0; i < keys.size(); ++i) {
        if (store_.is_alive(rows_[i])) continue;
        const std::int64_t count = count_so_far(i) + 1;
        if (count >= options_.admit_at) {
          if (rows_[i] == nullptr) demand.rows.add(keys[i]);
          continue;
        }
        if (candidates_[i] == nullptr) demand.candidates.add(keys[i]);
        // This update leaves it to the pending commit to admit the key.
        if (count + 1 == options_.admit_at && sum_.contains(keys[i])) promised.rows.add(keys[i]);
      }
      return demand += promised;
    });
    promised_ = promised;
  }

  void make_room_for_commit(Keys keys) {
    Demand promised;
    store_.make_room([&] {
      promised = promised_;
      locate(keys);
      for (std::size_t i = 0; i < keys.size(); ++i) {
        const bool has_row = rows_[i] != nullptr;
        if (!has_row && count_so_far(i) + 1 >= options_.admit_at) promised.rows.add(keys[i]);
        // The commit's step is not known yet, and by then any key may be forgotten.
        const bool is_new = !has_row && candidates_[i] == nullptr;
        if (admits() && (is_new || store_.ages())) promised.candidates.add(keys[i]);
      }
      return promised;
    });
    promised_ = promised;
  }

  [[nodiscard]] std::int64_t count_so_far(std::size_t i) const {
    return store_.is_alive(candidates_[i]) ? store_.count_of(candidates_[i]) : 0;
  }

  /// Counts an update of a located key that has no live row. Returns its row if that admits it.
  std::byte* admit(Key key, std::size_t i) {
    const std::int64_t count = count_so_far(i) + 1;
    if (count >= options_.admit_at) return rows_[i] != nullptr ? rows_[i] : store_.rows().insert(key);
    std::byte* const candidate = candidates_[i] != nullptr ? candidates_[i] : store_.candidates().insert(key);
    store_.count_of(candidate) = static_cast<std::uint32_t>(count);
    store_.touch(candidate);
    return nullptr;
  }

  /// Returns how many of the keys had no live row.
  std::size_t apply_block(Keys keys, const float* gradients, const Update& update) {
    locate(keys, row_bytes_);
    std::array<float*, block> targets;
    std::array<std::size_t, block> newcomers;
    std::size_t newcomer_count = 0;
    for (std::size_t i = 0; i < keys.size(); ++i) {
      std::byte* row = rows_[i];
      if (!store_.is_alive(row)) {
        row = admit(keys[i], i);
        newcomers[newcomer_count++] = i;
      }
      if (row != nullptr) store_.touch(row);
      targets[i] = row != nullptr ? store_.floats_of(row) : nullptr;
    }
    for (const std::size_t i : std::span(newcomers).first(newcomer_count)) {
      if (targets[i] != nullptr) rule_.start_row(keys[i], targets[i]);
    }
    rule_.apply({targets.data(), keys.size()}, gradients, update);

    // Some keys have gone over to the other map. Erasing moves entries, so it comes last.
    for (const std::size_t i : std::span(newcomers).first(newcomer_count)) {
      if (targets[i] == nullptr && rows_[i] != nullptr) store_.rows().erase(keys[i]);
      if (targets[i] != nullptr && candidates_[i] != nullptr) store_.candidates().erase(keys[i]);
    }
    return newcomer_count;
  }

  void apply(Keys keys, const float* gradients, const Update& update) {
    std::size_t newcomers = 0;
    for (std::size_t first = 0; first < keys.size(); first += block) {
      newcomers += apply_block(block_at(keys, first), gradients + first * width_, update);
    }
    // At this pace, forgotten keys hold about an eighth of the entries at most.
    store_.reclaim(8 * newcomers + keys.size() / 8 + 64);
  }

  SparseOptions options_;
  std::size_t width_;
  std::size_t row_bytes_;
  RowRule rule_;
  StagedSum sum_;
  std::uint64_t round_ = 0;
  /// Reserved for the commit of `sum_`, whose keys also keep the entries that they have.
  Demand promised_;
  RowStore store_;
  /// For each key of the last `locate`, its entry or null.
  std::vector<std::byte*> rows_;
  std::vector<std::byte*> candidates_;
};

SparseShard::SparseShard(const SparseOptions& options) {
  validate(options);
  impl_ = std::make_unique<Impl>(options);
}

SparseShard::~SparseShard() = default;

void SparseShard::read(Keys keys, std::int64_t steps, float* rows) const { impl_->read(keys, steps, rows); }

void SparseShard::update(Keys keys, const float* gradients, const Update& update) {
  impl_->update(keys, gradients, update);
}

void SparseShard::stage(std::uint64_t round, Keys keys, const float* gradients) {
  impl_->stage(round, keys, gradients);
}

double SparseShard::staged_squares(std::uint64_t round) const { return impl_->staged_squares(round); }

void SparseShard::commit(std::uint64_t round, const Update& update) { impl_->commit(round, update); }

SparseCounts SparseShard::counts() const { return impl_->counts(); }

std::size_t SparseShard::scan(std::uint64_t& cursor, std::int64_t steps, std::span<std::byte> room) const {
  return impl_->scan(cursor, steps, room);
}

void SparseShard::restore(std::span<const std::byte> records) { impl_->restore(records); }

void SparseShard::clear() { impl_ = std::make_unique<Impl>(impl_->options()); }

}  // namespace gradwire::ps
