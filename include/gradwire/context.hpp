#pragma once

// How ops behave on the calling thread. Other threads have settings of their own.

#include <cstdint>
#include <memory>

#include <gradwire/device.hpp>
#include <gradwire/export.hpp>

namespace gradwire {

/// Restarts the generator behind `Tensor::uniform`, `Tensor::normal` and modules' initial weights. A thread
/// starts with seed 0.
GRADWIRE_API void set_seed(std::uint64_t seed);

/// Sets how many threads an op may use. Zero restores the default: the cores that this process may run on.
/// A Trainer uses its own number while it works.
GRADWIRE_API void set_threads(int threads);

/// Lets a GPU's products and convolutions round their inputs to TF32's 10 bits of mantissa, for speed. A
/// thread starts with GRADWIRE_TF32, which is off.
GRADWIRE_API void set_tf32(bool allowed);

/// Where new tensors and modules are made: the innermost `DeviceScope`'s device, or the CPU.
GRADWIRE_API Device current_device();

/// The stream on which ops of the current device are queued.
GRADWIRE_API Stream current_stream();

/// Waits for the ops that are queued on the current stream, and throws what their checks found. So does
/// anything that reads a GPU's tensor.
GRADWIRE_API void synchronize();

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

/// Whether dropout is active: inside a Trainer's step or a `TrainingMode`, and nowhere else.
GRADWIRE_API bool is_training();

/// While it lives, ops record no history.
class GRADWIRE_API NoGrad {
 public:
  NoGrad();
  ~NoGrad();
  NoGrad(const NoGrad&) = delete;
  NoGrad& operator=(const NoGrad&) = delete;

 private:
  bool was_recording_;
};

/// While it lives, `is_training` returns `training`.
class GRADWIRE_API TrainingMode {
 public:
  explicit TrainingMode(bool training = true);
  ~TrainingMode();
  TrainingMode(const TrainingMode&) = delete;
  TrainingMode& operator=(const TrainingMode&) = delete;

 private:
  bool was_training_;
};

}  // namespace gradwire
