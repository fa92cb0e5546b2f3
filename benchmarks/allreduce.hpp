#pragma once

#include <array>
#include <string>
#include <string_view>
#include <utility>

#include <gradwire/communicator.hpp>

#include "benchmarks/sweep.hpp"

namespace gradwire::bench {

/// nccl-tests' names.
inline constexpr std::array<std::pair<std::string_view, DType>, 8> dtype_names{{
    {"int8", DType::int8},
    {"uint8", DType::uint8},
    {"int32", DType::int32},
    {"uint32", DType::uint32},
    {"int64", DType::int64},
    {"uint64", DType::uint64},
    {"float", DType::float32},
    {"double", DType::float64},
}};
inline constexpr std::array<std::pair<std::string_view, ReduceOp>, 4> op_names{{
    {"sum", ReduceOp::sum},
    {"prod", ReduceOp::product},
    {"min", ReduceOp::min},
    {"max", ReduceOp::max},
}};

struct AllreduceOptions : SweepOptions {
  /// One of the names above, or "all".
  std::string dtype = "float";
  std::string op = "sum";
  /// Whose time counts: 0 rank 0's, 1 the mean, 2 the least, 3 the greatest.
  int average = 0;
  /// As choose_device takes it.
  std::string device = "cpu";
};

/// Measures every size and prints on rank 0. Throws at the end if a result was wrong.
void run_allreduce(const AllreduceOptions& options);

}  // namespace gradwire::bench
