// The GPTs' config.json. The two dialects have the same fields under other names.

#include <fmt/format.h>

#include <array>
#include <utility>

#include "models/folders/config.hpp"
#include "models/folders/dialects.hpp"
#include "models/gpt_limits.hpp"

namespace gradwire::folders {
namespace {

struct Keys {
  const char *vocabulary, *length, *width, *heads, *layers, *hidden;
  const char *eps, *embedding_dropout, *attention_dropout, *residual_dropout;
};

constexpr Keys own_keys{
    "vocabulary",        "length",          "width", "heads", "layers", "hidden", "eps", "embedding_dropout",
    "attention_dropout", "residual_dropout"};
constexpr Keys gpt2_keys{"vocab_size", "n_positions",        "n_embd",     "n_head",     "n_layer",
                         "n_inner",    "layer_norm_epsilon", "embd_pdrop", "attn_pdrop", "resid_pdrop"};

/// Transformers takes the first of each pair for the second.
constexpr std::array gpt2_aliases{
    std::pair{"max_position_embeddings", gpt2_keys.length}, std::pair{"hidden_size", gpt2_keys.width},
    std::pair{"num_attention_heads", gpt2_keys.heads}, std::pair{"num_hidden_layers", gpt2_keys.layers}};

GptOptions read_options(const Fields& fields, const Keys& keys, GptOptions options) {
  const auto size = [&]<class Size>(const char* key, Size& value, std::int64_t most) {
    value = static_cast<Size>(fields.size(key, {1, most}, value));
  };
  const auto share = [&](const char* key, float& value) {
    value = static_cast<float>(fields.number(key, {0, 1}, value));
  };
  size(keys.vocabulary, options.vocabulary, largest_gpt.vocabulary);
  size(keys.length, options.length, largest_gpt.length);
  size(keys.width, options.width, largest_gpt.width);
  size(keys.heads, options.heads, largest_gpt.heads);
  size(keys.layers, options.layers, largest_gpt.layers);
  size(keys.hidden, options.hidden, largest_gpt.hidden);
  if (options.width % options.heads != 0)
    fields.refuse(keys.width, fmt::format("must divide into {} heads", options.heads));
  share(keys.eps, options.eps);
  share(keys.embedding_dropout, options.embedding_dropout);
  share(keys.attention_dropout, options.attention_dropout);
  share(keys.residual_dropout, options.residual_dropout);
  return options;
}

void write_options(const GptOptions& options, const Keys& keys, Json& json) {
  json[keys.vocabulary] = options.vocabulary;
  json[keys.length] = options.length;
  json[keys.width] = options.width;
  json[keys.heads] = options.heads;
  json[keys.layers] = options.layers;
  json[keys.hidden] = options.hidden != 0 ? Json(options.hidden) : Json();
  json[keys.eps] = shortest(options.eps);
  json[keys.embedding_dropout] = shortest(options.embedding_dropout);
  json[keys.attention_dropout] = shortest(options.attention_dropout);
  json[keys.residual_dropout] = shortest(options.residual_dropout);
}

void require_plain_gpt2(const Fields& fields) {
  fields.require("model_type", "gpt2");
  // The bare transformer has all the weights, since the output layer is tied.
  if (fields["architectures"] != Json::array({"GPT2Model"}))
    fields.require("architectures", Json::array({"GPT2LMHeadModel"}));
  for (const char* key : {"tie_word_embeddings", "scale_attn_weights", "is_causal"})
    fields.require(key, true);
  for (const char* key : {"scale_attn_by_inverse_layer_idx", "add_cross_attention"})
    fields.require(key, false);
  for (const char* key : {"auto_map", "quantization_config"}) fields.require(key, nullptr);
  fields.require("pruned_heads", Json::object());
}

}  // namespace

ModelConfig read_gpt2_config(const Fields& fields) {
  require_plain_gpt2(fields);
  Json resolved = fields.all();
  for (const auto& [alias, key] : gpt2_aliases) {
    if (fields.has(alias)) resolved[key] = fields[alias];
  }
  GptOptions defaults = smallest_gpt2;
  defaults.embedding_dropout = defaults.attention_dropout = defaults.residual_dropout = 0.1F;
  ModelConfig config{.name = "gpt2", .gpt = read_options(Fields(resolved), gpt2_keys, defaults)};
  // The first three are one formula.
  if (fields.choice("activation_function", {"gelu_new", "gelu_pytorch_tanh", "gelu_fast", "gelu"}) == "gelu")
    config.gpt.gelu = GeluForm::exact;
  return config;
}

void write_gpt2_config(const ModelConfig& config, Json& json) {
  for (const auto& [alias, key] : gpt2_aliases) json.erase(alias);
  write_options(config.gpt, gpt2_keys, json);
  json["model_type"] = "gpt2";
  json["architectures"] = Json::array({"GPT2LMHeadModel"});
  json["activation_function"] = config.gpt.gelu == GeluForm::tanh ? "gelu_new" : "gelu";
  // Transformers would round the weights to the type that their first file had.
  for (const char* key : {"dtype", "torch_dtype"}) {
    if (json.contains(key)) json[key] = "float32";
  }
  // Absent, they would be GPT-2's last token, which another vocabulary lacks or uses otherwise.
  if (config.gpt.vocabulary != smallest_gpt2.vocabulary) {
    for (const char* key : {"bos_token_id", "eos_token_id"}) json.emplace(key, nullptr);
  }
}

ModelConfig read_gpt_config(const Fields& fields) {
  ModelConfig config{.name = "gpt", .gpt = read_options(fields, own_keys, {})};
  if (fields.choice("gelu", {"tanh", "exact"}) == "exact") config.gpt.gelu = GeluForm::exact;
  return config;
}

void write_gpt_config(const ModelConfig& config, Json& json) {
  write_options(config.gpt, own_keys, json);
  json["model"] = "gpt";
  json["gelu"] = config.gpt.gelu == GeluForm::tanh ? "tanh" : "exact";
}

}  // namespace gradwire::folders
