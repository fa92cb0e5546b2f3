// What gradwire/_trainer.py is built on.

#include <pybind11/stl/filesystem.h>

#include <exception>
#include <memory>
#include <mutex>
#include <optional>
#include <shared_mutex>
#include <thread>
#include <utility>

#include <gradwire/binding/alias.hpp>
#include <gradwire/binding/bottleneck_name.hpp>
#include <gradwire/binding/data_wait.hpp>
#include <gradwire/evaluator.hpp>
#include <gradwire/predictor.hpp>
#include <gradwire/trainer.hpp>

#include "arrays.hpp"
#include "communicator.hpp"
#include "errors.hpp"
#include "module.hpp"
#include "options.hpp"
#include "tensor.hpp"

namespace gradwire::python {
namespace {

TrainerOptions options_from(py::handle given) {
  TrainerOptions options;
  std::optional<std::filesystem::path> out;
  std::optional<std::filesystem::path> trace;
  Fields(given, "Trainer")
      .read("out", out)
      .read("resume", options.resume)
      .read("clip_norm", options.clip_norm)
      .read("micro_batch", options.micro_batch)
      .read("seed", options.seed)
      .read("threads", options.threads)
      .read("checkpoint_every", options.checkpoint_every)
      .read("config", options.config)
      .read("max_skipped_steps", options.max_skipped_steps)
      .read("bucket_bytes", options.bucket_bytes)
      .read("tf32", options.tf32)
      .choose("strategy", options.strategy, {"allreduce", "ps", "sharded"})
      .read("staleness", options.staleness)
      .choose("compression", options.compression, {"none", "bf16", "int8"})
      .choose("precision", options.precision, {"fp32", "bf16"})
      .read("sync_batch_norm", options.sync_batch_norm)
      .read("kept_checkpoints", options.kept_checkpoints)
      .read("elastic", options.elastic)
      .read("min_workers", options.min_workers)
      .read("reproducible", options.reproducible)
      .read("balance", options.balance)
      .read("trace", trace)
      .read("trace_steps", options.trace_steps)
      .read("tensorboard", options.tensorboard);
  options.trace = trace.value_or("");
  options.out = out.value_or("");
  const py::object schedule = given.attr("schedule");
  Fields(schedule, "Schedule")
      .read("warmup_steps", options.schedule.warmup_steps)
      .choose("decay", options.schedule.decay, {"none", "cosine"})
      .read("total_steps", options.schedule.total_steps);
  return options;
}

Loss loss_from(const py::tuple& parts) {
  Loss loss = parts[0].cast<Tensor>();
  loss.weight = parts[1].cast<std::optional<double>>();
  loss.metrics = parts[2].cast<std::map<std::string, Tensor>>();
  if (!parts[3].is_none()) loss.predictions = {parts[3].cast<Tensor>(), parts[4].cast<Tensor>()};
  return loss;
}

using python::to_python;

py::object to_python(const std::optional<Evaluation>& means) {
  return means ? result("Evaluation", means->samples, means->loss, means->metrics) : py::none();
}

py::object to_python(const StepResult& step) {
  return result("StepResult", step.step, step.samples, step.loss, step.metrics, step.lr, step.skipped,
                step.gradient_norm, step.last_step, step.stop_requested);
}

py::object to_python(const EpochResult& epoch) {
  return result("EpochResult", epoch.epoch, to_python(epoch.train), to_python(epoch.test));
}

/// A host's name need not be valid UTF-8.
py::object text_of(const std::string& text) { return py::bytes(text).attr("decode")("utf-8", "replace"); }

py::object to_python(const Usage& usage) {
  py::list workers;
  for (const WorkerUsage& worker : usage.workers) {
    workers.append(result("WorkerUsage", worker.rank, text_of(worker.host), worker.device, worker.transport,
                          worker.samples, worker.seconds, worker.data, worker.compute, worker.waiting));
  }
  return result("Usage", workers, bottleneck_name(usage.bottleneck), text_of(usage.verdict));
}

py::object to_python(const FitResult& fit) {
  return result("FitResult", fit.steps, fit.loss, to_python(fit.test), fit.samples_per_s, fit.stopped,
                fit.stop_requested, to_python(fit.usage));
}

/// Gives a variable another value while it lives.
template <class Value>
class Override {
 public:
  Override(Value& variable, Value value)
      : variable_(variable), before_(std::exchange(variable, std::move(value))) {}
  Override(const Override&) = delete;
  Override& operator=(const Override&) = delete;
  ~Override() { variable_ = std::move(before_); }

