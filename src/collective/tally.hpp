#pragma once

#include <array>
#include <atomic>
#include <bit>
#include <cstdint>

#include "collective/call.hpp"

namespace gradwire {

/// How far an order of calls has got. One thread at a time writes it, without a lock, and any may read it.
class Tally {
 public:
  struct Reading {
    std::uint64_t started;
    std::uint64_t finished;
    Signature last_started;
  };

  void note_start(const Signature& call) {
    const std::uint64_t number = started_.load(std::memory_order_relaxed) + 1;
    const auto words = std::bit_cast<Words>(call);
    for (std::size_t i = 0; i < words.size(); ++i)
      calls_[number % 2][i].store(words[i], std::memory_order_release);
    started_.store(number, std::memory_order_release);
  }

  void note_finish() {
    finished_.store(finished_.load(std::memory_order_relaxed) + 1, std::memory_order_release);
  }

  // A call's words are overwritten only after the next has started.
  [[nodiscard]] Reading read() const {
    while (true) {
      const std::uint64_t started = started_;
      const std::uint64_t finished = finished_;
      Words words{};
      for (std::size_t i = 0; i < words.size(); ++i) words[i] = calls_[started % 2][i];
      if (started == started_) return {started, finished, std::bit_cast<Signature>(words)};
    }
  }

 private:
  using Words = std::array<std::uint64_t, 3>;

  std::atomic<std::uint64_t> started_{0};
  std::atomic<std::uint64_t> finished_{0};
  std::array<std::array<std::atomic<std::uint64_t>, 3>, 2> calls_{};
};

}  // namespace gradwire
