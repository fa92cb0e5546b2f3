#pragma once

// How ops behave on the calling thread. Other threads have settings of their own.

#include <cstdint>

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

/// What matrix products and convolutions multiply. Their sums and all tensors stay float32.
enum class Precision : std::uint8_t {
  fp32,
  /// Their inputs are rounded to bfloat16, and kept so for the backward pass, wherever that is faster.
  bf16,
};

/// Sets that. A thread starts with fp32.
GRADWIRE_API void set_precision(Precision precision);

/// Whether a device has instructions for bfloat16. On one that does not, `Precision::bf16` changes nothing.
GRADWIRE_API bool has_bf16(Device device = current_device());

/// Waits for what this thread has queued on any GPU, and throws what the ops' checks found. Reading a tensor
/// does the same for its GPU.
GRADWIRE_API void synchronize();

/// Whether dropout is active and batch norm learns: inside a Trainer's step or a `TrainingMode`, and nowhere
/// else.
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
