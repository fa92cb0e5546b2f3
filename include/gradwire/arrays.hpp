#pragma once

// IDX and .npy files. docs/data.md has the names, the formats and the limits.

#include <filesystem>

#include <gradwire/export.hpp>
#include <gradwire/splits.hpp>
#include <gradwire/tensor.hpp>

namespace gradwire {

/// Reads a folder of IDX or .npy files into memory and checks every sample. Of a validation folder it takes
/// the test files, or else the training files. Throws IoError, which names the file and the cause.
GRADWIRE_API DataSplits open_dataset(const std::filesystem::path& folder, const Validation& validation = {});

/// The array in a .npy file, in row-major order. Booleans become uint8, 16-bit integers int32 and 16-bit
/// floats float32. Throws IoError.
GRADWIRE_API Tensor load_npy(const std::filesystem::path& file);

}  // namespace gradwire
