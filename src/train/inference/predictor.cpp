#include <algorithm>
#include <condition_variable>
#include <map>
#include <mutex>
#include <string_view>
#include <thread>
#include <utility>
#include <vector>

#include <gradwire/predictor.hpp>

#include "base/fail.hpp"
#include "base/log.hpp"
#include "nn/module_access.hpp"
#include "ps/embedding_bag_access.hpp"
#include "tensor/checks.hpp"
#include "tensor/context.hpp"
#include "tensor/impl.hpp"
#include "tensor/objections.hpp"
#include "tensor/transfer.hpp"
#include "train/inference/snapshots.hpp"
#include "train/setup/precision.hpp"
#include "train/step/micro_batches.hpp"

namespace gradwire {
namespace {

/// Gives a model's tensors new memory, at a moment when no call uses them. Whoever offers it never waits.
/// Calls that come meanwhile wait for those under way, or a busy model would never have such a moment.
class Changeover {
 public:
  explicit Changeover(std::span<const NamedTensor> tensors) : tensors_(tensors) {}

  /// While it lives, the tensors stay as they are.
  class Use {
   public:
    explicit Use(Changeover& changeover) : changeover_(changeover), is_nested_(changeover.enter()) {}
    ~Use() { changeover_.leave(); }
    Use(const Use&) = delete;
    Use& operator=(const Use&) = delete;

    /// This thread has another.
    [[nodiscard]] bool is_nested() const { return is_nested_; }

   private:
    Changeover& changeover_;
    bool is_nested_;
  };

  /// It takes the place of an earlier offer that still waits.
  void offer(std::vector<Tensor> values) {
    const std::lock_guard lock(mutex_);
    offered_ = std::move(values);
    change_if_idle();
  }

 private:
  bool enter() {
    std::unique_lock lock(mutex_);
    const bool is_nested = std::ranges::count(users_, std::this_thread::get_id()) > 0;
    if (!offered_.empty() && !is_nested)
      changed_.wait(lock, [&, seen = changes_] { return changes_ != seen; });
    users_.push_back(std::this_thread::get_id());
    return is_nested;
  }

  void leave() {
    const std::lock_guard lock(mutex_);
    users_.erase(std::ranges::find(users_, std::this_thread::get_id()));
    change_if_idle();
  }

  void change_if_idle() {
    if (offered_.empty() || !users_.empty()) return;
    for (std::size_t index = 0; index < tensors_.size(); ++index)
      *impl_of(tensors_[index].tensor).storage = *impl_of(offered_[index]).storage;
    offered_.clear();
    ++changes_;
    changed_.notify_all();
  }

  std::span<const NamedTensor> tensors_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<std::thread::id> users_;
  std::vector<Tensor> offered_;
  std::uint64_t changes_ = 0;
};

std::string describe(const Tensor& tensor) {
  return fmt::format("{} {}", to_string(tensor.dtype()), to_string(tensor.shape()));
}

/// For each of `own`, the place of its namesake among `trained`.
std::vector<std::size_t> match(std::span<const NamedTensor> own, std::span<const NamedTensor> trained) {
  std::map<std::string_view, std::size_t> unmatched;
  for (std::size_t place = 0; place < trained.size(); ++place) unmatched[trained[place].name] = place;
  std::vector<std::size_t> places;
  for (const auto& [name, tensor] : own) {
    const auto found = unmatched.extract(name);
    if (!found) fail("update_from: the Trainer's model has no '{}'", name);
    const Tensor& other = trained[places.emplace_back(found.mapped())].tensor;
    if (impl_of(other).storage == impl_of(tensor).storage) {
      fail("update_from: '{}' is the very tensor that the Trainer changes. Give the Predictor a second model",
           name);
    }
    if (other.dtype() != tensor.dtype() || other.shape() != tensor.shape()) {
      fail("update_from: '{}' is {} in the Trainer's model and {} in the Predictor's", name, describe(other),
           describe(tensor));
    }
  }
  if (!unmatched.empty()) fail("update_from: the Predictor's model has no '{}'", unmatched.begin()->first);
  return places;
}

/// The shape of a result shows only by computing one, and a model need not take an empty batch.
Batch one_blank_sample(const Batch& inputs, Device device) {
  Batch blank;
  for (const auto& [name, tensor] : inputs.fields())
    blank.add(name, Tensor::zeros(tensor.shape().with(0, 1), tensor.dtype(), device));
  return blank;
}

Batch results_of(const PredictFunction& function, const Batch& inputs) {
  Batch results = function(inputs);
  if (results.fields().empty()) fail("predict: the function returned no result");
  if (results.size() != inputs.size()) {
    fail("predict: {} samples gave a result of shape {}, which must have a row for each", inputs.size(),
         to_string(results.fields().front().tensor.shape()));
  }
  return results;
}

Batch room_like(const Batch& results, std::int64_t samples, Device device) {
  Batch room;
  for (const auto& [name, tensor] : results.fields())
    room.add(name, Tensor::empty(tensor.shape().with(0, samples), tensor.dtype(), device));
  return room;
}

void write_rows(const Batch& all, std::int64_t first, const Batch& part) {
  if (part.fields().size() != all.fields().size()) {
    fail("predict: the function returned {} results for the first samples, and {} for later ones",
         all.fields().size(), part.fields().size());
  }
  for (const auto& [name, rows] : part.fields()) {
    const Tensor& whole = all[name];
    if (rows.dtype() != whole.dtype() || rows.shape() != whole.shape().with(0, part.size())) {
      fail("predict: later samples gave {}, which does not fit a result of {}", describe(rows),
           describe(whole));
    }
    const Tensor place = view_of(whole, rows.shape(), first * (rows.shape().elements() / part.size()));
    overwrite(place, rows.device() == place.device() ? rows : rows.contiguous());
  }
}

PredictorOptions checked(PredictorOptions options, std::span<const NamedTensor> state) {
  if (options.micro_batch < 0)
    fail("Predictor: micro_batch is {}, and must be at least 0", options.micro_batch);
  if (options.threads < 0 || options.threads > most_threads)
    fail("Predictor: threads is {}, and must be from 0 to {}", options.threads, most_threads);
  train::validate("Predictor", options.precision);
  if (!options.device) options.device = state.empty() ? current_device() : state.front().tensor.device();
  return options;
}

}  // namespace

class Predictor::Impl {
 public:
  Impl(Module& model, const PredictorOptions& options)
      : model_(model),
        state_(ModuleAccess::state(model)),
        options_(checked(options, state_)),
        has_tables_(!BagAccess::bags_of(model).empty()) {
    const DeviceScope on_device(device());
    model.move_to(device());
    finish_work();
    if (const std::string warning = train::precision_warning(options.precision, device()); !warning.empty())
      write_log(LogLevel::warning, warning);
  }

