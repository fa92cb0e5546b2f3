#include "cuda/shim/matrix_instructions.hpp"

#include <bit>
#include <cstring>

#include "cuda/shim/grid.hpp"

namespace gradwire::shim {
namespace {

struct Load {
  std::uint32_t* registers;
  const void* address;
};

/// Lanes 0 to 7 have the addresses of the first matrix's rows, and so on. Four lanes then share each row, or
/// with .trans each column.
template <bool trans>
void load(const WarpOperands& lanes) {
  const auto load_of = [&](int lane) { return *static_cast<Load*>(lanes[lane]); };
  std::uint16_t rows[4][8][8];
  for (int lane = 0; lane < 32; ++lane) {
    require_shared(load_of(lane).address, 16);
    std::memcpy(rows[lane / 8][lane % 8], load_of(lane).address, 16);
  }
  for (int lane = 0; lane < 32; ++lane) {
    for (int matrix = 0; matrix < 4; ++matrix) {
      const auto element = [&](int place) -> std::uint32_t {
        return trans ? rows[matrix][place][lane / 4] : rows[matrix][lane / 4][place];
      };
      load_of(lane).registers[matrix] = element(lane % 4 * 2) | element(lane % 4 * 2 + 1) << 16U;
    }
  }
}

/// Elements go from low to high.
float element_of(const std::uint32_t* registers, int i) {
  return std::bit_cast<float>(i % 2 == 0 ? registers[i / 2] << 16U : registers[i / 2] & 0xffff0000U);
}

void multiply(const WarpOperands& lanes) {
  float a[16][16];
  float b[16][8];
  for (int lane = 0; lane < 32; ++lane) {
    const auto& own = *static_cast<MmaRegisters*>(lanes[lane]);
    const int group = lane / 4;
    const int pair = lane % 4 * 2;
    for (int i = 0; i < 8; ++i) {
      const int row = i < 2 || (i >= 4 && i < 6) ? group : group + 8;
      a[row][pair + i % 2 + (i < 4 ? 0 : 8)] = element_of(own.a, i);
    }
    for (int i = 0; i < 4; ++i) b[pair + i % 2 + (i < 2 ? 0 : 8)][group] = element_of(own.b, i);
  }
  float product[16][8] = {};
  for (int row = 0; row < 16; ++row) {
    for (int k = 0; k < 16; ++k) {
      for (int column = 0; column < 8; ++column) product[row][column] += a[row][k] * b[k][column];
    }
  }
  for (int lane = 0; lane < 32; ++lane) {
    for (int i = 0; i < 4; ++i)
      static_cast<MmaRegisters*>(lanes[lane])->c[i] +=
          product[lane / 4 + (i < 2 ? 0 : 8)][lane % 4 * 2 + i % 2];
  }
}

}  // namespace

void ldmatrix_x4(std::uint32_t (&registers)[4], const void* address, bool trans) {
  Load own{registers, address};
  execute_as_warp(trans ? load<true> : load<false>, &own);
}

void mma_m16n8k16_bf16(MmaRegisters& registers) { execute_as_warp(multiply, &registers); }

}  // namespace gradwire::shim
