#include "train/observing/trace_events.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <iterator>
#include <nlohmann/json.hpp>
#include <tuple>
#include <vector>

namespace gradwire::train {
namespace {

constexpr std::array<std::string_view, 7> track_names{
    "steps",       "ops",   "GPU launches, in host time", "transfers", "requests to servers",
    "compression", "loader"};

/// Perfetto tells threads apart by their ids alone. A rank has far fewer rows.
constexpr int ids_of_a_rank = 10'000;

/// Times are decimal microseconds. A double holds eighths exactly, so no reader's rounding can make two
/// neighbours overlap.
using Tick = std::chrono::duration<std::int64_t, std::ratio<1, 8'000'000>>;

double microseconds(Duration time) { return std::chrono::duration<double, std::micro>(time).count(); }

std::string quoted(const std::string& text) {
  return nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

/// Deals one track's slices to rows. They come by their starts, the longer first.
class Rows {
 public:
  /// Transfers that lie within each other are still no parts of each other.
  explicit Rows(Track track) : nests_(track != Track::transfers && track != Track::requests) {}

  std::size_t place(const TimeSlice& slice) {
    for (std::size_t row = 0;; ++row) {
      std::vector<Instant>& open = row < ends_.size() ? ends_[row] : ends_.emplace_back();
      while (!open.empty() && open.back() <= slice.start) open.pop_back();
      if (!open.empty() && !(nests_ && slice.end <= open.back())) continue;
      open.push_back(slice.end);
      return row;
    }
  }

  [[nodiscard]] std::size_t size() const { return ends_.size(); }

 private:
  bool nests_;
  /// For each row, those of the slices that are open, from the outermost.
  std::vector<std::vector<Instant>> ends_;
};

class EventWriter {
 public:
  explicit EventWriter(const TraceProcess& process)
      : process_(process), pid_(process.rank + 1), next_tid_(pid_ * ids_of_a_rank) {}

  std::string write(Timeline::Content& content) {
    write_process(content.truncated_at);
    for (TimeSlice& slice : content.slices) {
      slice.start = on_axis(slice.start);
      slice.end = std::max(on_axis(slice.end), slice.start);
    }
    // Of two that are equally long, the outer was recorded later.
    std::ranges::reverse(content.slices);
    std::ranges::stable_sort(content.slices, [](const TimeSlice& a, const TimeSlice& b) {
      return std::tie(a.track, a.start, b.end) < std::tie(b.track, b.start, a.end);
    });
    for (auto first = content.slices.begin(); first != content.slices.end();) {
      const auto end = std::ranges::upper_bound(content.slices, first->track, {}, &TimeSlice::track);
      write_track(first->track, std::ranges::subrange(first, end));
      first = end;
    }
    return std::move(text_);
  }

 private:
  /// The origin becomes the clock's epoch. Perfetto drops what comes before that.
  [[nodiscard]] Instant on_axis(Instant own) const {
    const Duration time = translate(own, process_.first_offset, process_.last_offset) - process_.origin;
    return Instant(std::chrono::floor<Tick>(std::max(time, Duration::zero())));
  }

  void write_process(std::optional<Instant> truncated_at) {
    const ClockOffset& first = process_.first_offset;
    const ClockOffset& last = process_.last_offset;
    write_metadata("process_name", next_tid_,
                   fmt::format(R"("name":{},"clock_offset_us":{:.3f},"clock_error_us":{:.3f})",
                               quoted(process_.name + (truncated_at ? ", truncated" : "")),
                               microseconds(last.offset), microseconds(std::max(first.error, last.error))));
    write_metadata("process_sort_index", next_tid_, fmt::format(R"("sort_index":{})", pid_));
    if (!truncated_at) return;
    fmt::format_to(
        std::back_inserter(text_),
        ",\n"
        R"({{"ph":"i","s":"p","pid":{},"tid":{},"ts":{},"name":"truncated: no room for more slices"}})",
        pid_, next_tid_, microseconds(on_axis(*truncated_at).time_since_epoch()));
  }

  void write_track(Track track, const auto& slices) {
    Rows rows(track);
    for (const TimeSlice& slice : slices) {
      fmt::format_to(std::back_inserter(text_),
                     ",\n"
                     R"({{"ph":"X","pid":{},"tid":{},"ts":{},"dur":{},"name":{})",
                     pid_, next_tid_ + rows.place(slice), microseconds(slice.start.time_since_epoch()),
                     microseconds(slice.end - slice.start), quoted(slice.name));
      text_ += slice.arguments.empty() ? "}" : fmt::format(R"(,"args":{{{}}}}})", slice.arguments);
    }
    for (std::size_t row = 0; row < rows.size(); ++row, ++next_tid_) {
      write_metadata("thread_name", next_tid_,
                     fmt::format(R"("name":"{}")", track_names.at(static_cast<std::size_t>(track))));
      write_metadata("thread_sort_index", next_tid_, fmt::format(R"("sort_index":{})", next_tid_));
    }
  }

  void write_metadata(std::string_view name, int tid, const std::string& arguments) {
    fmt::format_to(std::back_inserter(text_),
                   ",\n"
                   R"({{"ph":"M","pid":{},"tid":{},"name":"{}","args":{{{}}}}})",
                   pid_, tid, name, arguments);
  }

  const TraceProcess& process_;
  /// Zero would be the kernel's.
  int pid_;
  int next_tid_;
  std::string text_;
};

}  // namespace

std::string trace_events(Timeline::Content content, const TraceProcess& process) {
  return EventWriter(process).write(content);
}

}  // namespace gradwire::train