  Batch predict(const Batch& inputs, const PredictFunction& function) {
    if (!function) fail("predict: the function is empty");
    if (inputs.fields().empty()) fail("predict: the batch has no fields");
    const Changeover::Use use(changeover_);
    std::unique_lock table_turn(table_turns_, std::defer_lock);
    if (has_tables_ && !use.is_nested()) table_turn.lock();
    const ContextScope scope(settings());
    const DeviceScope on_device(device());
    try {
      Batch results = compute(inputs, function);
      finish_work();
      return results;
    } catch (...) {
      forget_objections();  // or they would fail this thread's next call
      throw;
    }
  }

  std::int64_t update_from(const train::Snapshots& snapshots) {
    if (snapshots.table()) {
      fail("update_from: the rows of the table '{}' change while they are read, so they are of no one step",
           *snapshots.table());
    }
    const std::vector<std::size_t> places = match(state_, snapshots.originals());
    const std::lock_guard turn(update_turns_);
    const ContextScope scope(settings());
    const DeviceScope on_device(device());
    if (const std::optional<train::Snapshot> snapshot = snapshots.take(device(), version_)) {
      std::vector<Tensor> values(places.size());
      std::ranges::transform(places, values.begin(), [&](std::size_t at) { return snapshot->values[at]; });
      changeover_.offer(std::move(values));
      version_ = snapshot->version;
      step_ = snapshot->step;
    }
    return step_;
  }

  [[nodiscard]] const Module& model() const { return model_; }
  [[nodiscard]] Device device() const { return *options_.device; }

 private:
  [[nodiscard]] Context settings() const {
    return {.threads = options_.threads > 0 ? options_.threads : context().threads,
            .tf32 = options_.tf32 ? options_.tf32 : context().tf32,
            .precision = options_.precision,
            .recording = false};
  }

  /// Other threads' streams are ordered with nothing that this one has queued.
  void finish_work() const {
    if (!device().is_cpu()) synchronize();
  }

  [[nodiscard]] Batch compute(const Batch& inputs, const PredictFunction& function) const {
    const Device home = inputs.fields().front().tensor.device();
    if (inputs.size() == 0)
      return room_like(results_of(function, one_blank_sample(inputs, device())), 0, home);
    Batch all;
    train::for_each_micro_batch(inputs, options_.micro_batch, [&](const Batch& part, Range range) {
      const Batch results = results_of(function, part.to(device()));
      if (range.begin == 0) all = room_like(results, inputs.size(), home);
      write_rows(all, range.begin, results);
    });
    return all;
  }

  const Module& model_;
  const std::vector<NamedTensor> state_;
  const PredictorOptions options_;
  Changeover changeover_{state_};

  /// A table's client serves one thread at a time.
  const bool has_tables_;
  train::TurnLock table_turns_;

  /// It guards the two below, which describe the latest offer.
  train::TurnLock update_turns_;
  std::uint64_t version_ = 0;
  std::int64_t step_ = 0;
};

Predictor::Predictor(Module& model, const PredictorOptions& options)
    : impl_(std::make_unique<Impl>(model, options)) {}

Predictor::Predictor(Predictor&& other) noexcept = default;
Predictor& Predictor::operator=(Predictor&& other) noexcept = default;
Predictor::~Predictor() = default;

Tensor Predictor::predict(const Tensor& x) const {
  require_defined("predict", x);
  if (x.shape().axes() == 0) fail("predict: the input is a scalar, and needs an axis of samples");
  const auto forward = [&](const Batch& part) { return Batch{{"result", impl_->model()(part["x"])}}; };
  return impl_->predict({{"x", x}}, forward)["result"];
}

Batch Predictor::predict(const Batch& inputs, const PredictFunction& function) const {
  return impl_->predict(inputs, function);
}

std::int64_t Predictor::update_from(const Trainer& trainer) {
  return impl_->update_from(TrainerAccess::snapshots(trainer));
}

Device Predictor::device() const { return impl_->device(); }

}  // namespace gradwire
