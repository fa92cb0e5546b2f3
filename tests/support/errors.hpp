#pragma once

#include <functional>
#include <string>

#include <gradwire/error.hpp>

/// The message of the error that `action` throws, or "no error". Errors of other kinds pass through.
template <class Kind = gradwire::InvalidArgument>
std::string error_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const Kind& error) {
    return error.what();
  }
  return "no error";
}
