#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include <gradwire/export.hpp>
#include <gradwire/tensor.hpp>

namespace gradwire {

/// A tensor's memory as it is now, for another library's array to view.
struct StoredElements {
  /// Keeps the memory even after a Trainer has moved the tensor elsewhere. For a borrowed tensor and its
  /// views, it shares ownership with the `owner`.
  std::shared_ptr<void> first;
  /// In elements, for each axis.
  std::vector<std::int64_t> strides;
};

/// On any device, and in any order.
GRADWIRE_API StoredElements stored_elements(const Tensor& x);

}  // namespace gradwire
