#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include <gradwire/export.hpp>

namespace gradwire {

/// Why a job cannot go on, in a form that can travel between ranks. The numbers are on the wire.
struct GRADWIRE_API Fault {
  enum class Kind : std::uint8_t { other = 0, lost = 1, mismatch = 2, timeout = 3, cancelled = 4 };

  /// Throws the matching exception, whose message starts with "`where`: ".
  [[noreturn]] void raise(std::string_view where) const;

  Kind kind = Kind::other;
  /// The rank that was lost.
  int rank = -1;
  std::string message;
};

/// `who` is a rank as Roster::describe gives it.
Fault lost_rank(int rank, std::string_view who, std::string_view cause);

/// Names both ranks and their calls, the lower rank first, so that either side words it alike.
Fault different_calls(int rank, std::string_view call, int other_rank, std::string_view other_call);

}  // namespace gradwire