 private:
  Value& variable_;
  Value before_;
};

/// It holds no Python object between calls, not even the loss, so that the garbage collector sees all cycles.
///
/// An elastic Trainer assigns to its communicator without the GIL. So it gets an alias, which Python's
/// follows whenever the calling thread comes back to Python.
class PyTrainer {
 public:
  PyTrainer(PyCommunicator& world, std::shared_ptr<Module> model, py::handle rule, py::handle given)
      : world_(world), model_(std::move(model)) {
    const Optimizer optimizer = optimizer_from(rule, "Trainer");
    TrainerOptions options = options_from(given);
    std::optional<std::string> device;
    Fields(given, "Trainer").read("device", device);
    is_elastic_ = options.elastic;
    trainer_ = world.call([&](Communicator& own) {
      Communicator& communicator = job_.emplace(alias_of(own));
      if (device) {
        DeviceChoice choice = choose_device(communicator, *device);
        options.device = choice.device;
        why_cpu_ = std::move(choice.why_cpu);
      }
      return std::make_unique<Trainer>(
          communicator, *model_, [this](const Batch& batch) { return run_loss(batch); }, optimizer, options);
    });
    follow_era();
  }

  PyTrainer(const PyTrainer&) = delete;
  PyTrainer& operator=(const PyTrainer&) = delete;
  ~PyTrainer() { destroy(); }

  py::object fit(py::handle loss, py::handle train, py::handle test, py::handle given) {
    FitOptions options;
    Fields(given, "fit")
        .read("epochs", options.epochs)
        .read("batch", options.batch)
        .read("steps", options.steps);
    const py::object on_step = given.attr("on_step");
    const py::object on_epoch = given.attr("on_epoch");
    if (!on_step.is_none()) options.on_step = [&](const StepResult& step) { call_back(on_step, step); };
    if (!on_epoch.is_none()) options.on_epoch = [&](const EpochResult& epoch) { call_back(on_epoch, epoch); };
    const auto fit_on = [&](const auto& data) {
      return to_python(
          call("fit", Phase::idle, loss, [&](Trainer& trainer) { return trainer.fit(data, options); }));
    };
    using Set = std::shared_ptr<Dataset>;
    using Stream = std::shared_ptr<DataStream>;
    if (py::isinstance<Dataset>(train)) return fit_on(DataSplits{train.cast<Set>(), test.cast<Set>()});
    return fit_on(StreamSplits{train.cast<Stream>(), test.cast<Stream>()});
  }

  py::object step(py::handle loss, const py::dict& fields) {
    const Batch batch = batch_from(fields);
    return to_python(call("step", Phase::idle, loss, [&](Trainer& trainer) { return trainer.step(batch); }));
  }

  py::object evaluate(py::handle loss, py::handle data, py::handle given) {
    EvaluateOptions options;
    Fields(given, "evaluate").read("batch", options.batch);
    const auto evaluate_on = [&](const auto& source) {
      return to_python(call("evaluate", Phase::in_callback, loss,
                            [&](Trainer& trainer) { return trainer.evaluate(source, options); }));
    };
    return py::isinstance<Dataset>(data) ? evaluate_on(data.cast<const Dataset&>())
                                         : evaluate_on(data.cast<const DataStream&>());
  }

  py::object usage() { return to_python(call("usage", Phase::idle, {}, std::mem_fn(&Trainer::usage))); }
  void save() { call("save", Phase::in_callback, {}, std::mem_fn(&Trainer::save)); }
  void synchronize() { call("synchronize", Phase::in_callback, {}, std::mem_fn(&Trainer::synchronize)); }

