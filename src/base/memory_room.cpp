#include "base/memory_room.hpp"

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <initializer_list>
#include <limits>
#include <optional>

#include "base/fail.hpp"

namespace gradwire {
namespace {

using Path = std::filesystem::path;

thread_local int leeways = 0;

struct CgroupFiles {
  const char* mount;
  const char* limit;
  const char* usage;
  const char* active_cache;
  const char* inactive_cache;
};

constexpr CgroupFiles version_1{"sys/fs/cgroup/memory", "memory.limit_in_bytes", "memory.usage_in_bytes",
                                "total_active_file", "total_inactive_file"};
constexpr CgroupFiles version_2{"sys/fs/cgroup", "memory.max", "memory.current", "active_file",
                                "inactive_file"};

std::optional<std::uint64_t> number_in(const Path& file) {
  std::uint64_t number = 0;
  if (std::ifstream input(file); input >> number) return number;
  return std::nullopt;
}

/// Adds up the lines "NAME NUMBER" that have one of the names.
std::optional<std::uint64_t> sum_in(const Path& file, std::initializer_list<std::string_view> names) {
  std::ifstream input(file);
  std::optional<std::uint64_t> sum;
  std::string name;
  for (std::uint64_t number = 0; input >> name >> number;) {
    if (std::ranges::find(names, name) != names.end()) sum = sum.value_or(0) + number;
    input.ignore(std::numeric_limits<std::streamsize>::max(), '\n');
  }
  return sum;
}

std::uint64_t minus(std::uint64_t from, std::uint64_t amount) { return from - std::min(from, amount); }

void tighten(MemoryRoom& room, std::uint64_t total, std::uint64_t free, const std::string& where) {
  const auto reserve = std::clamp<std::uint64_t>(total / 32, 16U << 20U, 1U << 30U) / (leeways > 0 ? 2 : 1);
  if (const std::uint64_t left = minus(free, reserve); left < room.bytes) room = {left, where};
}

// A container may see its own group as the top, and none of the folders on the way there.
void tighten_by_cgroups(MemoryRoom& room, const Path& root, const CgroupFiles& files, Path group) {
  for (;; group = group.parent_path()) {
    const Path folder = root / files.mount / group.relative_path();
    const auto limit = number_in(folder / files.limit);
    const auto usage = number_in(folder / files.usage);
    if (limit && usage) {
      const auto cache = sum_in(folder / "memory.stat", {files.active_cache, files.inactive_cache});
      tighten(room, *limit, minus(*limit, minus(*usage, cache.value_or(0))), "the cgroup " + group.string());
    }
    if (!group.has_relative_path()) return;
  }
}

}  // namespace

MemoryLeeway::MemoryLeeway() { ++leeways; }
MemoryLeeway::~MemoryLeeway() { --leeways; }
bool MemoryLeeway::is_granted() { return leeways > 0; }

MemoryRoom memory_room(const std::string& root) {
  MemoryRoom room;
  const Path proc = Path(root) / "proc";
  const auto total_kib = sum_in(proc / "meminfo", {"MemTotal:"});
  const auto free_kib = sum_in(proc / "meminfo", {"MemAvailable:"});
  if (total_kib && free_kib) tighten(room, *total_kib * 1024, *free_kib * 1024, "this host");

  std::ifstream membership(proc / "self/cgroup");
  for (std::string number, controllers, group; std::getline(membership, number, ':') &&
                                               std::getline(membership, controllers, ':') &&
                                               std::getline(membership, group);) {
    if (controllers.empty()) tighten_by_cgroups(room, root, version_2, group);
    if (controllers.find("memory") != std::string::npos) tighten_by_cgroups(room, root, version_1, group);
  }
  return room;
}

void require_host_memory(std::uint64_t bytes, std::string_view what) {
  const MemoryRoom room = memory_room();
  if (bytes <= room.bytes) return;
  fail<OutOfMemory>("{}: {} bytes are more than the {} that {} has to spare", what, bytes, room.bytes,
                    room.where);
}

}  // namespace gradwire
