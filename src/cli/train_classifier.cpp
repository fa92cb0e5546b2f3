// `mlp`, `cnn` and the ResNets, on pictures or arrays.

#include <fmt/format.h>

#include <algorithm>
#include <span>
#include <utility>

#include <gradwire/arrays.hpp>
#include <gradwire/ops.hpp>

#include "base/counted.hpp"
#include "base/fail.hpp"
#include "base/storage.hpp"
#include "base/utf8.hpp"
#include "cli/train_dense.hpp"
#include "cli/train_flags.hpp"
#include "models/folders/config.hpp"

namespace gradwire::cli {
namespace {

Defaults defaults_for(const TrainArguments& arguments, const ModelConfig& config) {
  const bool is_fresh = arguments.init.empty();
  if (!folders::is_resnet(config.name)) {
    if (!is_fresh) return {.adamw_lr = 5e-4, .sgd_lr = 0.005, .weight_decay = 0.05, .batch = 128};
    return {.adamw_lr = 5e-3, .sgd_lr = 0.05, .weight_decay = 0.05, .batch = 128, .warmup_share = 0.3};
  }
  // As many values as in 32 pictures of ImageNet's size, but enough samples for batch norm.
  constexpr std::int64_t enough = 16;
  const std::int64_t fitting =
      std::max<std::int64_t>(32 * 3 * 224 * 224 / folders::input_of(config).elements(), enough);
  const std::int64_t micro_batch = arguments.sync_batch_norm ? 0 : fitting;
  if (is_fresh)
    return {.adamw_lr = 2e-3,
            .sgd_lr = 0.05,
            .weight_decay = 0.05,
            .batch = 64,
            .micro_batch = micro_batch,
            .least_micro_batch = enough};
  return {.adamw_lr = 5e-4,
          .sgd_lr = 0.01,
          .weight_decay = 0.01,
          .batch = 32,
          .micro_batch = micro_batch,
          .least_micro_batch = enough};
}

/// Arrays that were standardised by their own statistics, as a trained model expects them instead.
class Restandardized final : public Dataset {
 public:
  Restandardized(std::shared_ptr<const Dataset> samples, const Preprocessing& from, const Preprocessing& to)
      : samples_(std::move(samples)),
        factor_(from.deviation / from.scale * to.scale / to.deviation),
        offset_((from.mean / from.scale * to.scale - to.mean) / to.deviation) {}

  [[nodiscard]] std::int64_t size() const override { return samples_->size(); }

  [[nodiscard]] Batch get(std::span<const std::int64_t> indices) const override {
    const Batch batch = samples_->get(indices);
    return {{"x", batch["x"] * factor_ + offset_}, {"y", batch["y"]}};
  }

 private:
  std::shared_ptr<const Dataset> samples_;
  double factor_;
  double offset_;
};

Problem on_arrays(const TrainArguments& arguments, ModelConfig config) {
  refuse_flags(arguments, picture_flags, "applies to pictures alone, and --data holds arrays");
  DataSplits data = open_dataset(arguments.data(), arguments.validation);
  if (data.classes == 0)
    fail("{} is a classifier, and the targets in {} are not integer labels", config.name, arguments.data());
  if (arguments.init.empty()) {
    config.input = data.input;
    config.preprocessing = data.preprocessing;
  } else {
    if (data.input != config.input) {
      fail("the samples in {} are {}, and the model in {} takes {}", arguments.data(), to_string(data.input),
           arguments.init, to_string(config.input));
    }
    for (std::shared_ptr<const Dataset>* split : {&data.train, &data.test}) {
      if (*split) *split = std::make_shared<Restandardized>(*split, data.preprocessing, config.preprocessing);
    }
  }
  if (config.classes != data.classes) {
    config.classes = data.classes;
    config.labels = folders::numbered_labels(data.classes);  // what the targets call them
  }
  return {config, data, counted(data.train->size(), "sample"), defaults_for(arguments, config)};
}

bool has_subfolders(const std::filesystem::path& path) {
  return storage::is_folder(path) &&
         std::ranges::any_of(storage::list_entries(path), &storage::Entry::is_folder);
}

void check_classes(const std::filesystem::path& data, const std::vector<std::string>& names) {
  for (const std::string& name : names) {
    if (!is_utf8(name))
      fail("the name of the folder {:?} in {} is not UTF-8, as a class's must be. Rename it", name,
           data.string());
  }
  if (names.size() > 1) return;
  const std::filesystem::path inner = data / names.front();
  fail("{} has only the class {:?}, and a classifier needs two or more{}", data.string(), names.front(),
       has_subfolders(inner) ? ". If they are inside it, use --data " + inner.string() : "");
}

std::string note_on_classes(std::span<const std::string> names) {
  const std::size_t shown = std::min<std::size_t>(names.size(), 5);
  return fmt::format("classes: {:?}{}", fmt::join(names.first(shown), ", "),
                     shown < names.size() ? fmt::format(" and {} more", names.size() - shown) : "");
}

Problem on_pictures(Communicator& world, const TrainArguments& arguments, ModelConfig config) {
  const TrainArguments::Pictures& flags = arguments.pictures;
  if (!config.pictures) config.pictures = {.size = folders::is_resnet(config.name) ? 224 : 64};
  if (flags.size) config.pictures->size = *flags.size;
  Augmentation augmentation = flags.augmentation;
  // ImageNet's small crops pay off only over many epochs.
  if (!arguments.init.empty()) augmentation.min_area = 0.5;
  const PictureSplits data = open_pictures(world, arguments.data(),
                                           {.settings = *config.pictures,
                                            .augmentation = augmentation,
                                            .validation = arguments.validation,
                                            .skip_unreadable = flags.skip_unreadable});
  check_classes(arguments.data(), data.class_names);
  config.classes = data.classes;
  config.labels = data.class_names;
  return {config,
          static_cast<const DataSplits&>(data),
          fmt::format("{} of {} classes", counted(data.train->size(), "picture"), data.classes),
          defaults_for(arguments, config),
          {note_on_classes(data.class_names)}};
}

}  // namespace

Problem pose_classification(Communicator& world, const TrainArguments& arguments, ModelConfig config) {
  const DataKind kind = kind_of_data(arguments.data());
  if (kind == DataKind::csv) {
    fail("{} takes pictures or arrays, and {} is CSV. For that, give --label COLUMN and no --model",
         config.name, arguments.data());
  }
  // What is neither goes to the likelier reader, which says what it looked for.
  const bool has_pictures =
      kind == DataKind::pictures || (kind != DataKind::arrays && folders::is_resnet(config.name));
  if (!arguments.init.empty() && has_pictures != config.pictures.has_value()) {
    fail("the model in {} takes {}, and {} holds none", arguments.init,
         config.pictures ? "JPEG or PNG pictures" : "arrays", arguments.data());
  }
  return has_pictures ? on_pictures(world, arguments, std::move(config))
                      : on_arrays(arguments, std::move(config));
}

}  // namespace gradwire::cli
