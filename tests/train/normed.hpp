#pragma once

#include <vector>

#include "train/fixtures.hpp"

/// A Classifier's inputs and classes, with two batch norms.
struct Normed : gw::Module {
  gw::Linear& first = add<gw::Linear>("first", 5, 6, gw::Bias::no);
  gw::BatchNorm& early = add<gw::BatchNorm>("early", 6);
  gw::Linear& second = add<gw::Linear>("second", 6, 9, gw::Bias::no);
  gw::BatchNorm& late = add<gw::BatchNorm>("late", 9);
  gw::Linear& head = add<gw::Linear>("head", 9, 3);

  [[nodiscard]] gw::Tensor lower(const gw::Tensor& x) const { return gw::tanh(early(first(x))); }
  [[nodiscard]] gw::Tensor upper(const gw::Tensor& x) const { return gw::tanh(late(second(x))); }
  [[nodiscard]] gw::Tensor forward(const gw::Tensor& x) const override { return head(upper(lower(x))); }
};

/// All buffers, one after the other.
inline std::vector<float> buffers_of(const gw::Module& model) {
  std::vector<float> all;
  for (const auto& [name, tensor] : model.buffers()) {
    const std::vector<float> values = gw::cast(tensor, gw::DType::float32).to_vector();
    all.insert(all.end(), values.begin(), values.end());
  }
  return all;
}

/// The weights, and then the buffers.
inline std::vector<float> state_of(const gw::Module& model) {
  std::vector<float> all = weights_of(model);
  const std::vector<float> buffers = buffers_of(model);
  all.insert(all.end(), buffers.begin(), buffers.end());
  return all;
}
