#pragma once

#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <exception>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include <gradwire/data.hpp>

#include "data/order.hpp"
#include "data/uploader.hpp"

namespace gradwire {

struct LoaderOptions {
  /// Samples in a step, over all ranks.
  std::int64_t batch = 1;
  int rank = 0;
  int ranks = 1;
  /// Shuffles each epoch. With none, samples come in the dataset's order, as for an evaluation.
  std::optional<std::uint64_t> seed;
  /// The steps to load, counted from zero and on through the epochs.
  Range steps;
  /// Where batches arrive, for the stream that the loader's maker has there.
  Device device;
};

/// This rank's part of one step's global batch.
struct Share {
  /// Has no fields if the share is empty: a Dataset is never asked for no samples.
  Batch batch;
  /// The position of its first sample in the global batch.
  std::int64_t first_sample = 0;
  /// The size of the global batch.
  std::int64_t global_samples = 0;
};

/// Reads a dataset ahead of its consumer, on one background thread, and sends it on to the device.
class Loader {
 public:
  /// It stops reading ahead at either bound, but always keeps two batches ready.
  static constexpr std::size_t max_batches_ahead = 16;
  static constexpr std::size_t max_bytes_ahead = 4 << 20;

  /// The dataset must outlive the loader. It may be empty only if there are no steps.
  Loader(const Dataset& dataset, const LoaderOptions& options);

  /// Waits for one `Dataset::get` at most.
  ~Loader();
  Loader(const Loader&) = delete;
  Loader& operator=(const Loader&) = delete;

  /// The next step's share, or nothing after the last step. Throws what the dataset threw for this step.
  std::optional<Share> next();

 private:
  struct Slot {
    Share share;
    std::exception_ptr error;
    std::size_t bytes = 0;
    /// Null on the CPU.
    std::unique_ptr<GpuEvent> arrived;
  };

  void read_ahead();
  Slot load(std::int64_t step);
  std::vector<std::int64_t> indices_at(std::int64_t epoch, Range positions);
  [[nodiscard]] bool is_full() const;
  [[nodiscard]] bool is_half_empty() const;

  const Dataset& dataset_;
  const LoaderOptions options_;
  const std::int64_t samples_;
  const Stream stream_;

  // The consumer's alone.
  std::int64_t next_step_;

  // The background thread's alone.
  std::vector<std::int64_t> order_;
  std::int64_t order_epoch_ = -1;

  std::mutex mutex_;
  std::condition_variable filled_;
  std::condition_variable drained_;
  std::deque<Slot> ready_;
  std::size_t ready_bytes_ = 0;
  bool closing_ = false;

  std::optional<Uploader> uploader_;  // goes before the batches that it may still be copying
  std::thread thread_;
};

}  // namespace gradwire
