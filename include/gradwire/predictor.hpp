#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>

#include <gradwire/context.hpp>
#include <gradwire/data.hpp>
#include <gradwire/export.hpp>
#include <gradwire/module.hpp>

namespace gradwire {

class Trainer;

/// How to predict.
struct PredictorOptions {
  /// Where to compute. The model moves there for good. Unset, it is where the model is.
  std::optional<Device> device;
  Precision precision = Precision::fp32;
  /// Runs at most this many samples at once, which bounds a call's working memory. Zero means no limit.
  std::int64_t micro_batch = 64;
  /// Threads for the ops of each call. Zero leaves it to the calling thread's `set_threads`.
  int threads = 0;
  /// See `set_tf32`. Unset, the calling thread's setting counts.
  std::optional<bool> tf32;
};

/// Runs the model on some samples, never none, and returns named results with a row for each.
using PredictFunction = std::function<Batch(const Batch& inputs)>;

/// Runs a model without history, dropout or a communicator. Any number of threads may call it at once.
class GRADWIRE_API Predictor {
 public:
  /// The model must outlive the Predictor, and nothing else may change it meanwhile. So it is not the one
  /// that a Trainer is training, but a second one, which `update_from` keeps up to date.
  explicit Predictor(Module& model, const PredictorOptions& options = {});
  Predictor(Predictor&& other) noexcept;
  Predictor& operator=(Predictor&& other) noexcept;
  ~Predictor();

  /// The model's `forward` for any number of samples, which lie along the first axis. The result is
  /// row-major, and on the device of `x`.
  [[nodiscard]] Tensor predict(const Tensor& x) const;

  /// The same for a model with several inputs or outputs, or to keep only a part of each result. The results
  /// are on the device of the first input.
  [[nodiscard]] Batch predict(const Batch& inputs, const PredictFunction& function) const;

  /// Copies the weights and buffers of the Trainer's latest whole step, and returns that step's number. Calls
  /// of `predict` that start afterwards use them, and those under way end with the old ones. Any thread of
  /// any one rank may call it, during a step too. Throws if the two models differ.
  std::int64_t update_from(const Trainer& trainer);

  /// Where it computes.
  [[nodiscard]] Device device() const;

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace gradwire
