#pragma once

#include <filesystem>

#include <gradwire/tensor.hpp>

namespace gradwire {

/// The array in a file of MNIST's format, gzipped or not.
Tensor load_idx(const std::filesystem::path& file);

}  // namespace gradwire
