#include "tensor/context.hpp"

#include <utility>

#include "base/fail.hpp"
#include "tensor/random.hpp"

namespace gradwire {
namespace {

constexpr int most_threads = 1024;

struct Generator {
  std::uint64_t key = 0;
  std::uint64_t draws = 0;
};

thread_local Context current;
thread_local Generator generator;

}  // namespace

Context& context() { return current; }

std::uint64_t next_random_key() { return random_word(generator.key, generator.draws++); }

void set_seed(std::uint64_t seed) { generator = {.key = seed}; }

void set_threads(int threads) {
  if (threads < 0 || threads > most_threads)
    fail("set_threads: {} is not from 0 to {}", threads, most_threads);
  current.threads = threads;
}

bool is_training() { return current.training; }

NoGrad::NoGrad() : was_recording_(std::exchange(current.recording, false)) {}
NoGrad::~NoGrad() { current.recording = was_recording_; }

TrainingMode::TrainingMode(bool training) : was_training_(std::exchange(current.training, training)) {}
TrainingMode::~TrainingMode() { current.training = was_training_; }

}  // namespace gradwire
