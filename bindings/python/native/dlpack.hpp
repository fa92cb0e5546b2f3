#pragma once

// The binary interface of DLPack 1. Debian's dlpack.h is older, and cannot say that an array is read-only.

#include <cstdint>

namespace gradwire::python::dlpack {

enum class DeviceKind : std::int32_t { cpu = 1, cuda = 2, pinned_host = 3, cuda_managed = 13 };
enum class Number : std::uint8_t {
  integer = 0,
  natural = 1,
  floating = 2,
  bfloat = 4,
  complex = 5,
  boolean = 6
};

struct Type {
  Number number;
  std::uint8_t bits;
  std::uint16_t lanes = 1;

  bool operator==(const Type&) const = default;
};

struct Tensor {
  void* data;
  DeviceKind device_kind;
  std::int32_t device_index;
  std::int32_t dimensions;
  Type type;
  std::int64_t* shape;
  /// In elements. Null means dense and row-major.
  std::int64_t* strides;
  std::uint64_t byte_offset;
};

/// What a capsule holds before version 1.
struct Legacy {
  static constexpr const char* capsule_name = "dltensor";
  static constexpr const char* used_capsule_name = "used_dltensor";

  Tensor tensor;
  void* context;
  void (*deleter)(Legacy*);
};

struct Versioned {
  static constexpr const char* capsule_name = "dltensor_versioned";
  static constexpr const char* used_capsule_name = "used_dltensor_versioned";
  static constexpr std::uint64_t read_only = 1;
  static constexpr std::uint64_t copied = 2;

  std::uint32_t major = 1;
  std::uint32_t minor = 0;
  void* context;
  void (*deleter)(Versioned*);
  std::uint64_t flags;
  Tensor tensor;
};

}  // namespace gradwire::python::dlpack
