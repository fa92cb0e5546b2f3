#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/storage.hpp"
#include "train/observing/event_format.hpp"
#include "train/storage/writer_folder.hpp"

namespace gradwire::train {

/// A run's event files, which together hold each curve once and in order of step. Every start from a step
/// cuts the old files off there, and begins a new one.
///
/// That is also what a TensorBoard needs which is running already. Its Python loader forgets points at a
/// start record, and stalls for good if its file is removed. Its Rust loader ignores that record, forgets a
/// curve's points when an earlier one comes, and goes on reading a file that has been replaced.
class EventFiles {
 public:
  explicit EventFiles(const WriterFolder& writer) : writer_(writer) {}

  /// Takes back all points after `step`, by the next `write`.
  void go_back_to(std::int64_t step);

  /// A value is left out if its curve has reached that step already.
  void add(std::vector<Point> points);

  [[nodiscard]] bool has_unwritten_points() const { return !waiting_.empty() || written_ < content_.size(); }

  /// If it throws, the next call makes up for it.
  void write();

 private:
  void cut_old_files(std::int64_t step);
  void encode(Point point);
  /// False if the file has to be replaced instead.
  bool append();
  std::unique_ptr<storage::LogFile> replace(const std::string& name, std::string_view content);

  const WriterFolder& writer_;
  std::optional<std::int64_t> pending_cut_;
  /// Where this writer's file takes over from the old ones.
  std::int64_t first_step_ = 0;
  std::vector<Point> waiting_;
  CurveEnds ends_;

  std::string name_;
  std::string content_;
  /// Null unless the file holds just the first `written_` bytes of `content_`.
  std::unique_ptr<storage::LogFile> file_;
  std::size_t written_ = 0;
};

}  // namespace gradwire::train
