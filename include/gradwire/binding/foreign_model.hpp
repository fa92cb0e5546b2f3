#pragma once

#include <memory>
#include <string>
#include <vector>

#include <gradwire/export.hpp>
#include <gradwire/module.hpp>

namespace gradwire {

/// Presents a model that another language owns as a Module. It shares the parts, and copies nothing.
///
/// A path may have dots. What is included twice counts once, under its first path.
class GRADWIRE_API ForeignModel final : public Module {
 public:
  /// The tensor must be float32 and row-major, with memory of its own and no history. Throws if the path is
  /// taken.
  void include(std::string path, const Tensor& parameter);

  /// The same for a buffer, which may have any dtype and must need no gradient.
  void include_buffer(std::string path, const Tensor& buffer);

  /// The parameters, buffers and tables that `part` has now. With an empty path they keep their names.
  void include(const std::string& path, std::shared_ptr<const Module> part);

 private:
  std::vector<std::shared_ptr<const Module>> parts_;
};

}  // namespace gradwire
