#pragma once

// From nccl-tests' flags to the rows of its table.

#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "benchmarks/collectives.hpp"
#include "benchmarks/sweep.hpp"

namespace gradwire::bench {

/// nccl-tests' names.
inline constexpr std::array<std::pair<std::string_view, DType>, 10> dtype_names{{
    {"int8", DType::int8},
    {"uint8", DType::uint8},
    {"int32", DType::int32},
    {"uint32", DType::uint32},
    {"int64", DType::int64},
    {"uint64", DType::uint64},
    {"half", DType::float16},
    {"float", DType::float32},
    {"double", DType::float64},
    {"bfloat16", DType::bfloat16},
}};
inline constexpr std::array<std::pair<std::string_view, ReduceOp>, 5> op_names{{
    {"sum", ReduceOp::sum},
    {"prod", ReduceOp::product},
    {"min", ReduceOp::min},
    {"max", ReduceOp::max},
    {"avg", ReduceOp::average},
}};

struct CollectiveOptions : SweepOptions {
  /// One of the names above, or "all".
  std::string dtype = "float";
  std::string op = "sum";
  /// A rank, or "all".
  std::string root = "0";
  /// Whose time counts: 0 rank 0's, 1 the mean, 2 the least, 3 the greatest.
  std::optional<int> average;
  int cycles = 1;
  /// As choose_device takes it.
  std::string device = "cpu";
  std::optional<std::string> algorithm;
  /// Zero leaves the stall timeout as it is.
  int timeout_seconds = 0;
};

struct Case {
  std::string_view dtype_name = "none";
  DType dtype = DType::uint8;
  std::string_view op_name = "none";
  ReduceOp op = ReduceOp::max;
  /// -1 if the collective has none.
  int root = -1;
  /// Of the larger buffer.
  std::size_t bytes = 0;
  /// The elements of a block, if there are blocks.
  std::size_t count = 0;
};

/// Throws InvalidArgument.
std::vector<Case> list_cases(const CollectiveKind& kind, const CollectiveOptions& options, int ranks);

}  // namespace gradwire::bench
