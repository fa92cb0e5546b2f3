#pragma once

// What a process tells `gradwire run`, which cannot see it from outside.

#include <cstdint>
#include <filesystem>
#include <string_view>

#include <gradwire/export.hpp>

namespace gradwire::notices {

// A notice is the datagram "KEY WORD NUMBER". It goes to the abstract socket NAME, where the setting
// `launcher` is "NAME:KEY". Other users can see the name, but not the key.
inline constexpr std::string_view summons_word = "summons";
inline constexpr std::string_view era_word = "era";
inline constexpr std::string_view lead_word = "lead";
inline constexpr std::string_view timeout_word = "timeout";
inline constexpr std::string_view folder_word = "folder";

// These never block, and do nothing under another launcher.

/// This process has a place in an elastic job's next era, and goes to meet the others.
void announce_summons(std::int64_t era);

/// All of that era have met. So whoever has not announced its summons by now is out of the job.
void announce_era(std::int64_t era, bool is_rank_0);

/// The job's other processes did not come within the join timeout.
void announce_timeout();

/// A Trainer has accepted `folder`, so what it holds from now on is this job's own run.
GRADWIRE_API void announce_folder(const std::filesystem::path& folder);

/// Whether an earlier process of this job has announced it.
GRADWIRE_API bool is_own_folder(const std::filesystem::path& folder);

}  // namespace gradwire::notices
