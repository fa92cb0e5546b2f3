#pragma once

// The names and bytes of TensorBoard's event files.

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace gradwire::train {

/// The values of some curves at one step.
struct Point {
  std::int64_t step = 0;
  /// By the curve's name, which is UTF-8.
  std::map<std::string, double> values;
  std::chrono::system_clock::time_point time = std::chrono::system_clock::now();
};

/// For each curve, the step of its last point.
using CurveEnds = std::map<std::string, std::int64_t>;

/// Those that gradwire has written, oldest first.
std::vector<std::string> event_files_in(const std::filesystem::path& folder);

/// Sorts after `earlier`, whatever the clocks of their hosts said: TensorBoard reads in order of name.
std::string next_event_file(std::span<const std::string> earlier);

/// What a file begins with.
std::string version_record();

/// Tells a reader to forget the points that it has from `step` on.
std::string start_record(std::int64_t step);

std::string point_record(const Point& point);

/// The length of a file up to its first point after `step`, or its first damage. Notes the points before
/// that in `ends`.
std::size_t length_up_to(std::int64_t step, std::string_view file, CurveEnds& ends);

}  // namespace gradwire::train
