// Layer norm and batch norm.

#include <array>
#include <atomic>
#include <cmath>

#include "base/log.hpp"
#include "tensor/checks.hpp"
#include "tensor/context.hpp"
#include "tensor/ops/fused.hpp"
#include "tensor/tape.hpp"

namespace gradwire {
namespace {

using kernels::Index;

/// The memory of a kernels::Standardiser.
class Statistics {
 public:
  Statistics(Device device, Index count) : both_(make_tensor(device, {2, count})) {}

  template <class Float = const float>
  [[nodiscard]] kernels::Standardiser<Float> view() const {
    return {data_of(both_), data_of(both_) + both_.shape()[1]};
  }

 private:
  Tensor both_;
};

/// A weight or a bias, or if there is none, one that changes nothing.
Tensor given_or(std::string_view op, std::string_view role, const Tensor& vector, float neutral, Index extent,
                const Tensor& x) {
  require_vector(op, vector, extent, role, x);
  return vector.defined() ? vector.detach() : Tensor::full({extent}, neutral, x.device());
}

void require_eps(std::string_view op, float eps) {
  if (!(eps >= 0) || std::isinf(eps)) fail("{}: eps must be finite and not negative, and is {}", op, eps);
}

void check_batch_norm(const Tensor& x, const RunningStatistics& running, const BatchNormOptions& options) {
  constexpr std::string_view op = "batch_norm";
  require_float(op, x);
  if (x.shape().axes() != 2 && x.shape().axes() != 4) {
    fail("{}: the input must be [batch, channels] or [batch, channels, height, width], not {}", op,
         to_string(x.shape()));
  }
  if (x.shape()[1] == 0) fail("{}: an input of shape {} has no channels", op, to_string(x.shape()));
  require_eps(op, options.eps);
  if (!(options.momentum >= 0 && options.momentum <= 1))
    fail("{}: the momentum {} is not from 0 to 1", op, options.momentum);
  require_vector(op, running.mean, x.shape()[1], "the running mean", x);
  require_vector(op, running.variance, x.shape()[1], "the running variance", x);
  if (running.mean.defined() != running.variance.defined())
    fail("{}: give both the running mean and the running variance, or neither", op);
  if (!running.batches.defined()) return;
  require_same_device(op, x, running.batches);
  if (running.batches.dtype() != DType::int64 || running.batches.shape().elements() != 1)
    fail("{}: the count of batches must be one int64", op);
}

/// Runs `kernel(double*)` for this rank's sums, and adds the other ranks' if asked.
template <class Kernel>
Tensor batch_sums(Device device, Index columns, bool with_peers, const Tensor& layer, const Kernel& kernel) {
  Tensor sums = Tensor::empty({2 * columns + 1}, DType::float64, device);
  kernel(data_of<double>(sums));
  if (with_peers && context().batch_peers != nullptr) context().batch_peers->add_up(sums, layer);
  return sums;
}

/// A single value has no statistics. It is no error while there are running ones, since a worker's share of
/// an epoch's last batch can be one sample.
bool uses_batch(Index rows, const RunningStatistics& running) {
  const bool has_running = running.mean.defined();
  if (has_running && !is_training()) return false;
  if (rows != 1 || (is_training() && context().batch_peers != nullptr)) return true;
  if (!has_running)
    fail("batch_norm: one value in each channel has no statistics, and there are no running ones");
  static std::atomic_flag warned;
  if (!warned.test_and_set()) {
    log(LogLevel::warning,
        "batch_norm: a batch has one value in each channel, so it is normalised by the running statistics, "
        "and does not move them. If all batches are so, give each worker and micro-batch more samples, or "
        "synchronise batch norm");
  }
  return false;
}

/// `x` and `residual` have their channels last.
Tensor normalise_channels(const Tensor& x, const RunningStatistics& running, const Tensor& weight,
                          const Tensor& bias, const BatchNormOptions& options, bool with_relu,
                          const Tensor& residual) {
  const Device device = x.device();
  const Index columns = x.shape()[1];
  const Index rows = x.shape().elements() / columns;
  const Tensor scale = given_or("batch_norm", "the weight", weight, 1, columns, x);
  const Tensor shift = given_or("batch_norm", "the bias", bias, 0, columns, x);
  const bool from_batch = uses_batch(rows, running);
  const bool with_peers = is_training() && from_batch;
  const Tensor layer = weight.defined() ? scale : running.mean;

  Tensor moments;
  if (from_batch) {
    moments = batch_sums(device, columns, with_peers, layer, [&](double* sums) {
      launch(device, kernels::BatchMoments{rows, columns, data_of(x), sums});
    });
  }
  const RunningStatistics used = from_batch && context().repeating ? RunningStatistics{} : running;
  const Statistics statistics(device, columns);
  launch(device, kernels::BatchStatistics{columns, data_of<double>(moments), options.momentum, options.eps,
                                          data_of(used.mean), data_of(used.variance),
                                          data_of<std::int64_t>(used.batches), statistics.view<float>()});

  const std::array operands{x, weight, bias, residual};
  const Tensor y = make_like(x);
  const Tensor passes =
      with_relu && is_recorded(operands) ? Tensor::empty(x.shape(), DType::uint8, device) : Tensor{};
  launch(device,
         kernels::BatchNorm{rows, columns, data_of(x), statistics.view(), data_of(scale), data_of(shift),
                            data_of(residual), with_relu, data_of(y), data_of<std::uint8_t>(passes)});

  auto backward = [=, x = x.detach()](const Tensor& dy, Gradients& inputs) {
    const kernels::BatchNormHistory history{
        rows, columns, data_of(x), statistics.view(), data_of<std::uint8_t>(passes), data_of(dy)};
    const std::array terms{inputs.blank(0), inputs.blank(1), inputs.blank(2), inputs.blank(3)};
    Tensor totals;
    if (from_batch || inputs.wants(1) || inputs.wants(2)) {
      totals = batch_sums(device, columns, with_peers, layer, [&](double* sums) {
        launch(device, kernels::BatchGradientSums{history, sums, data_of(terms[1]), data_of(terms[2])});
      });
    }
    if (inputs.wants(0) || inputs.wants(3)) {
      launch(device, kernels::BatchNormBackward{history, data_of(scale),
                                                from_batch ? data_of<double>(totals) : nullptr,
                                                data_of(terms[0]), data_of(terms[3])});
    }
    for (std::size_t i = 0; i < terms.size(); ++i) inputs.add(i, terms[i]);
  };
  return record(y, std::span<const Tensor>{operands}, std::move(backward));
}

Tensor with_channels_last(const Tensor& x) {
  return x.defined() && x.shape().axes() == 4 ? in_layout(x, Layout::channels_last) : x;
}

}  // namespace

Tensor layer_norm(const Tensor& input, const Tensor& weight, const Tensor& bias, float eps) {
  constexpr std::string_view op = "layer_norm";
  require_float(op, input);
  if (input.shape().axes() == 0 || input.shape()[-1] == 0)
    fail("{}: an input of shape {} has nothing along its last axis", op, to_string(input.shape()));
  require_eps(op, eps);
  const Tensor x = input.contiguous();
  const Index columns = x.shape()[-1];
  const Index rows = x.shape().elements() / columns;
  const Tensor scale = given_or(op, "the weight", weight, 1, columns, x);
  const Tensor shift = given_or(op, "the bias", bias, 0, columns, x);
  const Statistics statistics(x.device(), rows);
  const Tensor y = make_like(x);
  launch(x.device(), kernels::LayerNorm{rows, columns, eps, data_of(x), data_of(scale), data_of(shift),
                                        statistics.view<float>(), data_of(y)});

  auto backward = [rows, columns, scale, statistics, x = x.detach()](const Tensor& dy, Gradients& inputs) {
    const Tensor total = inputs.running_total(0);
    const std::array terms{total.defined() ? total : inputs.blank(0), inputs.blank(1), inputs.blank(2)};
    launch(dy.device(), kernels::LayerNormBackward{rows, columns, data_of(x), data_of(scale),
                                                   statistics.view(), data_of(dy), total.defined(),
                                                   data_of(terms[0]), data_of(terms[1]), data_of(terms[2])});
    for (std::size_t i = 0; i < terms.size(); ++i) inputs.add(i, terms[i]);
  };
  return record(y, {x, weight, bias}, std::move(backward));
}

Tensor batch_norm(const Tensor& x, const RunningStatistics& running, const Tensor& weight, const Tensor& bias,
                  const BatchNormOptions& options) {
  check_batch_norm(x, running, options);
  return normalise_channels(with_channels_last(x), running, weight, bias, options, false, {});
}

Tensor batch_norm_relu(const Tensor& x, const RunningStatistics& running, const Tensor& weight,
                       const Tensor& bias, const BatchNormOptions& options, const Tensor& residual) {
  check_batch_norm(x, running, options);
  if (residual.defined()) {
    require_float("batch_norm", residual);
    require_same_device("batch_norm", x, residual);
    if (residual.shape() != x.shape())
      fail("batch_norm: the residual has shape {}, and the input {}", to_string(residual.shape()),
           to_string(x.shape()));
  }
  return normalise_channels(with_channels_last(x), running, weight, bias, options, true,
                            with_channels_last(residual));
}

}  // namespace gradwire
