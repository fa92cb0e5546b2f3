// An application that keeps its own data and its own loop, and lets gradwire do the training.
// It learns where the tip of a two-joint robot arm is, from the angles of the joints.

#include <Eigen/Core>
#include <cmath>
#include <cstdio>
#include <exception>
#include <random>

#include <gradwire/eigen.hpp>
#include <gradwire/gradwire.hpp>

namespace gw = gradwire;

namespace {

/// The application's data, a row a sample.
struct Readings {
  Eigen::MatrixXf angles;
  Eigen::MatrixXf tip;
};

Readings read_arm(Eigen::Index samples, unsigned seed) {
  std::mt19937 random(seed);
  std::uniform_real_distribution<float> angle(-1.5F, 1.5F);
  Readings readings{Eigen::MatrixXf(samples, 2), Eigen::MatrixXf(samples, 2)};
  for (Eigen::Index i = 0; i < samples; ++i) {
    const float shoulder = angle(random);
    const float elbow = angle(random);
    readings.angles.row(i) << shoulder, elbow;
    readings.tip.row(i) << std::cos(shoulder) + std::cos(shoulder + elbow),
        std::sin(shoulder) + std::sin(shoulder + elbow);
  }
  return readings;
}

/// A model is named parts and an ordinary function. This one has a residual connection.
struct ArmModel : gw::Module {
  gw::Linear& input = add<gw::Linear>("input", 2, 32);
  gw::Linear& hidden = add<gw::Linear>("hidden", 32, 32);
  gw::Linear& output = add<gw::Linear>("output", 32, 2);

  [[nodiscard]] gw::Tensor forward(const gw::Tensor& angles) const override {
    const gw::Tensor features = gw::tanh(input(angles));
    return output(features + gw::tanh(hidden(features)));
  }
};

void train(gw::Communicator& world, ArmModel& model) {
  constexpr int steps = 600;
  constexpr Eigen::Index samples = 64;

  auto loss = [&](const gw::Batch& batch) { return gw::mse_loss(model(batch["angles"]), batch["tip"]); };
  const gw::Schedule schedule{.decay = gw::Schedule::Decay::cosine, .total_steps = steps};
  gw::Trainer trainer{world, model, loss, gw::AdamW{.lr = 0.02}, {.schedule = schedule}};

  // Each rank passes its own rows. The shares may differ in size: gradients are averaged by sample.
  const Eigen::Index first = samples * world.rank() / world.size();
  const Eigen::Index rows = samples * (world.rank() + 1) / world.size() - first;
  for (int step = 1; step <= steps; ++step) {
    const Readings readings = read_arm(samples, step);
    const gw::StepResult result =
        trainer.step({{"angles", gw::from_eigen(readings.angles.middleRows(first, rows))},
                      {"tip", gw::from_eigen(readings.tip.middleRows(first, rows))}});
    if (world.rank() == 0 && step % 100 == 0) std::printf("step %d: loss %.5f\n", step, result.loss);
  }
}

/// How far the model's answers are from the true tip, on readings that it has not seen.
float mean_error(const ArmModel& model) {
  const Readings readings = read_arm(1000, 0);
  const gw::Tensor predicted = model(gw::from_eigen(readings.angles));
  return (gw::eigen_view(predicted) - readings.tip).rowwise().norm().mean();
}

}  // namespace

int main() {
  try {
    gw::Communicator world = gw::Communicator::connect();  // alone, unless a launcher started this program
    ArmModel model;
    train(world, model);
    std::printf("rank %d of %d: mean error %.4f\n", world.rank(), world.size(), mean_error(model));
  } catch (const std::exception& error) {
    std::fprintf(stderr, "error: %s\n", error.what());
    return 1;
  }
}
