#pragma once

// A program that links device_registration.cpp lets Soft-RoCE reach a stand-in for a GPU's memory, which the
// processor cannot touch. The program says where that memory's pages really are.

#include <dlfcn.h>

#include <cstddef>
#include <cstdint>

namespace gradwire::testing {

/// For registering by address, as with nvidia-peermem. Null leaves the address as it is.
std::byte* pages_at(void* address);

/// For registering a DMA-BUF. Null, with errno set, refuses it.
std::byte* pages_in(int file, std::uint64_t offset);

/// libibverbs' own function of that name.
template <class Function>
Function* real_verb(const char* name) {
  return reinterpret_cast<Function*>(dlsym(dlopen("libibverbs.so.1", RTLD_NOW | RTLD_NOLOAD), name));
}

}  // namespace gradwire::testing
