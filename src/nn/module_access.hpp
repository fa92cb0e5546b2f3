#pragma once

// Weights that are no tensor, such as an EmbeddingBag's table.

#include <string>
#include <vector>

#include <gradwire/module.hpp>

namespace gradwire {

/// One element that takes such a weight's place on the tape, and is frozen for it.
struct StandIn {
  /// As a parameter's.
  std::string name;
  Tensor tensor;
  const Module* owner;
};

struct ModuleAccess {
  static Tensor add_stand_in(Module& owner, std::string name);

  /// For an Assembly: the weight itself, under a name that may have dots.
  static void share(Module& module, NamedTensor parameter);
  static void share(Module& module, StandIn weight);

  /// Those of a module and its sub-modules, in the order of `Module::parameters`.
  static std::vector<StandIn> stand_ins(const Module& module);
};

}  // namespace gradwire
