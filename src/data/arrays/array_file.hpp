#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>

#include <gradwire/export.hpp>
#include <gradwire/tensor.hpp>

namespace gradwire {

/// An array that is read a few rows at a time. Throws IoError, which names the file.
class ArrayFile {
 public:
  virtual ~ArrayFile() = default;

  [[nodiscard]] virtual const Shape& shape() const = 0;

  /// `begin` to `end`, exclusive, along the first axis. Ascending calls are the quick ones.
  [[nodiscard]] virtual Tensor rows(std::int64_t begin, std::int64_t end) = 0;
};

/// A .npy file if it is named so, and otherwise IDX, gzipped or not. Only a .npy file in Fortran's order is
/// read whole.
GRADWIRE_API std::unique_ptr<ArrayFile> open_array(const std::filesystem::path& file);

}  // namespace gradwire
