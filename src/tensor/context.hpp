#pragma once

#include <cstdint>
#include <optional>

#include <gradwire/context.hpp>

namespace gradwire {

inline constexpr int most_threads = 1024;

/// Where the samples in flight stand in a run. Random numbers are a function of this alone, so that a
/// sample's do not depend on which rank or micro-batch holds it.
struct SamplePosition {
  std::uint64_t seed = 0;
  std::uint64_t step = 0;
  /// The position of the first sample in the step's global batch.
  std::uint64_t first_sample = 0;
  /// Zero outside a step, where numbers come from the thread's generator instead.
  std::int64_t samples = 0;
};

class Tensor;

/// How batch norm sees other ranks' samples.
class BatchPeers {
 public:
  virtual ~BatchPeers() = default;

  /// Adds to a float64 tensor what the other ranks pass in their next call. `layer` is a parameter or
  /// buffer, if there is one, by which ranks can tell that they are at the same layer.
  virtual void add_up(const Tensor& sums, const Tensor& layer) = 0;
};

/// The calling thread's settings.
struct Context {
  /// Zero means all cores.
  int threads = 0;
  /// Unset, the variable decides.
  std::optional<bool> tf32;
  Precision precision = Precision::fp32;
  bool recording = true;
  bool training = false;
  SamplePosition position;
  /// Random tensors and masks drawn since `position` was set.
  std::uint64_t draws = 0;
  /// A trainer is adding up its parameters' gradients, and nothing else may touch them.
  bool gathering_gradients = false;
  /// Null unless batch norm is synchronised.
  BatchPeers* batch_peers = nullptr;
  /// `recompute` is running ops for the second time, so they must leave running statistics alone.
  bool repeating = false;
};

Context& context();

/// Gives the calling thread other settings while it lives.
class ContextScope {
 public:
  explicit ContextScope(const Context& settings) : saved_(context()) { context() = settings; }
  ~ContextScope() { context() = saved_; }
  ContextScope(const ContextScope&) = delete;
  ContextScope& operator=(const ContextScope&) = delete;

 private:
  Context saved_;
};

}  // namespace gradwire
