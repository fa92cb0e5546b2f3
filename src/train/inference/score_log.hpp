#pragma once

#include <cstdint>
#include <filesystem>
#include <set>

#include <gradwire/trainer.hpp>

namespace gradwire::train {

inline constexpr const char* scores_name = "scores.jsonl";

/// An evaluator's rows, one for each step that it has scored.
class ScoreLog {
 public:
  /// Goes on after an earlier evaluator, and drops the half row that a kill may have left.
  explicit ScoreLog(const std::filesystem::path& run);

  [[nodiscard]] bool has(std::int64_t step) const { return steps_.contains(step); }
  void add(std::int64_t step, const Evaluation& means);

 private:
  std::filesystem::path file_;
  std::set<std::int64_t> steps_;
};

}  // namespace gradwire::train
