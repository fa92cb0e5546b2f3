#pragma once

#include <filesystem>

#include <gradwire/tensor.hpp>

#include "data/arrays/stored_array.hpp"
#include "data/gzip_reader.hpp"

namespace gradwire {

/// Reads the header, and checks it against the file's size as far as that can be done.
StoredArray read_idx_header(GzipReader& input);

/// The array in a file of MNIST's format, gzipped or not.
Tensor load_idx(const std::filesystem::path& file);

}  // namespace gradwire
