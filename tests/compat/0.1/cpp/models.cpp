// The readers of files, the built-in models and their folders, in one process.

#include <algorithm>
#include <array>
#include <cstdint>

#include <gradwire/arrays.hpp>
#include <gradwire/click_log.hpp>
#include <gradwire/columns.hpp>
#include <gradwire/communicator.hpp>
#include <gradwire/context.hpp>
#include <gradwire/csv.hpp>
#include <gradwire/models.hpp>
#include <gradwire/pictures.hpp>
#include <gradwire/pretrained.hpp>
#include <gradwire/splits.hpp>
#include <gradwire/text.hpp>

#include "check.hpp"

namespace gw = gradwire;
using gw::Shape;
using Texts = std::vector<std::string>;

namespace {

const std::filesystem::path inputs = "files/inputs";
constexpr std::array<std::int64_t, 1> first{0};

void arrays() {
  CHECK(gw::kind_of_data(inputs / "arrays") == gw::DataKind::arrays);
  CHECK(gw::kind_of_data(inputs / "arrays/y_test.npy") == gw::DataKind::tokens);
  CHECK(gw::load_npy(inputs / "arrays/y_test.npy").to_vector<std::int64_t>().at(2) == 2);
  const gw::DataSplits data =
      gw::open_dataset(inputs / "arrays", gw::Validation{.path = {}, .fraction = 0.25, .seed = 1});
  CHECK(data.train->size() == 9 && data.test->size() == 3 && data.input == Shape{1, 4, 4} &&
        data.classes == 3);
  CHECK(near(data.preprocessing.scale * 255, 1));

  CHECK(std::ranges::count(gw::model_names(), "resnet18") == 1);
  const auto model =
      gw::make_model("cnn", gw::ModelOptions{.input = data.input, .classes = 3, .recompute = false});
  CHECK((*model)(data.train->get(first)["x"]).shape() == Shape{1, 3});
}

void pictures() {
  const gw::PictureSettings settings{.size = 4,
                                     .crop_pct = 1,
                                     .interpolation = gw::Interpolation::bilinear,
                                     .mean = {0, 0, 0},
                                     .deviation = {1, 1, 1}};
  CHECK(gw::kind_of_data(inputs / "pictures") == gw::DataKind::pictures);
  const auto files = gw::readable_pictures(gw::list_pictures(inputs / "pictures"));
  const gw::Tensor green = gw::load_picture(files.at(0), settings);
  CHECK(files.size() == 4 && gw::argmax(gw::mean(gw::flatten(green), 1)).item() == 1);
  const gw::PictureDataset listed(files, settings, {0, 0, 1, 1}, {.crop = false, .flip = false});
  CHECK(listed.size() == 4 && near(listed.get(first)["x"].to_vector(), green.to_vector()));

  const gw::PictureOptions options{
      .settings = settings,
      .augmentation = gw::Augmentation{.crop = true, .flip = true, .min_area = 0.5},
      .validation = {.fraction = 0.5},
      .skip_unreadable = true};
  const gw::PictureSplits data = gw::open_pictures(inputs / "pictures", options);
  CHECK(data.class_names == Texts{"green", "red"} && data.test->size() == 2);
  gw::Communicator alone = gw::Communicator::connect();
  CHECK(gw::open_pictures(alone, inputs / "pictures").train->size() == 4);
  CHECK(gw::read_model_config("files/cnn-pictures").pictures->interpolation == gw::Interpolation::bicubic);
}

void text() {
  CHECK(gw::kind_of_data(inputs / "text.txt") == gw::DataKind::text);
  const gw::DataSplits data =
      gw::open_text(inputs / "text.txt", gw::TextOptions{.length = 8, .vocabulary = 256, .validation = {}});
  const gw::Tensor tokens = data.train->get(first)["x"];
  CHECK(tokens.to_vector<std::int64_t>().at(0) == 'a');

  const gw::GptOptions size{.vocabulary = 256,
                            .length = 8,
                            .width = 4,
                            .heads = 2,
                            .layers = 1,
                            .hidden = 0,
                            .gelu = gw::GeluForm::tanh,
                            .eps = 1e-5F,
                            .embedding_dropout = 0,
                            .attention_dropout = 0,
                            .residual_dropout = 0,
                            .names = gw::GptOptions::Names::plain,
                            .recompute = false};
  const auto model = gw::make_gpt(size);
  gw::load_weights(*model, "files/gpt-run/model.safetensors");
  const gw::ModelConfig config{.name = "gpt",
                               .classes = 0,
                               .labels = {},
                               .pictures = std::nullopt,
                               .input = {},
                               .preprocessing = gw::Preprocessing{.scale = 1, .mean = 0, .deviation = 1},
                               .gpt = size,
                               .recompute = false,
                               .source = "",
                               .companions = {{"vocab.json", "{}"}},
                               .columns = {},
                               .tabular = {}};
  CHECK(gw::to_json(config).find(R"("gpt")") != std::string::npos);
  CHECK(gw::make_model(config)->parameters().size() == model->parameters().size());
  gw::save_model(*model, config, "saved");
  const auto loaded = gw::load_model("saved", gw::read_model_config("saved"));
  CHECK(near((*loaded)(tokens).to_vector(), (*model)(tokens).to_vector()));
  CHECK(gw::read_model_config("files/gpt2-text").gpt.names == gw::GptOptions::Names::transformers);
}

void csv() {
  const std::filesystem::path file = "files/tabular-v1/rows.csv";
  const gw::CsvFormat format{
      .encoding = "UTF-8", .delimiter = ',', .decimal = '.', .header_line = 1, .missing = {"unknown"}};
  const gw::CsvSplits data = gw::open_csv({file}, gw::CsvOptions{.label = "predicted",
                                                                 .format = format,
                                                                 .text = {"heating"},
                                                                 .numbers = {"age", "predicted"},
                                                                 .ignored = {"city"},
                                                                 .validation = {},
                                                                 .columns = std::nullopt});
  CHECK(gw::kind_of_data(file) == gw::DataKind::csv && data.train->size() == 5 && !data.notes.empty());
  CHECK(data.columns.numbers() == 3 && data.columns.inputs.at(2).kind == gw::Column::Kind::ignored);
  CHECK(data.columns.inputs.at(3).kind == gw::Column::Kind::text);

  const gw::Column age{.name = "age",
                       .kind = gw::Column::Kind::number,
                       .mean = 60,
                       .deviation = 2,
                       .has_gaps = false,
                       .categories = {}};
  const gw::Columns columns{.inputs = {age}, .label = data.columns.label, .missing = {}};
  CHECK(columns != data.columns && age != data.columns.label);
  const gw::CsvReader::Rows rows = gw::CsvReader(file, columns, format).next(2);
  CHECK(rows.lines == std::vector<std::int64_t>{2, 3} && near(rows.batch["x"].to_vector(), {3.055F, 0}));
  const std::unique_ptr<gw::TabularModel> model =
      gw::make_tabular_model(columns, gw::TabularOptions{.hidden = {4}, .dropout = 0});
  CHECK(model->outputs(rows.batch).shape() == Shape{2});
}

void clicks() {
  CHECK(gw::open_click_log(inputs / "libsvm").format == gw::ClickLog::Format::libsvm);
  const gw::ClickLog log =
      gw::open_click_log(inputs / "criteo", gw::ClickLogOptions{.validation = {}, .numeric_columns = 2});
  CHECK(log.format == gw::ClickLog::Format::criteo && log.numeric_columns == 2 &&
        log.categorical_columns == 2);

  CHECK(std::ranges::count(gw::click_model_names(), "dlrm") == 1);
  const gw::SparseOptions options{.width = 2, .optimizer = gw::Adam{}, .initial_range = 0.05};
  const std::unique_ptr<gw::ClickModel> model = gw::make_click_model(
      "dlrm", log, gw::ClickModelOptions{.table = options, .bottom = {64}, .top = {128, 64}});
  gw::load_weights(*model, "files/dlrm-run/model.safetensors");
  gw::Communicator alone = gw::Communicator::connect();
  gw::SparseTable table = gw::ParameterClient(alone).sparse("embedding", options);
  table.load("files/dlrm-run/tables/embedding.weight");
  model->embedding().use(table);

  // The last row of test in that run's metrics.jsonl.
  constexpr std::array<std::int64_t, 12> all{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11};
  const auto reader = log.test->open({.batch = 12});
  const gw::Batch test = reader->next()->get(all);
  CHECK(near(gw::binary_cross_entropy_with_logits(model->logits(test), test["y"]).item(), 0.693912));
}

}  // namespace

int main() {
  gw::set_threads(1);
  arrays();
  pictures();
  text();
  csv();
  clicks();
}
