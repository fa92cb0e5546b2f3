#pragma once

#include <cstdint>
#include <string_view>

#include "base/storage.hpp"
#include "data/arrays/stored_array.hpp"

namespace gradwire {

inline constexpr std::string_view npy_magic = "\x93NUMPY";

/// Where and how a .npy file keeps its elements.
struct NpyLayout {
  StoredArray array;
  bool fortran_order = false;
  std::uint64_t offset = 0;
};

/// Reads the header, and checks it against the file's size.
NpyLayout read_npy_layout(const storage::InputFile& input);

}  // namespace gradwire
