#include "options.hpp"

namespace gradwire::python {
namespace {

/// Whether `value` is of this class of gradwire/_optimizers.py.
bool is_a(py::handle value, const char* name) {
  return py::isinstance(value, py::module_::import("gradwire._optimizers").attr(name));
}

const char* type_of(py::handle value) { return Py_TYPE(value.ptr())->tp_name; }

SGD sgd_from(py::handle rule) {
  SGD sgd;
  Fields(rule, "SGD")
      .read("lr", sgd.lr)
      .read("momentum", sgd.momentum)
      .read("weight_decay", sgd.weight_decay)
      .read("nesterov", sgd.nesterov);
  return sgd;
}

SparseOptimizer sparse_optimizer_from(py::handle rule, std::string_view what) {
  if (is_a(rule, "SGD")) return sgd_from(rule);
  if (Adagrad adagrad; is_a(rule, "Adagrad")) {
    Fields(rule, "Adagrad")
        .read("lr", adagrad.lr)
        .read("initial_accumulator", adagrad.initial_accumulator)
        .read("eps", adagrad.eps);
    return adagrad;
  }
  if (Adam adam; is_a(rule, "Adam")) {
    Fields(rule, "Adam")
        .read("lr", adam.lr)
        .read("beta1", adam.beta1)
        .read("beta2", adam.beta2)
        .read("eps", adam.eps);
    return adam;
  }
  if (FTRL ftrl; is_a(rule, "FTRL")) {
    Fields(rule, "FTRL").read("lr", ftrl.lr).read("beta", ftrl.beta).read("l1", ftrl.l1).read("l2", ftrl.l2);
    return ftrl;
  }
  refuse("{}: a sparse table's optimizer must be gradwire's SGD, Adagrad, Adam or FTRL, not {}", what,
         type_of(rule));
}

}  // namespace

Optimizer optimizer_from(py::handle rule, std::string_view what) {
  if (is_a(rule, "SGD")) return sgd_from(rule);
  if (!is_a(rule, "AdamW"))
    refuse("{}: the optimizer must be gradwire's SGD or AdamW, not {}", what, type_of(rule));
  AdamW adamw;
  Fields(rule, "AdamW")
      .read("lr", adamw.lr)
      .read("beta1", adamw.beta1)
      .read("beta2", adamw.beta2)
      .read("eps", adamw.eps)
      .read("weight_decay", adamw.weight_decay);
  return adamw;
}

SparseOptions sparse_options_from(py::handle given, std::string_view what) {
  if (!is_a(given, "SparseOptions"))
    refuse("{}: the options must be a gradwire.SparseOptions, not {}", what, type_of(given));
  SparseOptions options{.optimizer = sparse_optimizer_from(given.attr("optimizer"), what)};
  Fields(given, "SparseOptions")
      .read("width", options.width)
      .read("initial_range", options.initial_range)
      .read("seed", options.seed)
      .read("admit_at", options.admit_at)
      .read("max_age", options.max_age)
      .read("max_shard_bytes", options.max_shard_bytes);
  return options;
}

UpdateOptions update_options_from(py::handle given, std::string_view what) {
  UpdateOptions options;
  if (!given.attr("lr").is_none()) Fields(given, what).read("lr", options.lr.emplace());
  Fields(given, what).read("scale", options.scale);
  return options;
}

py::object to_python(const TrafficStats& stats) {
  return result("TrafficStats", stats.sent_bytes, stats.received_bytes, stats.staged_bytes);
}

py::object to_python(const SparseCounts& counts) {
  return result("SparseCounts", counts.rows, counts.candidates, counts.bytes);
}

}  // namespace gradwire::python
