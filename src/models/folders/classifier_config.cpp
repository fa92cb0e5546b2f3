// The classifiers' config.json. Both dialects describe pictures as timm does, and arrays by "preprocessing".

#include <fmt/format.h>

#include <algorithm>
#include <charconv>

#include "data/pictures/limits.hpp"
#include "models/folders/config.hpp"
#include "models/folders/dialects.hpp"

namespace gradwire::folders {
namespace {

constexpr Limits<std::int64_t> class_limits{0, 1 << 20};
constexpr Limits<std::int64_t> extent_limits{1, 1 << 24};
constexpr std::int64_t max_sample_elements = 1 << 28;
constexpr Limits<double> any_float{-1e30, 1e30};
constexpr Limits<double> positive_float{1e-30, 1e30};

Json to_list(const Shape& shape) { return std::vector(shape.begin(), shape.end()); }

Shape read_shape(const Fields& fields, const std::string& key) {
  const std::vector<std::int64_t> extents = fields.sizes(key, extent_limits);
  double elements = 1;
  for (const std::int64_t extent : extents) elements *= static_cast<double>(extent);
  if (extents.empty() || extents.size() >= Shape::max_axes || elements > max_sample_elements)
    fields.refuse(key, "must have from 1 to 7 axes and at most 2^28 elements");
  return Shape(extents);
}

Preprocessing read_preprocessing(const Fields& fields) {
  return {fields.number("scale", any_float), fields.number("mean", any_float),
          fields.number("deviation", positive_float)};
}

Json to_object(const Preprocessing& steps) {
  return {{"scale", steps.scale}, {"mean", steps.mean}, {"deviation", steps.deviation}};
}

void read_colours(const Fields& fields, const std::string& key, Limits<double> limits,
                  std::array<double, 3>& to) {
  if (!fields.has(key)) return;
  std::vector<double> values = fields.numbers(key, limits);
  if (values.size() == 1) values.resize(to.size(), values[0]);
  if (values.size() != to.size()) fields.refuse(key, "must have a number for each of three colours");
  std::ranges::copy(values, to.begin());
}

/// What is absent has timm's default, which is that of PictureSettings.
PictureSettings read_pictures(const Fields& fields) {
  PictureSettings settings;
  if (fields.has("input_size")) {
    const Shape shape = read_shape(fields, "input_size");
    settings.size = shape[-1];
    if (shape != Shape{3, settings.size, settings.size} || settings.size > pictures::max_size)
      fields.refuse(
          "input_size",
          fmt::format("gradwire has only square pictures of three colours and at most {} pixels a side",
                      pictures::max_size));
  }
  fields.require("crop_mode", "center");
  settings.crop_pct = fields.number("crop_pct", {pictures::min_crop_pct, 1}, settings.crop_pct);
  if (fields.choice("interpolation", {"bicubic", "bilinear"}) == "bilinear")
    settings.interpolation = Interpolation::bilinear;
  read_colours(fields, "mean", any_float, settings.mean);
  read_colours(fields, "std", positive_float, settings.deviation);
  return settings;
}

Json to_object(const PictureSettings& settings) {
  return {{"input_size", {3, settings.size, settings.size}},
          {"crop_mode", "center"},
          {"crop_pct", settings.crop_pct},
          {"interpolation", settings.interpolation == Interpolation::bilinear ? "bilinear" : "bicubic"},
          {"mean", settings.mean},
          {"std", settings.deviation}};
}

/// What gives timm's transforms the same effect on a picture of the arrays' size.
Json timm_settings_for_arrays(const ModelConfig& config) {
  const auto [scale, mean, deviation] = config.preprocessing;
  const double white = 255 * scale;
  const auto channels = static_cast<std::size_t>(config.input[0]);
  return {{"input_size", to_list(config.input)},
          {"crop_pct", 1.0},
          {"mean", std::vector(channels, mean / white)},
          {"std", std::vector(channels, deviation / white)}};
}

/// The first files had their settings at the top.
Fields timm_settings(const Fields& fields) {
  return fields.has("pretrained_cfg") ? fields.object("pretrained_cfg") : fields;
}

/// A list, or a map from some of the indices.
std::vector<std::string> read_names(const Fields& fields, const std::string& key, std::int64_t classes) {
  if (!fields[key].is_object()) {
    std::vector<std::string> names = fields.texts(key);
    if (std::ssize(names) != classes) fields.refuse(key, "must have a name for each of num_classes");
    return names;
  }
  std::vector<std::string> names = numbered_labels(classes);
  for (const auto& [text, name] : fields[key].items()) {
    std::size_t index = names.size();
    const char* const end = text.data() + text.size();
    if (std::from_chars(text.data(), end, index).ptr != end || index >= names.size() || !name.is_string())
      fields.refuse(key, "must map indices below num_classes to names");
    names[index] = name.get<std::string>();
  }
  return names;
}

std::int64_t read_timm_classes(const Fields& fields) {
  return fields.size("num_classes", class_limits,
                     timm_settings(fields).size("num_classes", class_limits, 1000));
}

std::vector<std::string> read_timm_labels(const Fields& fields) {
  const Fields settings = timm_settings(fields);
  const std::int64_t classes = read_timm_classes(fields);
  if (fields.has("label_names")) return read_names(fields, "label_names", classes);
  for (const char* key : {"label_names", "labels"}) {
    if (settings.has(key)) return read_names(settings, key, classes);
  }
  return {};
}

/// timm passes these to the model's constructor, so each could make it another model.
void check_model_arguments(const Fields& arguments, const ModelConfig& config) {
  const Json ours{{"num_classes", config.classes},
                  {"in_chans", input_of(config)[0]},
                  {"global_pool", "avg"},
                  {"output_stride", 32},
                  {"drop_rate", 0},
                  {"drop_path_rate", 0},
                  {"drop_block_rate", 0}};
  for (const auto& [key, value] : arguments.all().items()) {
    if (key != "zero_init_last") arguments.require(key, Fields(ours)[key]);  // only fresh weights show it
  }
}

void write_timm_labels(const ModelConfig& config, Json& json) {
  Json& settings = json["pretrained_cfg"];
  for (const char* key : {"labels", "label_names", "label_descriptions"}) settings.erase(key);
  for (const char* key : {"label_names", "label_descriptions"}) json.erase(key);
  if (!config.labels.empty()) json["label_names"] = config.labels;
}

}  // namespace

ModelConfig read_timm_config(const Fields& fields) {
  std::vector<std::string> resnets = model_names();
  std::erase_if(resnets, std::not_fn(is_resnet));
  ModelConfig config{.name = fields.choice("architecture", resnets)};
  config.classes = read_timm_classes(fields);
  config.labels = read_timm_labels(fields);
  const Fields settings = timm_settings(fields);
  if (fields.has("preprocessing")) {
    config.input = read_shape(settings, "input_size");
    config.preprocessing = read_preprocessing(fields.object("preprocessing"));
  } else {
    config.pictures = read_pictures(settings);
  }
  fields.require("global_pool", "avg");
  settings.require("label_offset", 0);
  check_model_arguments(fields.object("model_args"), config);
  return config;
}

void write_timm_config(const ModelConfig& config, Json& json) {
  if (!Fields(json).has("pretrained_cfg")) json = {{"pretrained_cfg", Json::object()}};
  if (read_timm_classes(Fields(json)) != config.classes || read_timm_labels(Fields(json)) != config.labels)
    write_timm_labels(config, json);
  json["architecture"] = config.name;
  json["num_classes"] = config.classes;
  json.erase("model_args");
  json.erase("preprocessing");
  if (!config.pictures) json["preprocessing"] = to_object(config.preprocessing);

  Json& settings = json["pretrained_cfg"];
  if (settings["input_size"] != to_list(input_of(config))) {
    for (const char* key : {"test_input_size", "test_crop_pct", "pool_size", "test_pool_size"})
      settings.erase(key);
  }
  settings.update(config.pictures ? to_object(*config.pictures) : timm_settings_for_arrays(config));
  settings.update({{"num_classes", config.classes}, {"first_conv", "conv1"}, {"classifier", "fc"}});
}

ModelConfig read_classifier_config(const Fields& fields) {
  ModelConfig config{.name = fields["model"].get<std::string>()};
  if (fields.has("classes") && !fields.has("labels")) {
    config.classes = fields.size("classes", {1, class_limits.most});
  } else {
    config.labels = fields.texts("labels");
    config.classes = std::ssize(config.labels);
    if (config.labels.empty() || config.classes > class_limits.most)
      fields.refuse("labels", "must have from 1 to 2^20 names");
    if (fields.has("classes") && fields["classes"] != config.classes)
      fields.refuse("classes", "must be the number of labels");
  }
  if (fields.has("pictures")) {
    config.pictures = read_pictures(fields.object("pictures"));
  } else {
    config.input = read_shape(fields, "input");
    config.preprocessing = read_preprocessing(fields.object("preprocessing"));
  }
  return config;
}

void write_classifier_config(const ModelConfig& config, Json& json) {
  for (const char* key : {"classes", "labels", "pictures", "input", "preprocessing"}) json.erase(key);
  json["model"] = config.name;
  if (config.labels.empty()) {
    json["classes"] = config.classes;
  } else {
    json["labels"] = config.labels;
  }
  if (config.pictures) {
    json["pictures"] = to_object(*config.pictures);
  } else {
    json["input"] = to_list(config.input);
    json["preprocessing"] = to_object(config.preprocessing);
  }
}

}  // namespace gradwire::folders
