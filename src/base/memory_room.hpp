#pragma once

// The kernel grants more memory than it has, and kills the process once the pages are used. So whoever takes
// much asks here first.

#include <cstdint>
#include <string>
#include <string_view>

#include <gradwire/export.hpp>

namespace gradwire {

struct MemoryRoom {
  /// What is free or only caches files, less a reserve for everything else that runs there.
  std::uint64_t bytes = UINT64_MAX;
  /// "this host", or "the cgroup /a/b".
  std::string where;
};

/// The tightest of the host and this process's cgroups, v1 or v2. `root` holds proc/ and sys/.
GRADWIRE_API MemoryRoom memory_room(const std::string& root = "/");

/// While it lives, this thread follows a decision that was made where there was room, as a replica does. So
/// it may use half of the reserve, and limits that a user has set give way.
class GRADWIRE_API MemoryLeeway {
 public:
  MemoryLeeway();
  MemoryLeeway(const MemoryLeeway&) = delete;
  MemoryLeeway& operator=(const MemoryLeeway&) = delete;
  ~MemoryLeeway();

  static bool is_granted();
};

/// Throws OutOfMemory, with `what` and the sizes, unless `bytes` more fit. Memory counts as taken only once
/// it has been written to. A call reads several files.
GRADWIRE_API void require_host_memory(std::uint64_t bytes, std::string_view what);

}  // namespace gradwire
