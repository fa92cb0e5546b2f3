// What gradwire/_models.py and _model_config.py are built on.

#include <fmt/format.h>

#include <string>

#include <gradwire/pretrained.hpp>

#include "data.hpp"
#include "module.hpp"
#include "modules.hpp"
#include "options.hpp"
#include "tensor.hpp"

namespace gradwire::python {
namespace {

using namespace py::literals;
using Path = const std::filesystem::path&;

GptOptions gpt_from(py::handle given) {
  GptOptions gpt;
  Fields(given, "GptOptions")
      .read("vocabulary", gpt.vocabulary)
      .read("length", gpt.length)
      .read("width", gpt.width)
      .read("heads", gpt.heads)
      .read("layers", gpt.layers)
      .read("hidden", gpt.hidden)
      .choose("gelu", gpt.gelu, {"exact", "tanh"})
      .read("eps", gpt.eps)
      .read("embedding_dropout", gpt.embedding_dropout)
      .read("attention_dropout", gpt.attention_dropout)
      .read("residual_dropout", gpt.residual_dropout);
  return gpt;
}

ModelConfig config_from(py::handle given) {
  ModelConfig config;
  Extents input;
  Fields(given, "ModelConfig")
      .read("name", config.name)
      .read("classes", config.classes)
      .read("labels", config.labels)
      .read("input", input)
      .read("recompute", config.recompute)
      .read("source", config.source)
      .read("companions", config.companions);
  config.input = Shape(input);
  Fields(given.attr("preprocessing"), "Preprocessing")
      .read("scale", config.preprocessing.scale)
      .read("mean", config.preprocessing.mean)
      .read("deviation", config.preprocessing.deviation);
  if (const py::object pictures = given.attr("pictures"); !pictures.is_none())
    config.pictures = picture_settings_from(pictures);
  config.gpt = gpt_from(given.attr("gpt"));
  if (config.name == "gpt2") config.gpt.names = GptOptions::Names::transformers;
  if (const py::object columns = given.attr("columns"); !columns.is_none())
    config.columns = columns_from(columns);
  Fields(given.attr("tabular"), "TabularOptions")
      .read("hidden", config.tabular.hidden)
      .read("dropout", config.tabular.dropout);
  return config;
}

py::float_ shortest(float value) { return py::str(fmt::to_string(value)); }

py::object settings_of(const PictureSettings& settings) {
  return make("PictureSettings", "size"_a = settings.size, "crop_pct"_a = settings.crop_pct,
              "interpolation"_a = settings.interpolation == Interpolation::bicubic ? "bicubic" : "bilinear",
              "mean"_a = py::tuple(py::cast(settings.mean)),
              "deviation"_a = py::tuple(py::cast(settings.deviation)));
}

py::object options_of(const GptOptions& gpt) {
  return make("GptOptions", "vocabulary"_a = gpt.vocabulary, "length"_a = gpt.length, "width"_a = gpt.width,
              "heads"_a = gpt.heads, "layers"_a = gpt.layers, "hidden"_a = gpt.hidden,
              "gelu"_a = gpt.gelu == GeluForm::exact ? "exact" : "tanh", "eps"_a = shortest(gpt.eps),
              "embedding_dropout"_a = shortest(gpt.embedding_dropout),
              "attention_dropout"_a = shortest(gpt.attention_dropout),
              "residual_dropout"_a = shortest(gpt.residual_dropout));
}

py::object config_of(const ModelConfig& config) {
  py::dict companions;
  for (const auto& [name, content] : config.companions) companions[py::str(name)] = py::bytes(content);
  return make("ModelConfig", "name"_a = config.name, "classes"_a = config.classes,
              "labels"_a = py::tuple(py::cast(config.labels)),
              "pictures"_a = config.pictures ? settings_of(*config.pictures) : py::none(),
              "input"_a = tuple_of(config.input), "preprocessing"_a = to_python(config.preprocessing),
              "gpt"_a = options_of(config.gpt), "source"_a = config.source, "companions"_a = companions,
              "columns"_a = config.name == "tabular" ? to_python(config.columns) : py::none(),
              "tabular"_a = make("TabularOptions", "hidden"_a = py::tuple(py::cast(config.tabular.hidden)),
                                 "dropout"_a = shortest(config.tabular.dropout)));
}

}  // namespace

void bind_models(py::module_& module) {
  module.def("read_model_config",
             [](Path folder) { return config_of(without_gil([&] { return read_model_config(folder); })); });
  module.def("config_json", [](py::handle config) { return to_json(config_from(config)); });
  module.def("make_model", [](py::handle given) {
    return held(without_gil([config = config_from(given)] { return make_model(config); }));
  });
  module.def("tabular_outputs", [](const Module& model, const py::dict& fields) {
    return without_gil(
        [&, batch = batch_from(fields)] { return dynamic_cast<const TabularModel&>(model).outputs(batch); });
  });
  module.def("load_model", [](Path folder, py::handle given) {
    return held(without_gil([&, config = config_from(given)] { return load_model(folder, config); }));
  });
  module.def("save_model", [](const Module& model, py::handle given, Path folder) {
    without_gil([&, config = config_from(given)] { save_model(model, config, folder); });
  });
}

}  // namespace gradwire::python
