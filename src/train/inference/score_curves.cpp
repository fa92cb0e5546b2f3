#include "train/inference/score_curves.hpp"

#include <string>

#include "base/storage.hpp"
#include "train/observing/curves.hpp"

namespace gradwire::train {

void ScoreCurves::add(std::int64_t step, const Evaluation& means) {
  try {
    std::string records;
    if (file_.empty()) {
      if (event_files_in(run_).empty()) return;
      const storage::Path folder = run_ / "evaluator";
      storage::make_folder(folder);
      file_ = folder / next_event_file(event_files_in(folder));
      records = version_record();
    }
    records += start_record(step) + point_record(point_of(validation_curves, step, means));
    storage::append_file(file_, records);
  } catch (const IoError& error) {
    file_.clear();
    warning_.give(error);
  }
}

}  // namespace gradwire::train
