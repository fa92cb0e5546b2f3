#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include <gradwire/export.hpp>

namespace gradwire {

/// Where memory lives: the CPU, which is the default, or a GPU by CUDA's number for it.
struct Device {
  /// What kind of processor it is.
  enum class Kind : std::uint8_t { cpu, cuda };

  /// The two ways to name one.
  static constexpr Device cpu() { return {}; }
  static constexpr Device cuda(int index = 0) { return {Kind::cuda, index}; }

  [[nodiscard]] constexpr bool is_cpu() const { return kind == Kind::cpu; }

  Kind kind = Kind::cpu;
  int index = 0;

  bool operator==(const Device&) const = default;
};

/// "cpu" or "cuda:0".
GRADWIRE_API std::string to_string(Device device);

/// The queue of a device on which work is ordered: a cudaStream_t, where null is the default stream. The CPU
/// has none and ignores it.
struct Stream {
  void* handle = nullptr;

  bool operator==(const Stream&) const = default;
};

/// Where this thread makes new tensors and modules: the innermost `DeviceScope`'s device, or the CPU.
GRADWIRE_API Device current_device();

/// The stream of this thread's innermost `DeviceScope` on a GPU, or the default one.
GRADWIRE_API Stream current_stream();

/// While it lives, `device` is the current one, for CUDA too. Throws if it cannot be used.
class GRADWIRE_API DeviceScope {
 public:
  /// Keeps the device's stream: that of an outer scope, or the default one.
  explicit DeviceScope(Device device);

  /// Also queues the device's ops on `stream`, which must outlive the scope. They run after the ops before
  /// the scope and before those after it, so tensors may cross its edges freely.
  DeviceScope(Device device, Stream stream);
  ~DeviceScope();
  DeviceScope(const DeviceScope&) = delete;
  DeviceScope& operator=(const DeviceScope&) = delete;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace gradwire
