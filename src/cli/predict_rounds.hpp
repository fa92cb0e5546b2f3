#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>

#include "accord/texts.hpp"
#include "cli/predict_job.hpp"
#include "cli/predict_model.hpp"

namespace gradwire::cli {

/// The next inputs, a micro-batch for each worker.
struct Round {
  /// In a form that only `Rounds::answer` knows. Empty at the end.
  Texts inputs;
  /// The share of all work that is done after it.
  double progress = 0;
};

/// Which part of each round a worker takes.
struct Seat {
  int rank;
  int workers;

  template <class Item>
  [[nodiscard]] std::span<Item> share_of(std::span<Item> items) const {
    const std::size_t begin = items.size() * rank / workers;
    return items.subspan(begin, items.size() * (rank + 1) / workers - begin);
  }
};

struct Answers {
  /// One for each input, in order.
  std::string lines;
  std::int64_t answered = 0;
  std::int64_t skipped = 0;
};

/// Takes one kind of input to its lines. All but `answer` is for rank 0 alone.
class Rounds {
 public:
  virtual ~Rounds() = default;

  /// Takes the command line's paths. A misspelt one shows here, before any work is done.
  virtual void list(std::span<const std::string> paths) = 0;

  /// Whether this file is listed, under any name.
  [[nodiscard]] virtual bool reads(const std::filesystem::path& file) const = 0;

  [[nodiscard]] virtual Round deal(int workers) = 0;
  [[nodiscard]] virtual Answers answer(const Texts& inputs, Seat seat) = 0;
};

// Both keep their arguments by reference.

/// Of pictures, arrays and prompts. Rank 0 deals out names, and each worker reads its own.
std::unique_ptr<Rounds> rounds_of_samples(const PredictArguments& arguments, const LoadedModel& model);

/// Of CSV files. A row can be found only by reading all before it, so rank 0 reads them and deals out
/// tensors.
std::unique_ptr<Rounds> rounds_of_rows(const PredictArguments& arguments, const LoadedModel& model);

}  // namespace gradwire::cli
