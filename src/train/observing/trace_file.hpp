#pragma once

#include <filesystem>
#include <string_view>

namespace gradwire::train {

/// Makes the missing folders. Throws unless a trace can be written there without harm to another file, now
/// or when the run writes to `out`.
void prepare_trace_file(const std::filesystem::path& file, const std::filesystem::path& out);

/// `events` are those of `trace_events`, for one rank or several. Replaces nothing but a trace or an empty
/// file.
void write_trace_file(const std::filesystem::path& file, std::string_view events);

}  // namespace gradwire::train
