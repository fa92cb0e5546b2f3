#pragma once

// What the manual's fragments take for granted. test_cpp_blocks.py compiles this folder as one unit.

#include <algorithm>
#include <atomic>
#include <cassert>
#include <cmath>
#include <cstdio>
#include <filesystem>
#include <iostream>
#include <map>
#include <string>
#include <thread>
#include <vector>

#include <gradwire/gradwire.hpp>

namespace gw = gradwire;

inline std::map<std::string, void (*)()> examples;

/// A function that is run on so many workers and, if a second number follows, servers.
#define EXAMPLE(name, ...)                                             \
  void name();                                                         \
  const bool name##_is_listed = examples.emplace(#name, &name).second; \
  void name()

/// The same with a GPU of the stand-ins.
#define GPU_EXAMPLE EXAMPLE

inline bool near(double a, double b) { return std::abs(a - b) < 1e-4; }

/// Ten classes, from samples of any shape with so many numbers.
struct MyModel : gw::Module {
  explicit MyModel(std::int64_t inputs = 784) : encoder(add<gw::Linear>("encoder", inputs, 8)) {}
  gw::Linear& encoder;
  gw::Linear& head = add<gw::Linear>("head", 8, 10);
  gw::Tensor forward(const gw::Tensor& x) const override { return head(gw::relu(encoder(gw::flatten(x)))); }
};

inline gw::LossFunction loss_of(const gw::Module& model) {
  return [&model](const gw::Batch& batch) { return gw::cross_entropy(model(batch["x"]), batch["y"]); };
}

inline gw::Batch some_samples(std::int64_t count) {
  return {{"x", gw::Tensor::uniform({count, 784})}, {"y", gw::Tensor::zeros({count}, gw::DType::int64)}};
}

/// Declares `model`, its `loss`, and `data`, which has 96 samples to train on.
#define GIVEN_A_MODEL                           \
  MyModel model;                                \
  const gw::LossFunction loss = loss_of(model); \
  const auto data = gw::open_dataset("data")

/// Declares `world` and `trainer` too. The arguments are the Trainer's options.
#define GIVEN_A_TRAINER(...)                            \
  gw::Communicator world = gw::Communicator::connect(); \
  GIVEN_A_MODEL;                                        \
  gw::Trainer trainer(world, model, loss, gw::AdamW{}, {__VA_ARGS__})
