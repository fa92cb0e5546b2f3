#pragma once

#include <stdexcept>
#include <string>

/// An assertion for threads other than the test's own, where Catch2's are not safe. It throws.
#define EXPECT(...) \
  ((__VA_ARGS__)    \
       ? void()     \
       : throw std::logic_error(__FILE__ ":" + std::to_string(__LINE__) + ": expected " #__VA_ARGS__))
