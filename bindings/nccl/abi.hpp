#pragma once

// Version 10 of NCCL's interface to network plugins, which NCCL 2.26 and later read. NCCL installs no header
// for it.

#include <array>
#include <cstddef>
#include <cstdint>

namespace gradwire::nccl {

enum class Result : int {
  success = 0,
  system_error = 2,
  internal_error = 3,
  invalid_argument = 4,
  invalid_usage = 5,
  remote_error = 6
};

inline constexpr std::size_t handle_bytes = 128;

/// The kinds of memory, as bits.
inline constexpr int host_memory = 1;
inline constexpr int cuda_memory = 2;
inline constexpr int dma_buf_memory = 4;

using Logger = void (*)(int level, unsigned long subsystems, const char* file, int line, const char* format,
                        ...);
inline constexpr int warning_level = 2;
inline constexpr int info_level = 3;
inline constexpr unsigned long init_and_net_subsystems = 1 | 16;

struct Properties {
  const char* name;
  const char* pci_path;
  std::uint64_t chip;
  int memory_kinds;
  int registration_is_global;
  int always_needs_flush;
  int megabits_per_s;
  int port;
  float latency_us;
  int max_connections;
  int max_grouped_receives;
  int offload_type;
  int offload_version;
  int merged_device_count;
  std::array<int, 4> merged_devices;
  std::size_t max_p2p_bytes;
  std::size_t max_collective_bytes;
};
static_assert(sizeof(Properties) == 104);

struct Plugin {
  const char* name;
  Result (*init)(Logger logger, void* profiler);
  Result (*devices)(int* count);
  Result (*properties)(int device, Properties* properties);
  Result (*listen)(int device, void* handle, void** listener);
  Result (*connect)(int device, void* config, void* handle, void** connection, void** offload);
  Result (*accept)(void* listener, void** connection, void** offload);
  Result (*register_memory)(void* connection, void* data, std::size_t size, int kind, void** memory);
  Result (*register_dma_buf)(void* connection, void* data, std::size_t size, int kind, std::uint64_t offset,
                             int file, void** memory);
  Result (*deregister_memory)(void* connection, void* memory);
  Result (*send)(void* connection, void* data, std::size_t size, int tag, void* memory, void* profile,
                 void** request);
  Result (*receive)(void* connection, int count, void** data, std::size_t* sizes, int* tags, void** memories,
                    void** profiles, void** request);
  Result (*flush)(void* connection, int count, void** data, int* sizes, void** memories, void** request);
  Result (*test)(void* request, int* done, int* sizes);
  Result (*close_send)(void* connection);
  Result (*close_receive)(void* connection);
  Result (*close_listener)(void* listener);
  /// For offloading to the GPU and for merging devices.
  std::array<void*, 3> optional_functions;
};
static_assert(sizeof(Plugin) == 160);

}  // namespace gradwire::nccl
