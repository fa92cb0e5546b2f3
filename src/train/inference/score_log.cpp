#include "train/inference/score_log.hpp"

#include <optional>
#include <string>
#include <string_view>

#include "base/fail.hpp"
#include "base/storage.hpp"
#include "train/storage/recent_rows.hpp"
#include "train/storage/records.hpp"

namespace gradwire::train {
namespace {

/// A kill leaves the start of a row, and a power cut may leave zeros.
bool is_torn_row(std::string_view tail) {
  tail = tail.substr(0, tail.find('\0'));
  return step_of(tail) || std::string_view{R"({"step":)"}.starts_with(tail);
}

[[noreturn]] void refuse(const std::filesystem::path& file) {
  fail<IoError>("{} holds something else than an evaluator's rows. Move it away", file.string());
}

}  // namespace

ScoreLog::ScoreLog(const std::filesystem::path& run) : file_(run / scores_name) {
  constexpr std::uint64_t max_bytes = 1 << 30;
  if (!storage::exists(file_)) return;
  const std::string text = storage::read_file(file_, max_bytes);
  const std::string_view rows = std::string_view{text}.substr(0, text.rfind('\n', text.find('\0')) + 1);
  for (std::size_t row = 0; row < rows.size(); row = rows.find('\n', row) + 1) {
    const std::optional<std::int64_t> step = step_of(rows.substr(row));
    if (!step) refuse(file_);
    steps_.insert(*step);
  }
  if (!is_torn_row(std::string_view{text}.substr(rows.size()))) refuse(file_);
  if (rows.size() < text.size()) storage::write_file(file_, rows);
}

void ScoreLog::add(std::int64_t step, const Evaluation& means) {
  storage::append_file(file_, test_row(step, means));
  steps_.insert(step);
}

}  // namespace gradwire::train
