#include "data/text/windows.hpp"

#include <algorithm>
#include <utility>

#include "data/indices.hpp"

namespace gradwire::text {

Corpus::Corpus(std::vector<TokenFile> files) : files_(std::move(files)) {
  // Samples are drawn at random, and a remote store takes milliseconds for each.
  std::uint64_t room = std::uint64_t{1} << 30U;
  for (TokenFile& file : files_) {
    file.keep_if_remote(room);
    starts_.push_back(starts_.back() + file.size());
  }
}

void Corpus::read(std::int64_t first, std::span<std::int64_t> tokens) const {
  while (!tokens.empty()) {
    const std::ptrdiff_t file = std::ranges::upper_bound(starts_, first) - starts_.begin() - 1;
    const auto count = std::min<std::int64_t>(std::ssize(tokens), starts_[file + 1] - first);
    files_[file].read(first - starts_[file], tokens.first(count));
    first += count;
    tokens = tokens.subspan(count);
  }
}

Windows::Windows(std::shared_ptr<const Corpus> corpus, Range tokens, std::int64_t length)
    : corpus_(std::move(corpus)), tokens_(tokens), length_(length) {}

Batch Windows::get(std::span<const std::int64_t> indices) const {
  require_indices_below(size(), indices);
  const Shape shape{std::ssize(indices), length_};
  const Tensor inputs = Tensor::empty(shape, DType::int64, Device::cpu());
  const Tensor targets = Tensor::empty(shape, DType::int64, Device::cpu());
  std::int64_t* x = inputs.values<std::int64_t>().data();
  std::int64_t* y = targets.values<std::int64_t>().data();
  std::vector<std::int64_t> window(length_ + 1);
  for (const std::int64_t index : indices) {
    corpus_->read(tokens_.begin + index * length_, window);
    x = std::copy(window.begin(), window.end() - 1, x);
    y = std::copy(window.begin() + 1, window.end(), y);
  }
  return {{"x", inputs}, {"y", targets}};
}

}  // namespace gradwire::text
