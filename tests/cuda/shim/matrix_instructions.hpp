#pragma once

// Two instructions of a whole warp, as the PTX manual describes them.

#include <cstdint>

#pragma GCC visibility push(default)
namespace gradwire::shim {

/// ldmatrix.sync.aligned.m8n8.x4{.trans}.shared.b16
void ldmatrix_x4(std::uint32_t (&registers)[4], const void* address, bool trans);

struct MmaRegisters {
  std::uint32_t a[4];
  std::uint32_t b[2];
  /// Also d.
  float c[4];
};

/// mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32
void mma_m16n8k16_bf16(MmaRegisters& registers);

}  // namespace gradwire::shim
#pragma GCC visibility pop
