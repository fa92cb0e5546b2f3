#pragma once

// The collectives that can be measured: how each is called, and what it must leave behind.

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include <gradwire/communicator.hpp>

namespace gradwire::bench {

/// One rank's view of a call. Every buffer has `bytes`, which is nccl-tests' size.
struct Layout {
  int rank;
  int ranks;
  int root;
  std::size_t bytes;

  [[nodiscard]] std::size_t block_bytes() const { return bytes / ranks; }
};

/// Bytes of the output, and where they come from.
struct Stretch {
  static constexpr int all_ranks = -1;

  std::size_t at;
  std::size_t bytes;
  /// They are those at `from` in this rank's input, or in the reduction of all inputs.
  int rank;
  std::size_t from;
};

/// In place, the input is the output.
struct Operands {
  Buffer input;
  Buffer output;
  /// This rank's block of each.
  Buffer input_block;
  Buffer output_block;
  ReduceOp op;
  int root;
};

enum class Placement : bool { out_of_place, in_place };

struct CollectiveKind {
  /// The placements that the library's call has.
  enum class Places : std::uint8_t { in_place, out_of_place, both };

  std::string_view name;
  /// nccl-tests' spelling, if that is another.
  std::string_view alias{};
  bool has_data = true;
  bool reduces = false;
  bool has_root = false;
  /// A block a rank.
  bool has_blocks = false;
  int least_ranks = 1;
  Places places = Places::in_place;
  /// Bus bandwidth over algorithm bandwidth.
  double (*bus_factor)(double ranks);
  void (*call)(Communicator& world, const Operands& operands);
  std::vector<Stretch> (*result)(const Layout& layout);
  /// What a call that works only in place needs copied into its buffer, to stand in for one out of place.
  Stretch (*contribution)(const Layout& layout) = nullptr;
};

std::span<const CollectiveKind> collective_kinds();

}  // namespace gradwire::bench
