#pragma once

// Small models and data for the Trainer's tests.

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include <gradwire/gradwire.hpp>

#include "support/captured_log.hpp"

namespace gw = gradwire;

/// The CPU, or with GW_TEST_DEVICE=cuda the GPUs in turn.
gw::Device device_for(int rank);

/// Five inputs, three classes.
struct Classifier : gw::Module {
  explicit Classifier(float dropout = 0, std::int64_t width = 8)
      : hidden(add<gw::Linear>("hidden", 5, width)),
        head(add<gw::Linear>("head", width, 3)),
        dropout(dropout) {}

  [[nodiscard]] gw::Tensor forward(const gw::Tensor& x) const override {
    return head(gw::dropout(gw::tanh(hidden(x)), dropout));
  }

  gw::Linear& hidden;
  gw::Linear& head;
  float dropout;
};

/// Two numbers that start at zero.
struct Pair : gw::Module {
  gw::Tensor a = add_parameter("a", gw::Tensor::zeros({1}));
  gw::Tensor b = add_parameter("b", gw::Tensor::zeros({1}));
};

/// Cross-entropy, with the accuracy as a metric.
gw::LossFunction loss_of(const gw::Module& model);

/// Inputs and labels for a Classifier. They are the same in every call, and leave the generator alone.
gw::Batch samples(std::int64_t count);

/// A batch of one field, "x".
gw::Batch numbers(const std::vector<float>& values);

/// All parameters, one after the other.
std::vector<float> weights_of(const gw::Module& model);

/// The largest difference, or infinity if a value is NaN or the sizes differ.
double distance(const std::vector<float>& a, const std::vector<float>& b);

/// How `action` ended: "no error", or the error's kind and message, as in "PeerError(1): the loss failed".
std::string outcome_of(const std::function<void()>& action);

/// Waits for what another thread is about to do. False only if that has not happened within a minute.
bool comes_true(const std::function<bool()>& condition);
