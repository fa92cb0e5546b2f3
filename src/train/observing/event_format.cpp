#include "train/observing/event_format.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <charconv>
#include <cstring>
#include <optional>

#include "base/storage.hpp"
#include "train/observing/events.pb.h"

namespace gradwire::train {
namespace {

using std::chrono::system_clock;

constexpr std::string_view name_prefix = "events.out.tfevents.";

std::string name_for(std::int64_t second) { return fmt::format("{}{:010}.gradwire", name_prefix, second); }

std::optional<std::int64_t> second_in(std::string_view name) {
  if (!name.starts_with(name_prefix)) return std::nullopt;
  std::uint32_t second = 0;
  std::from_chars(name.data() + name_prefix.size(), name.data() + name.size(), second);
  return name == name_for(second) ? std::optional<std::int64_t>(second) : std::nullopt;
}

/// CRC-32C, masked. zlib has only the other polynomial.
std::uint32_t checksum_of(std::string_view bytes) {
  std::uint32_t crc = ~0U;
  for (const char byte : bytes) {
    crc ^= static_cast<std::uint8_t>(byte);
    for (int bit = 0; bit < 8; ++bit) crc = (crc >> 1U) ^ ((crc & 1U) * 0x82F63B78U);
  }
  return std::rotr(~crc, 15) + 0xA282EAD8U;
}

template <class Integer>
std::string bytes_of(Integer number) {
  static_assert(std::endian::native == std::endian::little);
  return {reinterpret_cast<const char*>(&number), sizeof number};
}

/// A record is the payload's length and the payload, each followed by its checksum.
std::string framed(std::string_view payload) {
  const std::string length = bytes_of<std::uint64_t>(payload.size());
  return fmt::format("{}{}{}{}", length, bytes_of(checksum_of(length)), payload,
                     bytes_of(checksum_of(payload)));
}

/// Takes a whole and sound record off the front of `bytes`.
std::optional<wire::Event> take_event(std::string_view& bytes) {
  constexpr std::size_t head = 12;
  std::uint64_t length = 0;
  if (bytes.size() < head) return std::nullopt;
  std::memcpy(&length, bytes.data(), sizeof length);
  const std::string payload{bytes.substr(head, length)};
  const std::string record = framed(payload);
  wire::Event event;
  if (!bytes.starts_with(record) || !event.ParseFromString(payload)) return std::nullopt;
  bytes.remove_prefix(record.size());
  return event;
}

wire::Event event_at(std::int64_t step, system_clock::time_point time = system_clock::now()) {
  wire::Event event;
  event.set_wall_time(std::chrono::duration<double>(time.time_since_epoch()).count());
  event.set_step(step);
  return event;
}

}  // namespace

std::vector<std::string> event_files_in(const std::filesystem::path& folder) {
  std::vector<std::string> names = storage::list_folder(folder);
  std::erase_if(names, [](const std::string& name) { return !second_in(name); });
  return names;
}

std::string next_event_file(std::span<const std::string> earlier) {
  const std::int64_t last = earlier.empty() ? 0 : second_in(earlier.back()).value_or(0);
  return name_for(std::max<std::int64_t>(system_clock::to_time_t(system_clock::now()), last + 1));
}

std::string version_record() {
  wire::Event event = event_at(0);
  event.set_file_version("brain.Event:2");
  return framed(event.SerializeAsString());
}

std::string start_record(std::int64_t step) {
  wire::Event event = event_at(step);
  event.mutable_session_log()->set_status(wire::SessionLog::START);
  return framed(event.SerializeAsString());
}

std::string point_record(const Point& point) {
  wire::Event event = event_at(point.step, point.time);
  for (const auto& [curve, number] : point.values) {
    wire::Summary::Value& value = *event.mutable_summary()->add_value();
    value.set_tag(curve);
    value.set_simple_value(static_cast<float>(number));
  }
  return framed(event.SerializeAsString());
}

std::size_t length_up_to(std::int64_t step, std::string_view file, CurveEnds& ends) {
  for (std::string_view rest = file;;) {
    const std::size_t length = file.size() - rest.size();
    const std::optional<wire::Event> event = take_event(rest);
    if (!event || (event->has_summary() && event->step() > step)) return length;
    for (const wire::Summary::Value& value : event->summary().value()) ends[value.tag()] = event->step();
  }
}

}  // namespace gradwire::train
