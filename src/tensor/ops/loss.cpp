#include <gradwire/ops.hpp>

#include "tensor/checks.hpp"
#include "tensor/objections.hpp"
#include "tensor/ops/broadcast.hpp"

namespace gradwire {
namespace {

using kernels::Requirement;

Tensor reduce(const Tensor& terms, const LossOptions& options) {
  if (options.reduction == Reduction::none) return terms;
  return options.reduction == Reduction::sum ? sum(terms) : mean(terms);
}

/// The same for terms that are zero where the label is ignored.
Tensor reduce_labelled(const Tensor& terms, const Tensor& labels, const LossOptions& options) {
  if (!options.ignore_index || options.reduction != Reduction::mean) return reduce(terms, options);
  return sum(terms) / sum(1 - equal(labels, static_cast<double>(*options.ignore_index)));
}

void refuse_ignore_index(std::string_view op, const LossOptions& options) {
  if (options.ignore_index) fail("{}: ignore_index is for integer labels of classes", op);
}

void require_same_shape(std::string_view op, const Tensor& prediction, const Tensor& target) {
  require_defined(op, target);
  require_same_device(op, prediction, target);
  if (prediction.shape() != target.shape()) {
    fail("{}: the target has shape {}, and the prediction {}", op, to_string(target.shape()),
         to_string(prediction.shape()));
  }
}

/// Checked int64 labels, or no tensor if the target is probabilities.
Tensor labels_in(const char* op, const Tensor& logits, const Tensor& target, const LossOptions& options) {
  require_axes(op, logits, 2, "the logits", "[samples, classes]");
  require_defined(op, target);
  require_same_device(op, logits, target);
  const Shape& shape = logits.shape();
  if (shape[1] == 0) fail("{}: logits of shape {} have no classes", op, to_string(shape));
  if (is_integer(target.dtype()) && target.shape() == Shape{shape[0]})
    return checked_indices(op, target, shape[1], Requirement::Kind::label, options.ignore_index);
  if (target.dtype() != DType::float32 || target.shape() != shape) {
    fail("{}: logits of shape {} need integer labels [{}] or float32 probabilities {}, not {} {}", op,
         to_string(shape), shape[0], to_string(shape), to_string(target.dtype()), to_string(target.shape()));
  }
  refuse_ignore_index(op, options);
  require_values(target, Requirement::probability(op));
  return {};
}

Tensor label_losses(const Tensor& logits, const Tensor& labels, std::int64_t ignored) {
  const std::int64_t samples = logits.shape()[0];
  const std::int64_t classes = logits.shape()[1];
  const Tensor losses = make_tensor(logits.device(), {samples});
  launch(logits.device(), kernels::CrossEntropy{samples, classes, data_of(logits),
                                                data_of<std::int64_t>(labels), ignored, data_of(losses)});
  return record(
      losses, {logits},
      [samples, classes, labels, ignored, logits = logits.detach()](const Tensor& dy, Gradients& inputs) {
        inputs.write(0, [&](float* dlogits) {
          launch(dy.device(),
                 kernels::CrossEntropyBackward{samples, classes, data_of(logits),
                                               data_of<std::int64_t>(labels), ignored, data_of(dy), dlogits});
        });
      });
}

}  // namespace

Tensor cross_entropy(const Tensor& logits, const Tensor& target, const LossOptions& options) {
  const Tensor labels = labels_in("cross_entropy", logits, target, options);
  if (!labels.defined()) return reduce(-sum(target * log_softmax(logits), 1), options);
  return reduce_labelled(label_losses(logits, labels, options.ignore_index.value_or(-1)), labels, options);
}

Tensor binary_cross_entropy_with_logits(const Tensor& logits, const Tensor& target,
                                        const LossOptions& options) {
  constexpr const char* op = "binary_cross_entropy_with_logits";
  require_float(op, logits);
  require_same_shape(op, logits, target);
  refuse_ignore_index(op, options);
  const Tensor wanted = cast(target, DType::float32);
  require_values(wanted, Requirement::probability(op));
  auto backward = [logits = logits.detach(), wanted = wanted.detach()](const Tensor& dy, Gradients& inputs) {
    if (inputs.wants(0)) inputs.add(0, dy * (sigmoid(logits) - wanted));
    if (inputs.wants(1)) inputs.add(1, -dy * logits);
  };
  const Tensor terms = combine(op, kernels::binary::BinaryCrossEntropy{}, logits, wanted);
  return reduce(record(terms, {logits, wanted}, std::move(backward)), options);
}

Tensor mse_loss(const Tensor& prediction, const Tensor& target, const LossOptions& options) {
  require_float("mse_loss", prediction);
  require_float("mse_loss", target);
  require_same_shape("mse_loss", prediction, target);
  refuse_ignore_index("mse_loss", options);
  return reduce(square(prediction - target), options);
}

Tensor accuracy(const Tensor& logits, const Tensor& target, const LossOptions& options) {
  const Tensor labels = labels_in("accuracy", logits, target, options);
  if (!labels.defined()) return reduce(equal(argmax(logits), argmax(target)), options);
  Tensor hits = equal(argmax(logits), labels);
  if (options.ignore_index) hits = hits * (1 - equal(labels, static_cast<double>(*options.ignore_index)));
  return reduce_labelled(hits, labels, options);
}

}  // namespace gradwire
