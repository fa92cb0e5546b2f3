#pragma once

// What GCC makes of `#pragma omp parallel`. Every runtime has it, so our loops reach the one that oneDNN's
// do. Clang's form of the pragma reaches only LLVM's. NOLINTNEXTLINE(readability-identifier-naming)
extern "C" void GOMP_parallel(void (*body)(void*), void* data, unsigned threads, unsigned flags);

namespace gradwire::kernels::cpu {

/// Calls `body(data)` on each thread of an OpenMP team, this one included.
inline void run_on_team(int threads, void (*body)(void*), void* data = nullptr) {
  GOMP_parallel(body, data, static_cast<unsigned>(threads), 0);
}

}  // namespace gradwire::kernels::cpu
