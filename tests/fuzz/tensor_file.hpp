#pragma once

// An input as a safetensors file. Its length and checksum are made to fit, since a mutation would not.

#include <cstdint>
#include <string>

#include "fuzz/target.hpp"
#include "tensor/safetensors.hpp"

namespace gradwire::fuzz {

/// Of a header, a zero byte, and the elements.
inline Safetensors tensors_in(std::string_view input) {
  const std::string_view header = input.substr(0, input.find('\0'));
  const std::uint64_t length = header.size();
  std::string file(reinterpret_cast<const char*>(&length), sizeof length);
  file.append(header).append(input.substr(std::min(header.size() + 1, input.size())));
  return read_safetensors(file_with(file, "unsigned.safetensors"));
}

inline std::filesystem::path signed_file_with(const Safetensors& content, const std::filesystem::path& name) {
  std::filesystem::path file = file_with("", name);
  write_safetensors(file, content, Checksum::yes);
  return file;
}

}  // namespace gradwire::fuzz
