#pragma once

#include <optional>
#include <string>

namespace gradwire {

/// What the program that started this process has told it.
struct Launch {
  std::optional<int> rank;
  std::optional<int> size;
  std::optional<std::string> rendezvous;
  std::optional<std::string> job;
  /// The launcher itself listens at `rendezvous`.
  bool rendezvous_is_taken = false;
};

/// Reads torchrun's variables, which `gradwire run` sets too. All is empty if there is no launcher.
Launch read_launcher();

/// Throws if a launcher that we cannot read has started several tasks. Each would otherwise train alone.
void refuse_unread_launchers();

}  // namespace gradwire
