// Takes the reports of -fsanitize=alignment in builds that have no UBSan library.

#include <fmt/core.h>

#include "cuda/shim/grid.hpp"
#include "cuda/stand_in/device.hpp"

namespace gradwire::shim {

/// How the compilers' description of the access begins.
struct SourceLine {
  const char* file;
  std::uint32_t line;
};

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" [[noreturn]] void __ubsan_handle_type_mismatch_v1_abort(void* access, void* address) {
  const auto& [file, line] = *static_cast<const SourceLine*>(access);
  stand_in::misuse(fmt::format("misaligned address {} at {}:{}, in {}", address, file, line, kernel_name()));
}

}  // namespace gradwire::shim
