#include "train/observing/trace_file.hpp"

#include <algorithm>
#include <array>
#include <string>

#include "base/fail.hpp"
#include "base/storage.hpp"

namespace gradwire::train {
namespace {

using storage::Path;

/// By this a trace is known as ours.
constexpr std::string_view head = R"({"otherData":{"writer":"gradwire"},"traceEvents":[)";
constexpr std::string_view tail = "\n]}\n";

storage::Bytes bytes_of(std::string_view text) { return std::as_bytes(std::span{text}); }

void require_replaceable(const Path& file) {
  // The trace would take the place of the link itself, which may be /dev/stdout.
  if (!storage::is_remote(file) && !storage::read_link(file).empty())
    fail("trace: {} is a symbolic link. Name the file itself", file.string());
  if (!storage::exists(file)) return;
  const std::unique_ptr<storage::InputFile> old = storage::open_file(file);
  std::string start(std::min<std::uint64_t>(old->size(), head.size()), '\0');
  old->read(0, std::as_writable_bytes(std::span{start}));
  if (!start.empty() && start != head)
    fail("trace: {} exists and is no trace of gradwire's. Choose another name", file.string());
}

/// Of the files that a Trainer writes, only config.json and hidden ones are JSON.
bool is_free_in_run_folder(const Path& name) {
  return name.extension() == ".json" && name != "config.json" && !name.string().starts_with('.');
}

}  // namespace

void prepare_trace_file(const Path& file, const Path& out) {
  if (!file.has_filename()) fail("trace: {} names a folder, and must name a file", file.string());
  const Path folder = storage::folder_of(file);
  storage::make_folder(folder);
  if (!out.empty()) storage::make_folder(out);  // or neither could be told from the trace's
  if (!out.empty() && storage::are_same(folder, out) && !is_free_in_run_folder(file.filename())) {
    fail("trace: {} might be one of the run's own files. In its folder, take a name such as trace.json",
         file.string());
  }
  require_replaceable(file);
  storage::create_file(file);  // a temporary, which goes at once
}

void write_trace_file(const Path& file, std::string_view events) {
  storage::make_folder(storage::folder_of(file));  // an elastic run may have moved to another host
  require_replaceable(file);
  if (events.starts_with(',')) events.remove_prefix(1);
  storage::write_file(file, std::array{bytes_of(head), bytes_of(events), bytes_of(tail)});
}

}  // namespace gradwire::train