  /// From any thread, whatever call is under way.
  std::int64_t update(Predictor& predictor) {
    const Trainer& trainer = get();
    const std::shared_lock reading(readers_);
    return without_gil([&] { return predictor.update_from(trainer); });
  }

  void request_stop() {
    if (trainer_) trainer_->request_stop();
  }

  void close() {
    if (birthplace_.is_this_process()) require_phase("close", Phase::idle);
    destroy();
  }

  [[nodiscard]] Trainer& get() const {
    if (!trainer_) throw Cancelled("this Trainer is closed");
    if (!birthplace_.is_this_process()) refuse("a forked child cannot use its parent's Trainer");
    return *trainer_;
  }

  /// For what an elastic Trainer replaces as it regroups.
  [[nodiscard]] Trainer& get_at_rest(std::string_view name) const {
    Trainer& trainer = get();
    if (is_elastic_) require_phase(name, Phase::working);
    return trainer;
  }

  [[nodiscard]] const std::string& why_cpu() const { return why_cpu_; }

 private:
  /// Ever fewer calls may be made in each.
  enum class Phase : std::uint8_t { idle, in_callback, working };

  struct EraFollower {
    void operator()(PyTrainer* self) const { self->follow_era(); }
  };

  void require_phase(std::string_view name, Phase latest) const {
    if (phase_ == Phase::idle) return;
    if (caller_ != std::this_thread::get_id())
      refuse("{}: another thread is in a call of this Trainer", name);
    if (phase_ <= latest) return;
    refuse(
        "{}: this Trainer is in the middle of another call. Only on_step and on_epoch may use it then, to "
        "evaluate, save or synchronize; request_stop works anywhere",
        name);
  }

  template <class Body>
  std::invoke_result_t<Body, Trainer&> call(std::string_view name, Phase latest, py::handle loss, Body body) {
    Trainer& trainer = get();
    require_phase(name, latest);
    caller_ = std::this_thread::get_id();
    const Override phase(phase_, Phase::working);
    const Override current_loss(loss_, loss);
    const Override<std::optional<PythonError>> raised(first_raised_, {});
    const Grace grace;
    const DataWaitScope data_wait(Grace::throw_if_signalled);
    const std::unique_ptr<PyTrainer, EraFollower> on_return(this);
    return without_gil([&] {
      try {
        return body(trainer);
      } catch (const Regrouped&) {
        throw;
      } catch (const std::exception&) {
        if (const std::optional<PythonError> cause = python_cause()) throw PythonError(*cause);
        throw;
      }
    });
  }

  /// What Python raised in an earlier era has been done again since.
  void follow_era() {
    if (is_elastic_ && world_.follow(*job_)) first_raised_.reset();
  }

  /// What Python code raised on this rank, if that is behind the current exception. It is taken out, since
  /// the Trainer keeps its last exception, whose traceback would keep the Trainer.
  std::optional<PythonError> python_cause() {
    try {
      try {
        throw;
      } catch (const std::nested_exception& reworded) {
        reworded.rethrow_nested();
      }
    } catch (PythonError& error) {
      return std::move(error);
    } catch (const std::exception&) {
      return first_raised_;  // the communicator has failed before it could carry the news
    }
  }

  template <class Body>
  auto run_python(Body body) {
    try {
      return with_gil([&] {
        follow_era();
        try {
          return body();
        } catch (const py::error_already_set& error) {
          if (is_elastic_) throw_if_peer_lost(error);
          throw;
        }
      });
    } catch (const PythonError& error) {
      if (!first_raised_) first_raised_ = error;
      throw;
    }
  }

  Loss run_loss(const Batch& batch) {
    return run_python([&] {
      Grace::throw_if_signalled();
      return loss_from(loss_(fields_of(batch)));
    });
  }

