#pragma once

#include <chrono>
#include <functional>
#include <thread>

#include "support/expect.hpp"

namespace gradwire::testing {

/// For ranks as threads that wait for each other outside of a communicator. Throws after a minute.
inline void wait_until(const std::function<bool()>& holds) {
  using namespace std::chrono_literals;
  for (const auto start = std::chrono::steady_clock::now(); !holds(); std::this_thread::sleep_for(1ms))
    EXPECT(std::chrono::steady_clock::now() - start < 60s);
}

}  // namespace gradwire::testing
