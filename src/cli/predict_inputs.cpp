#include "cli/predict_inputs.hpp"

#include <algorithm>
#include <cmath>
#include <span>
#include <utility>

#include <gradwire/ops.hpp>

#include "base/fail.hpp"
#include "data/arrays/array_file.hpp"
#include "data/text/token_file.hpp"
#include "models/folders/config.hpp"

namespace gradwire::cli {
namespace {

class PictureReader final : public InputReader {
 public:
  explicit PictureReader(const PictureSettings& settings) : settings_(settings) {}

  std::vector<InputFile> list(const std::filesystem::path& path) override {
    std::vector<InputFile> files;
    for (const std::filesystem::path& file : list_pictures(path)) files.push_back({file});
    if (files.empty()) fail<IoError>("{} holds no JPEG or PNG file", path.string());
    return files;
  }

  Tensor read(const Input& input) override {
    return reshape(load_picture(input.file, settings_), {1, 3, settings_.size, settings_.size});
  }

  [[nodiscard]] bool wants_threads() const override { return true; }
  [[nodiscard]] std::int64_t micro_batch() const override { return 32; }

 private:
  PictureSettings settings_;
};

class ArrayReader final : public InputReader {
 public:
  explicit ArrayReader(const ModelConfig& config) : input_(config.input), steps_(config.preprocessing) {}

  std::vector<InputFile> list(const std::filesystem::path& path) override {
    const Shape& shape = open(path).shape();
    if (shape.axes() > 0 && fits(Shape(std::span{shape.begin() + 1, shape.end()}))) return {{path, shape[0]}};
    if (fits(shape)) return {{path}};
    fail<IoError>("{} has the shape {}, and the model takes samples of {}", path.string(), to_string(shape),
                  to_string(input_));
  }

  Tensor read(const Input& input) override {
    ArrayFile& file = open(input.file);
    const Tensor stored = input.row ? file.rows(*input.row, *input.row + 1) : file.rows(0, file.shape()[0]);
    const Shape shape(std::span{stored.shape().begin() + (input.row ? 1 : 0), stored.shape().end()});
    if (!fits(shape)) fail<IoError>("{} is another file here than on rank 0", input.file);

    Tensor x = reshape(cast(stored, DType::float32), shape);
    if (shape != input_ && shape.axes() == 3) x = transpose(transpose(x, 0, 2), 1, 2).contiguous();
    const auto factor = static_cast<float>(steps_.scale / steps_.deviation);
    const auto offset = static_cast<float>(-steps_.mean / steps_.deviation);
    for (float& value : x.values()) {
      if (!std::isfinite(value))
        fail<IoError>("{}: sample {} has a value that is not finite in float32: {}", input.file,
                      input.row.value_or(0), value);
      value = value * factor + offset;
    }
    std::vector<std::int64_t> extents{1};
    extents.insert(extents.end(), input_.begin(), input_.end());
    return reshape(x, Shape(extents));
  }

  [[nodiscard]] std::int64_t micro_batch() const override {
    return std::clamp<std::int64_t>((1 << 22) / input_.elements(), 1, 256);
  }

 private:
  /// As in training, a picture may lack its one channel, or have its channels last.
  [[nodiscard]] bool fits(const Shape& sample) const {
    if (sample == input_) return true;
    if (input_.axes() != 3) return false;
    return sample == Shape{input_[1], input_[2], input_[0]} ||
           (input_[0] == 1 && sample == Shape{input_[1], input_[2]});
  }

  ArrayFile& open(const std::string& file) {
    if (!current_ || file != current_name_) {
      current_ = open_array(file);
      current_name_ = file;
    }
    return *current_;
  }

  Shape input_;
  Preprocessing steps_;
  std::unique_ptr<ArrayFile> current_;
  std::string current_name_;
};

/// A file is one prompt, of which the model sees as much of the end as it can.
class PromptReader final : public InputReader {
 public:
  explicit PromptReader(ModelConfig config) : config_(std::move(config)) {}

  std::vector<InputFile> list(const std::filesystem::path& path) override {
    if (text::TokenFile(path).holds_bytes()) folders::require_bytes(config_, path);
    if (path.extension() == ".npy") {
      const Shape shape = open_array(path)->shape();
      if (shape.axes() > 1 && shape[-1] != shape.elements())
        fail<IoError>("{} has the shape {}, and a prompt is one row of tokens", path.string(),
                      to_string(shape));
    }
    return {{path}};
  }

  Tensor read(const Input& input) override {
    const text::TokenFile file(input.file);
    if (file.size() == 0) fail<IoError>("{} is empty, and a prompt needs a token", input.file);
    const std::int64_t length = std::min(file.size(), config_.gpt.length);
    Tensor tokens = Tensor::empty({1, length}, DType::int64, Device::cpu());
    file.read(file.size() - length, tokens.values<std::int64_t>());
    for (const std::int64_t token : tokens.values<std::int64_t>()) {
      if (token < 0 || token >= config_.gpt.vocabulary) {
        fail<IoError>("{} has the token {}, and the model's are from 0 to {}", input.file, token,
                      config_.gpt.vocabulary - 1);
      }
    }
    return tokens;
  }

  [[nodiscard]] std::int64_t micro_batch() const override { return 1; }

 private:
  ModelConfig config_;
};

}  // namespace

std::unique_ptr<InputReader> reader_for(const ModelConfig& config) {
  if (folders::is_gpt(config.name)) return std::make_unique<PromptReader>(config);
  if (config.pictures) return std::make_unique<PictureReader>(*config.pictures);
  return std::make_unique<ArrayReader>(config);
}

}  // namespace gradwire::cli
