#pragma once

#include <cmath>
#include <cstddef>
#include <stdexcept>
#include <string>
#include <vector>

#define CHECK(...)        \
  ((__VA_ARGS__) ? void() \
                 : throw std::logic_error(__FILE__ ":" + std::to_string(__LINE__) + ": " #__VA_ARGS__))

using Floats = std::vector<float>;

inline bool near(double a, double b) { return std::abs(a - b) < 1e-4; }

inline bool near(const Floats& a, const Floats& b) {
  bool all = a.size() == b.size();
  for (std::size_t i = 0; all && i < a.size(); ++i) all = near(a[i], b[i]);
  return all;
}

template <class Exception, class Action>
bool throws(const Action& action) {
  try {
    action();
  } catch (const Exception&) {
    return true;
  }
  return false;
}
