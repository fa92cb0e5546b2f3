#pragma once

// What a thread that reads data knows of whoever waits for it.

#include <chrono>
#include <cstdint>
#include <functional>

#include <gradwire/export.hpp>

namespace gradwire {

inline constexpr std::chrono::milliseconds data_poll_interval{100};

/// Calls the function of this thread's DataWaitScope, if there is one.
void poll_data_wait();

/// Makes this thread a loader's, for the rest of its life.
void become_reader(int threads, std::function<bool()> is_closing);

/// How many threads a dataset may keep busy: the loader's number, and elsewhere that of this thread's ops.
int reading_threads();

/// Calls `read` for each number below `count`, on up to `reading_threads`, of which the caller is one. Throws
/// what the lowest failing number threw. Between calls it heeds DataWaitScope and `is_data_unwanted`.
GRADWIRE_API void read_in_parallel(std::int64_t count, const std::function<void(std::int64_t)>& read);

}  // namespace gradwire
