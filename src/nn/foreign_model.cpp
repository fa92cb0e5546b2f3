#include <utility>

#include <gradwire/binding/foreign_model.hpp>

#include "nn/module_access.hpp"
#include "tensor/checks.hpp"
#include "tensor/tape.hpp"

namespace gradwire {

void ForeignModel::include(std::string path, const Tensor& parameter) {
  require_float("include", parameter);
  if (layout_of(parameter) != Layout::row_major)
    fail("include: \"{}\" is stored with its channels last; call contiguous() first", path);
  leaf_of("include", parameter);
  ModuleAccess::share(*this, NamedTensor{std::move(path), parameter});
}

void ForeignModel::include_buffer(std::string path, const Tensor& buffer) {
  require_defined("include_buffer", buffer);
  if (layout_of(buffer) != Layout::row_major)
    fail("include_buffer: \"{}\" is stored with its channels last; call contiguous() first", path);
  if (buffer.requires_grad()) fail("include_buffer: \"{}\" needs a gradient, so make it a parameter", path);
  ModuleAccess::share_buffer(*this, {std::move(path), buffer});
}

void ForeignModel::include(const std::string& path, std::shared_ptr<const Module> part) {
  if (!part) fail("include: \"{}\" is null", path);
  const Module& kept = *parts_.emplace_back(std::move(part));
  const std::string prefix = path.empty() ? "" : path + ".";
  for (const auto& [name, tensor] : kept.parameters()) include(prefix + name, tensor);
  for (const auto& [name, tensor] : kept.buffers()) include_buffer(prefix + name, tensor);
  for (const auto& [name, tensor, owner] : ModuleAccess::stand_ins(kept))
    ModuleAccess::share(*this, StandIn{prefix + name, tensor, owner});
}

}  // namespace gradwire
