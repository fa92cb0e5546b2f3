#pragma once

// The check on a GPU's first use. A driver, a library or a card that computes wrongly would otherwise show
// only as a model that does not learn.

#include <cstddef>
#include <functional>
#include <span>
#include <string>

#include "kernels/backend.hpp"

namespace gradwire::kernels {

/// A back end, and the way to and from its memory on `stream`.
struct Examinee {
  std::string name;
  Backend& backend;
  Stream stream;
  std::function<void(std::byte* to, std::span<const std::byte> from)> upload;
  std::function<void(std::span<std::byte> to, const std::byte* from)> download;
};

/// Runs a small case of every kernel and library path there and on the CPU. Throws an Error that names the
/// op and the values at the first disagreement.
void compare_with_cpu(const Examinee& examinee);

}  // namespace gradwire::kernels
