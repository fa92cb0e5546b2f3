// What Python's ModelConfig cannot express. python/test_pretrained.py has the rest.

#include <gradwire/pretrained.hpp>

#include "support/catch.hpp"

namespace {

TEST_CASE("a GPT's tensor names must be those of its name") {
  gradwire::ModelConfig config{.name = "gpt2", .gpt = {.width = 8, .layers = 1}};
  CHECK_THROWS_WITH(make_model(config), has_text("gpt.names must be transformers"));
  config.gpt.names = gradwire::GptOptions::Names::transformers;
  CHECK(make_model(config)->parameters().front().name == "transformer.wte.weight");
  config.name = "gpt";
  CHECK_THROWS_WITH(to_json(config), has_text("gpt.names must be plain"));
}

}  // namespace
