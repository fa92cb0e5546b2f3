#pragma once

// What the library may do with a Module, and a program may not.

#include <string>
#include <vector>

#include <gradwire/module.hpp>

namespace gradwire {

/// For a weight that is no tensor, such as an EmbeddingBag's table: one element that takes its place on the
/// tape, and is frozen for it.
struct StandIn {
  /// As a parameter's.
  std::string name;
  Tensor tensor;
  const Module* owner;
};

struct ModuleAccess {
  /// The parameters, and then the buffers.
  static std::vector<NamedTensor> state(const Module& module);

  /// `Module::add` at a path that may have dots, for models whose names another library has chosen.
  template <class M, class... Args>
  static M& add_at(Module& owner, std::string path, Args&&... args) {
    return static_cast<M&>(adopt(owner, std::move(path), std::make_unique<M>(std::forward<Args>(args)...)));
  }
  static Module& adopt(Module& owner, std::string path, std::unique_ptr<Module> part);

  static Tensor add_stand_in(Module& owner, std::string name);

  /// For a ForeignModel: the weight itself, under a name that may have dots.
  static void share(Module& module, NamedTensor parameter);
  static void share(Module& module, StandIn weight);
  static void share_buffer(Module& module, NamedTensor buffer);

  /// Those of a module and its sub-modules, in the order of `Module::parameters`.
  static std::vector<StandIn> stand_ins(const Module& module);
};

}  // namespace gradwire
