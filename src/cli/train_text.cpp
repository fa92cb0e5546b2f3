// `gpt` and `gpt2`, on text or tokens.

#include <algorithm>
#include <system_error>

#include <gradwire/text.hpp>

#include "base/counted.hpp"
#include "base/fail.hpp"
#include "base/storage.hpp"
#include "cli/train_dense.hpp"
#include "data/kind.hpp"
#include "models/folders/config.hpp"

namespace gradwire::cli {
namespace {

/// A vocabulary of zero is left to the data.
GptOptions fresh_size(const TrainArguments& arguments, DataKind kind) {
  const TrainArguments::Gpt& flags = arguments.gpt;
  const bool is_gpt2 = arguments.model == "gpt2";
  GptOptions gpt = is_gpt2 ? folders::smallest_gpt2 : GptOptions{.vocabulary = 0};
  gpt.vocabulary = flags.vocabulary.value_or(kind == DataKind::text ? 256 : gpt.vocabulary);
  gpt.length = flags.length.value_or(gpt.length);
  gpt.width = arguments.width.value_or(gpt.width);
  gpt.heads = flags.heads.value_or(gpt.heads);
  gpt.layers = flags.layers.value_or(gpt.layers);
  return gpt;
}

std::int64_t sample_length(const TrainArguments& arguments, const GptOptions& gpt) {
  if (arguments.init.empty()) return gpt.length;
  const std::int64_t length = arguments.gpt.length.value_or(std::min<std::int64_t>(gpt.length, 256));
  if (length > gpt.length)
    fail("--length is {}, and the model in {} takes at most {} tokens", length, arguments.init, gpt.length);
  return length;
}

/// The samples whose activations and logits take about a gibibyte.
std::int64_t fitting_samples(const GptOptions& gpt, std::int64_t length) {
  const double floats_a_token =
      16.0 * static_cast<double>(gpt.width) * gpt.layers + 3.0 * static_cast<double>(gpt.vocabulary);
  return static_cast<std::int64_t>(std::max(0x1p28 / floats_a_token / static_cast<double>(length), 1.0));
}

Defaults defaults_for(const TrainArguments& arguments, const GptOptions& gpt, std::int64_t length) {
  Defaults defaults{.adamw_lr = 5e-5, .sgd_lr = 0.005, .weight_decay = 0.01, .batch = 8};
  if (arguments.init.empty()) {
    const double rate = std::min(0.5 / static_cast<double>(gpt.width), 3e-3);
    defaults = {.adamw_lr = rate, .sgd_lr = 0.05, .weight_decay = 0.1, .batch = 32};
  }
  defaults.micro_batch = fitting_samples(gpt, length);
  defaults.clip_norm = 1;
  return defaults;
}

/// Whether `path`, which need not exist, is `folder` or below it: as it is spelt, or behind its links.
bool lies_in(const std::filesystem::path& folder, const std::filesystem::path& path) {
  if (storage::is_remote(path)) {
    const std::filesystem::path above = storage::folder_of(path);
    return storage::are_same(path, folder) || (above.native() != path.native() && lies_in(folder, above));
  }
  std::error_code absent;
  const std::filesystem::path whole = std::filesystem::absolute(path);
  for (std::filesystem::path place :
       {whole.lexically_normal(), std::filesystem::weakly_canonical(whole, absent)}) {
    for (; place.has_relative_path(); place = place.parent_path()) {
      if (std::filesystem::equivalent(place, folder, absent)) return true;
    }
  }
  return false;
}

/// For the text of --data or --val.
void check_text(const TrainArguments& arguments, const ModelConfig& config,
                const std::filesystem::path& text) {
  if (const std::int64_t vocabulary = arguments.gpt.vocabulary.value_or(256); vocabulary != 256) {
    fail(
        "--vocabulary is {}, and {} is text, whose tokens are the 256 bytes. Leave the flag out, or give a "
        "token file",
        vocabulary, text.string());
  }
  folders::require_bytes(config, text);
  if (storage::is_folder(text) && lies_in(text, arguments.out)) {
    fail(
        "--out lies in {}, where the run's own files would be read as text when it resumes. Choose another "
        "--out",
        text.string());
  }
}

DataKind require_text_or_tokens(const std::filesystem::path& path, const ModelConfig& config) {
  const DataKind kind = kind_preferring_text(path);
  if (kind != DataKind::text && kind != DataKind::tokens) {
    fail("{} learns from text or tokens, and {} holds {}", config.name, path.string(),
         kind == DataKind::arrays ? "labelled arrays" : "pictures");
  }
  return kind;
}

}  // namespace

Problem pose_next_token(const TrainArguments& arguments, ModelConfig config) {
  const DataKind kind = require_text_or_tokens(arguments.data(), config);
  GptOptions& gpt = config.gpt;
  if (arguments.init.empty()) gpt = fresh_size(arguments, kind);
  if (arguments.dropout)
    gpt.embedding_dropout = gpt.attention_dropout = gpt.residual_dropout =
        static_cast<float>(*arguments.dropout);
  if (kind == DataKind::text) check_text(arguments, config, arguments.data());
  if (const auto& path = arguments.validation.path;
      !path.empty() && require_text_or_tokens(path, config) == DataKind::text)
    check_text(arguments, config, path);

  const std::int64_t length = sample_length(arguments, gpt);
  const DataSplits data = open_text(
      arguments.data(), {.length = length, .vocabulary = gpt.vocabulary, .validation = arguments.validation});
  gpt.vocabulary = data.classes;
  return {config, data,
          fmt::format("{} of {}", counted(data.train->size(), "sample"),
                      counted(length, kind == DataKind::text ? "byte" : "token")),
          defaults_for(arguments, gpt, length)};
}

}  // namespace gradwire::cli
