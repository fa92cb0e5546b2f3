#pragma once

// A small file in a run's folder that says whose run it is, and whether it has ended.

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>

#include "train/storage/writer_folder.hpp"

namespace gradwire::train {

/// A process of a job that a launcher may run again.
struct Owner {
  /// Nothing if no launcher names the job.
  static std::optional<Owner> of_this_process();

  /// Whether this process does `earlier`'s work again. The next command of a script does not.
  [[nodiscard]] bool is_rerun_of(const Owner& earlier) const;
  [[nodiscard]] bool shares_submission_with(const Owner& other) const;

  bool operator==(const Owner&) const = default;

  /// By submission, of which there are two where launchers nest. Unset unless it rises with every rerun.
  std::map<std::string, std::optional<int>> attempts;
  /// A digest of the command line, which may hold secrets.
  std::uint64_t command = 0;
  std::uint64_t process = 0;
};

struct RunTag {
  /// A run that has failed or was killed stays `running`.
  enum class State : std::uint8_t { running, stopped, finished };

  /// A tag that is missing or unintelligible is that of nobody's running run.
  static RunTag read(const std::filesystem::path& run);
  void write(const WriterFolder& writer) const;

  bool operator==(const RunTag&) const = default;

  State state = State::running;
  std::optional<Owner> owner;
};

/// Whether the scheduler has started this process to go on with the run in this folder.
bool is_rerun_in(const std::filesystem::path& run);

}  // namespace gradwire::train
