#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include <gradwire/data.hpp>

#include "data/order.hpp"
#include "data/text/token_file.hpp"

namespace gradwire::text {

/// The tokens of several files, end to end.
class Corpus {
 public:
  explicit Corpus(std::vector<TokenFile> files);

  [[nodiscard]] const std::vector<TokenFile>& files() const { return files_; }
  [[nodiscard]] std::int64_t size() const { return starts_.back(); }
  void read(std::int64_t first, std::span<std::int64_t> tokens) const;

 private:
  std::vector<TokenFile> files_;
  /// Of each file, and of what would follow the last.
  std::vector<std::int64_t> starts_{0};
};

/// A stretch of a corpus as samples. Each starts with its predecessor's last target, so no target is left out
/// or comes twice, apart from a rest that fills no sample.
class Windows final : public Dataset {
 public:
  Windows(std::shared_ptr<const Corpus> corpus, Range tokens, std::int64_t length);

  [[nodiscard]] std::int64_t size() const override { return (tokens_.size() - 1) / length_; }
  [[nodiscard]] Batch get(std::span<const std::int64_t> indices) const override;

 private:
  std::shared_ptr<const Corpus> corpus_;
  Range tokens_;
  std::int64_t length_;
};

}  // namespace gradwire::text
