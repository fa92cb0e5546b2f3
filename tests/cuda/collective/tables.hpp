#pragma once

#include <gradwire/parameter_server.hpp>

#include "cuda/collective/on_gpu.hpp"

namespace gradwire::testing {

/// Pushes and pulls a dense table in place in a mebibyte of `memory`. Throws if a result is wrong.
void check_dense_table(ParameterClient& client, GpuBytes& memory);

/// The same for a sparse one.
void check_sparse_table(ParameterClient& client, GpuBytes& memory);

}  // namespace gradwire::testing
