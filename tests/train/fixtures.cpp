#include "train/fixtures.hpp"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <limits>
#include <thread>

#include "base/gpu.hpp"
#include "base/settings.hpp"

gw::Device device_for(int rank) {
  if (gw::environment("GW_TEST_DEVICE") != "cuda") return gw::Device::cpu();
  return gw::Device::cuda(rank % static_cast<int>(gw::list_gpus().size()));
}

gw::LossFunction loss_of(const gw::Module& model) {
  return [&model](const gw::Batch& batch) {
    const gw::Tensor logits = model(batch["x"]);
    gw::Loss loss = gw::cross_entropy(logits, batch["y"]);
    loss.metrics["accuracy"] = gw::accuracy(logits, batch["y"]);
    return loss;
  };
}

gw::Batch samples(std::int64_t count) {
  std::vector<float> inputs;
  std::vector<std::int64_t> labels;
  for (std::int64_t sample = 0; sample < count; ++sample) {
    labels.push_back(sample % 3);
    for (std::int64_t input = 0; input < 5; ++input) {
      const auto noise = static_cast<float>((sample * 37 + input * 11) % 17) / 16;
      inputs.push_back(input == labels.back() ? noise + 0.5F : noise - 0.5F);
    }
  }
  return {{"x", gw::Tensor::copy_of(inputs, {count, 5})}, {"y", gw::Tensor::copy_of(labels, {count})}};
}

gw::Batch numbers(const std::vector<float>& values) {
  return {{"x", gw::Tensor::copy_of(values, {std::ssize(values)})}};
}

std::vector<float> weights_of(const gw::Module& model) {
  std::vector<float> weights;
  for (const auto& [name, tensor] : model.parameters()) {
    const std::vector<float> values = tensor.to_vector();
    weights.insert(weights.end(), values.begin(), values.end());
  }
  return weights;
}

double distance(const std::vector<float>& a, const std::vector<float>& b) {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  if (a.size() != b.size()) return infinity;
  double largest = 0;
  for (std::size_t index = 0; index < a.size(); ++index) {
    const double difference = std::abs(a[index] - b[index]);
    largest = std::isnan(difference) ? infinity : std::max(largest, difference);
  }
  return largest;
}

bool comes_true(const std::function<bool()>& condition) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::minutes(1);
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return true;
}

std::string outcome_of(const std::function<void()>& action) {
  using namespace std::string_literals;
  try {
    action();
    return "no error";
  } catch (const gw::PeerLost& error) {
    return "PeerLost: "s + error.what();
  } catch (const gw::PeerError& error) {
    return "PeerError(" + std::to_string(error.rank()) + "): " + error.what();
  } catch (const gw::Mismatch& error) {
    return "Mismatch: "s + error.what();
  } catch (const gw::InvalidArgument& error) {
    return "InvalidArgument: "s + error.what();
  } catch (const gw::OutOfMemory& error) {
    return "OutOfMemory: "s + error.what();
  } catch (const gw::IoError& error) {
    return "IoError: "s + error.what();
  } catch (const gw::Error& error) {
    return "Error: "s + error.what();
  }
}
