// `make_click_model` in a host program. process/test_recommenders.py compares the models with PyTorch.

#include <string>

#include <gradwire/click_log.hpp>
#include "support/catch.hpp"
#include "support/errors.hpp"
#include "support/scratch.hpp"
#include "train/jobs.hpp"

namespace {

TEST_CASE("a click model that is loaded from a run predicts what the trained one does") {
  const std::string name = GENERATE(from_range(gw::click_model_names()));
  const Scratch scratch;
  const gw::ClickLog log = gw::open_click_log(scratch.write("log", "1 3:1 5:2\n0 4:1 5:-1\n"));
  const gw::ClickModelOptions options{.table = {.width = 3}, .top = {7}};
  gw::Communicator world = alone();
  const auto trained = gw::make_click_model(name, log, options);
  const auto loss = [&](const gw::Batch& batch) {
    return gw::binary_cross_entropy_with_logits(trained->logits(batch), batch["y"]);
  };
  gw::Trainer(world, *trained, loss, gw::AdamW{.lr = 0.02}, {.out = scratch / "run"}).fit(log);

  const auto loaded = gw::make_click_model(name, log, options);
  gw::load_weights(*loaded, scratch / "run/model.safetensors");
  gw::SparseTable table = gw::ParameterClient{world}.sparse("embedding", loaded->embedding().options());
  table.load(scratch / "run/tables/embedding.weight");
  loaded->embedding().use(table);

  const gw::NoGrad no_grad;
  const gw::Batch batch{{"keys", gw::Tensor::copy_of<std::int64_t>({3, 5, 4, 99}, {2, 2})},
                        {"values", gw::Tensor::full({2, 2}, 1)}};
  CHECK(loaded->embedding().counts().rows == 3);
  CHECK(loaded->logits(batch).shape() == gw::Shape{2});
  CHECK(loaded->logits(batch).to_vector() == trained->logits(batch).to_vector());
}

TEST_CASE("make_click_model names the models that there are") {
  CHECK_THAT(error_of([] { gw::make_click_model("cnn", {}); }), has_text("choose from lr, dlrm"));
}

}  // namespace