  template <class Result>
  void call_back(py::handle callback, const Result& outcome) {
    run_python([&] {
      const Override phase(phase_, Phase::in_callback);
      callback(to_python(outcome));
    });
  }

  void destroy() noexcept {
    Trainer* const trainer = trainer_.release();
    if (!birthplace_.is_this_process()) return;  // its threads and its files are the parent's
    tear_down_without_gil([&] {
      const std::lock_guard no_readers(readers_);
      delete trainer;
      job_.reset();
    });
    model_.reset();
  }

  PyCommunicator& world_;
  std::optional<Communicator> job_;
  bool is_elastic_ = false;
  std::shared_ptr<Module> model_;
  std::unique_ptr<Trainer> trainer_;
  std::string why_cpu_;
  Birthplace birthplace_;
  /// Shared by calls of `update`, which `close` waits for.
  std::shared_mutex readers_;

  // The GIL guards these two.
  Phase phase_ = Phase::idle;
  std::thread::id caller_;

  // Of the call that is under way.
  py::handle loss_;
  std::optional<PythonError> first_raised_;
};

void follow_run(Module& model, py::handle loss, py::handle data, py::handle given) {
  std::filesystem::path run;
  ScoreOptions options{.interrupted = interrupted};
  std::optional<double> timeout;
  Fields(given, "score_checkpoints")
      .read("run", run)
      .read("batch", options.batch)
      .read("timeout", timeout)
      .read("config", options.config)
      .read("threads", options.threads)
      .choose("precision", options.precision, {"fp32", "bf16"});
  if (timeout) options.timeout = Seconds{*timeout};
  if (const py::object device = given.attr("device"); !device.is_none())
    options.device = device_from(device, "score_checkpoints");
  const py::object on_score = given.attr("on_score");
  if (!on_score.is_none()) {
    options.on_score = [&](std::int64_t step, const Evaluation& means) {
      with_gil([&] { on_score(step, to_python(means)); });
    };
  }
  const auto run_loss = [&](const Batch& batch) {
    return with_gil([&] { return loss_from(loss(fields_of(batch))); });
  };
  const auto score_on = [&](const auto& source) {
    const DataWaitScope data_wait(Grace::throw_if_signalled);
    without_gil([&] { score_checkpoints(run, model, run_loss, source, options); });
  };
  py::isinstance<Dataset>(data) ? score_on(data.cast<const Dataset&>())
                                : score_on(data.cast<const DataStream&>());
}

}  // namespace

void bind_trainer(py::module_& module) {
  py::class_<PyTrainer>(module, "TrainerHandle", py::is_final(), "What a gradwire.Trainer holds.")
      .def("fit", &PyTrainer::fit)
      .def("step", &PyTrainer::step)
      .def("evaluate", &PyTrainer::evaluate)
      .def("usage", &PyTrainer::usage)
      .def("save", &PyTrainer::save)
      .def("synchronize", &PyTrainer::synchronize)
      .def("update", &PyTrainer::update)
      .def("request_stop", &PyTrainer::request_stop)
      .def("close", &PyTrainer::close)
      .def("why_cpu", &PyTrainer::why_cpu)
      .def("steps", [](const PyTrainer& self) { return self.get().steps(); })
      .def("threads", [](const PyTrainer& self) { return self.get().threads(); })
      .def("device", [](const PyTrainer& self) { return to_string(self.get().device()); })
      .def("transport", [](const PyTrainer& self) { return self.get_at_rest("transport").transport(); })
      .def("pushed_bytes", [](const PyTrainer& self) { return self.get().pushed_bytes(); })
      .def("traffic", [](const PyTrainer& self) { return to_python(self.get_at_rest("traffic").traffic()); });
  module.def(
      "make_trainer",
      [](PyCommunicator& world, std::shared_ptr<Module> model, py::handle optimizer, py::handle options) {
        return std::make_unique<PyTrainer>(world, std::move(model), optimizer, options);
      },
      py::keep_alive<0, 1>());
  module.def("score_checkpoints", follow_run);
}

}  // namespace gradwire::python
