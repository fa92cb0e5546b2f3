#include <cmath>
#include <string>

#include <gradwire/binding/fused_ops.hpp>
#include <gradwire/layers.hpp>
#include <gradwire/models.hpp>

#include "base/fail.hpp"
#include "models/gpt_limits.hpp"
#include "nn/module_access.hpp"
#include "tensor/checks.hpp"

namespace gradwire {
namespace {

constexpr float initial_deviation = 0.02F;

/// The paths of a model's parts, and from `qkv` on, of a block's.
struct Paths {
  std::string tokens, positions, blocks, last_norm, qkv, out, up, down;
};

Paths paths_of(GptOptions::Names names) {
  if (names == GptOptions::Names::plain)
    return {"tokens", "positions", "blocks", "ln_f", "qkv", "out", "up", "down"};
  return {"transformer.wte", "transformer.wpe", "transformer.h", "transformer.ln_f",
          "attn.c_attn",     "attn.c_proj",     "mlp.c_fc",      "mlp.c_proj"};
}

/// A linear layer with GPT-2's initial weights, in the layout that the names call for.
class Projection final : public Module {
 public:
  Projection(std::int64_t inputs, std::int64_t outputs, float deviation, GptOptions::Names names)
      : is_linear_(names == GptOptions::Names::plain),
        weight_(add_parameter(
            "weight",
            Tensor::normal(is_linear_ ? Shape{outputs, inputs} : Shape{inputs, outputs}, 0, deviation))),
        bias_(add_parameter("bias", Tensor::zeros({outputs}))) {}

  [[nodiscard]] Tensor forward(const Tensor& x) const override {
    return is_linear_ ? linear(x, weight_, bias_) : matmul_add(x, weight_, bias_);
  }

 private:
  bool is_linear_;
  Tensor weight_;
  Tensor bias_;
};

class Block final : public Module {
 public:
  Block(const GptOptions& options, const Paths& paths)
      : options_(options),
        ln_1_(add<LayerNorm>("ln_1", options.width, options.eps)),
        qkv_(project(paths.qkv, options.width, 3 * options.width, initial_deviation)),
        out_(project(paths.out, options.width, options.width, residual_deviation())),
        ln_2_(add<LayerNorm>("ln_2", options.width, options.eps)),
        up_(project(paths.up, options.width, options.hidden, initial_deviation)),
        down_(project(paths.down, options.hidden, options.width, residual_deviation())) {}

  [[nodiscard]] Tensor forward(const Tensor& x) const override {
    return options_.recompute ? recompute([this, x] { return compute(x); }) : compute(x);
  }

 private:
  const Module& project(const std::string& path, std::int64_t inputs, std::int64_t outputs, float deviation) {
    return ModuleAccess::add_at<Projection>(*this, path, inputs, outputs, deviation, options_.names);
  }

  /// The residual stream adds up two terms a layer.
  [[nodiscard]] float residual_deviation() const {
    return initial_deviation / std::sqrt(2 * static_cast<float>(options_.layers));
  }

  [[nodiscard]] Tensor compute(const Tensor& input) const {
    const Tensor mixed =
        causal_attention(qkv_(ln_1_(input)), options_.heads, {.dropout = options_.attention_dropout});
    const Tensor x = input + dropout(out_(mixed), options_.residual_dropout);
    return x + dropout(down_(gelu(up_(ln_2_(x)), options_.gelu)), options_.residual_dropout);
  }

  GptOptions options_;
  const Module& ln_1_;
  const Module& qkv_;
  const Module& out_;
  const Module& ln_2_;
  const Module& up_;
  const Module& down_;
};

class Gpt final : public Module {
 public:
  Gpt(const GptOptions& options, const Paths& paths)
      : dropout_(options.embedding_dropout),
        tokens_(ModuleAccess::add_at<Embedding>(*this, paths.tokens, options.vocabulary, options.width,
                                                initial_deviation)),
        positions_(ModuleAccess::add_at<Embedding>(*this, paths.positions, options.length, options.width,
                                                   initial_deviation)),
        blocks_(ModuleAccess::add_at<Sequential>(*this, paths.blocks)),
        last_norm_(ModuleAccess::add_at<LayerNorm>(*this, paths.last_norm, options.width, options.eps)) {
    for (int layer = 0; layer < options.layers; ++layer) blocks_.append<Block>(options, paths);
  }

  [[nodiscard]] Tensor forward(const Tensor& tokens) const override {
    const std::int64_t most = positions_.weight().shape()[0];
    if (tokens.shape().axes() != 2 || tokens.shape()[1] > most) {
      fail("gpt: the tokens must be [batch, length], with a length of at most {}, not {}", most,
           to_string(tokens.shape()));
    }
    const Tensor x = tokens_(tokens) + slice(positions_.weight(), 0, 0, tokens.shape()[1]);
    return linear(last_norm_(blocks_(dropout(x, dropout_))), tokens_.weight());
  }

 private:
  float dropout_;
  const Embedding& tokens_;
  const Embedding& positions_;
  Sequential& blocks_;
  const Module& last_norm_;
};

void check(const GptOptions& options) {
  const auto require_size = [](std::string_view name, std::int64_t size, std::int64_t most) {
    if (size < 1 || size > most) fail("make_gpt: {} must be from 1 to {}, not {}", name, most, size);
  };
  require_size("the vocabulary", options.vocabulary, largest_gpt.vocabulary);
  require_size("the length", options.length, largest_gpt.length);
  require_size("the width", options.width, largest_gpt.width);
  require_size("the heads", options.heads, options.width);
  require_size("the layers", options.layers, largest_gpt.layers);
  if (options.hidden != 0) require_size("the hidden width", options.hidden, largest_gpt.hidden);
  if (options.width % options.heads != 0)
    fail("make_gpt: a width of {} does not divide into {} heads", options.width, options.heads);
  for (const float probability :
       {options.embedding_dropout, options.attention_dropout, options.residual_dropout})
    require_probability("make_gpt", probability);
}

}  // namespace

std::unique_ptr<Module> make_gpt(const GptOptions& options) {
  check(options);
  GptOptions complete = options;
  if (complete.hidden == 0) complete.hidden = 4 * options.width;
  return std::make_unique<Gpt>(complete, paths_of(options.names));
}

}  // namespace gradwire
