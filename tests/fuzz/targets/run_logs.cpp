// A run's metrics.jsonl, and then the same as its evaluator's scores.jsonl.

#include "fuzz/target.hpp"
#include "train/inference/score_log.hpp"
#include "train/storage/metrics_log.hpp"
#include "train/storage/writer_folder.hpp"

namespace gradwire::fuzz {
namespace {

void run(std::string_view input) {
  const std::uint8_t step = take_byte(input);
  const std::filesystem::path folder = file_with(input, "run/metrics.jsonl").parent_path();
  static const train::WriterFolder writer(folder, {});
  const train::RecentRows none;
  const train::RecentRows rows = train::MetricsLog(writer, none).continue_from(step, input.size() * 3 / 4);
  expect(input.substr(rows.start()).starts_with(rows.text()), "the rows that are kept are the file's");
  expect(rows.text().empty() || rows.text().ends_with('\n'), "they are whole");

  file_with(input, "run/scores.jsonl");
  const train::ScoreLog scores(folder);
}

const Named target("run_logs", run);

}  // namespace
}  // namespace gradwire::fuzz
