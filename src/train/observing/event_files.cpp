#include "train/observing/event_files.hpp"

#include <algorithm>
#include <iterator>
#include <utility>

#include "base/log.hpp"

namespace gradwire::train {

void EventFiles::go_back_to(std::int64_t step) {
  pending_cut_ = std::min(step, pending_cut_.value_or(step));
  std::erase_if(waiting_, [&](const Point& point) { return point.step > step; });
  file_.reset();
  content_.clear();
  written_ = 0;
}

void EventFiles::add(std::vector<Point> points) { std::ranges::move(points, std::back_inserter(waiting_)); }

void EventFiles::write() {
  if (pending_cut_) cut_old_files(*pending_cut_);
  pending_cut_.reset();
  for (Point& point : std::exchange(waiting_, {})) encode(std::move(point));
  if (written_ == content_.size()) return;
  if (!append()) file_ = replace(name_, content_);
  written_ = content_.size();
}

void EventFiles::cut_old_files(std::int64_t step) {
  constexpr std::uint64_t max_bytes = 1 << 30;
  const std::vector<std::string> names = event_files_in(writer_.run());
  ends_.clear();
  for (const std::string& name : names) {
    const std::string content = storage::read_file(writer_.run() / name, max_bytes);
    // A run from nothing has not even the old one's scores at step 0.
    const std::size_t length = length_up_to(step > 0 ? step : -1, content, ends_);
    // A predecessor may still hold the newest open.
    if (length < content.size() || name == names.back()) replace(name, content.substr(0, length));
  }
  name_ = next_event_file(names);
  first_step_ = step > 0 ? step + 1 : 0;
}

void EventFiles::encode(Point point) {
  std::erase_if(point.values, [&](const auto& value) {
    const auto end = ends_.find(value.first);
    return end != ends_.end() && end->second >= point.step;
  });
  if (point.values.empty()) return;
  for (const auto& [curve, value] : point.values) ends_[curve] = point.step;
  if (content_.empty()) content_ = version_record() + start_record(first_step_);
  content_ += point_record(point);
}

bool EventFiles::append() {
  auto file = std::move(file_);  // an append that fails can leave half a record
  if (!file) return false;
  writer_.require_office(name_);  // for the reader that has not let go of a replaced file
  try {
    file->append(std::string_view{content_}.substr(written_));
  } catch (const IoError& error) {
    log(LogLevel::debug, "replacing the file: {}", error.what());
    return false;
  }
  file_ = std::move(file);
  return true;
}

std::unique_ptr<storage::LogFile> EventFiles::replace(const std::string& name, std::string_view content) {
  std::unique_ptr<storage::LogFile> file;
  // TensorBoard would show a draft that has an event file's name as another run.
  writer_.write(name, "curves", [&](const storage::Path& draft) {
    storage::write_file(draft, content);
    file = storage::open_log(draft);
  });
  return file;
}

}  // namespace gradwire::train
