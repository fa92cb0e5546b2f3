#include "tensor/context.hpp"

#include <utility>

#include "base/fail.hpp"
#include "kernels/backend.hpp"
#include "tensor/random.hpp"

namespace gradwire {
namespace {

thread_local Context current;
thread_local Generator generator;

}  // namespace

Context& context() { return current; }

Generator& thread_generator() { return generator; }

RandomRange next_random_range(std::int64_t count) {
  const SamplePosition& position = current.position;
  if (position.samples == 0) return {random_word(generator.key, generator.draws++), 0};
  // Counting from the global batch's first element gives a sample the same numbers wherever it is computed.
  const auto per_sample = static_cast<std::uint64_t>((count + position.samples - 1) / position.samples);
  return {random_word(random_word(position.seed, position.step), current.draws++),
          position.first_sample * per_sample};
}

void set_seed(std::uint64_t seed) {
  generator = {.key = seed};
  current.position = {};
}

void set_threads(int threads) {
  if (threads < 0 || threads > most_threads)
    fail("set_threads: {} is not from 0 to {}", threads, most_threads);
  current.threads = threads;
}

void set_tf32(bool allowed) { current.tf32 = allowed; }

void set_precision(Precision precision) { current.precision = precision; }

bool has_bf16(Device device) { return kernels::backend_for(device).has_bf16(); }

bool is_training() { return current.training; }

NoGrad::NoGrad() : was_recording_(std::exchange(current.recording, false)) {}
NoGrad::~NoGrad() { current.recording = was_recording_; }

TrainingMode::TrainingMode(bool training) : was_training_(std::exchange(current.training, training)) {}
TrainingMode::~TrainingMode() { current.training = was_training_; }

}  // namespace gradwire
