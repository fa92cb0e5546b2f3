#pragma once

#include <gradwire/data.hpp>
#include <gradwire/splits.hpp>

namespace gradwire {

/// What scales uint8 `pixels` to 0..1 and then to mean 0 and deviation 1. The same bits on every platform.
Preprocessing standardization_of(const Tensor& pixels);

/// Pictures that stay uint8, a quarter of their size in float32, until a batch is made.
class PixelDataset final : public Dataset {
 public:
  PixelDataset(const Tensor& pixels, const Tensor& targets, const Preprocessing& preprocessing);

  [[nodiscard]] std::int64_t size() const override { return stored_.size(); }
  [[nodiscard]] Batch get(std::span<const std::int64_t> indices) const override;

 private:
  MemoryDataset stored_;
  float factor_;
  float offset_;
};

}  // namespace gradwire
