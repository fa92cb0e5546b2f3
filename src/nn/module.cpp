#include <fnmatch.h>

#include <algorithm>
#include <iterator>

#include <gradwire/module.hpp>

#include "nn/module_access.hpp"
#include "tensor/backward.hpp"
#include "tensor/checks.hpp"
#include "tensor/impl.hpp"

namespace gradwire {
namespace {

void set_trainable(std::string_view op, const Module& module, std::string_view pattern, bool trainable) {
  std::vector<NamedTensor> parameters = module.parameters();
  for (const StandIn& weight : ModuleAccess::stand_ins(module))
    parameters.push_back({weight.name, weight.tensor});
  bool matched = false;
  for (const auto& [name, tensor] : parameters) {
    if (fnmatch(std::string(pattern).c_str(), name.c_str(), 0) != 0) continue;
    tensor.set_requires_grad(trainable);
    matched = true;
  }
  if (parameters.empty()) fail("{}: the module has no parameters", op);
  if (!matched) {
    fail("{}: no parameter matches \"{}\"; their names run from \"{}\" to \"{}\"", op, pattern,
         parameters.front().name, parameters.back().name);
  }
}

}  // namespace

struct Module::Members {
  struct Child {
    std::string name;
    std::unique_ptr<Module> module;
  };

  void require_free(std::string_view op, const std::string& name) const {
    if (name.empty() || name.find('.') != std::string::npos)
      fail("{}: the name \"{}\" is empty or has a dot", op, name);
    if (std::ranges::count(parameters, name, &NamedTensor::name) +
            std::ranges::count(buffers, name, &NamedTensor::name) +
            std::ranges::count(children, name, &Child::name) >
        0) {
      fail("{}: the name \"{}\" is taken", op, name);
    }
  }

  template <class Weight>
  void share(std::vector<Weight>& weights, Weight weight) const {
    const auto is_same = [&](const Weight& other) {
      return &impl_of(other.tensor) == &impl_of(weight.tensor);
    };
    if (std::ranges::any_of(weights, is_same)) return;
    if (std::ranges::count(parameters, weight.name, &NamedTensor::name) > 0 ||
        std::ranges::count(buffers, weight.name, &NamedTensor::name) > 0 ||
        std::ranges::count(stand_ins, weight.name, &StandIn::name) > 0) {
      fail("include: the name \"{}\" is taken", weight.name);
    }
    weights.push_back(std::move(weight));
  }

  /// One of the lists below, with those of the sub-modules.
  [[nodiscard]] std::vector<NamedTensor> collect(std::vector<NamedTensor> Members::*list) const {
    std::vector<NamedTensor> all = this->*list;
    for (const Child& child : children) {
      for (const auto& [name, tensor] : child.module->members_->collect(list))
        all.push_back({child.name + "." + name, tensor});
    }
    return all;
  }

  std::vector<NamedTensor> parameters;
  std::vector<NamedTensor> buffers;
  std::vector<StandIn> stand_ins;
  std::vector<Child> children;
};

Module::Module() : members_(std::make_unique<Members>()) {}
Module::~Module() = default;

Tensor Module::forward(const Tensor& /*x*/) const { fail("forward: this module does not override it"); }

std::vector<NamedTensor> Module::parameters() const { return members_->collect(&Members::parameters); }
std::vector<NamedTensor> Module::buffers() const { return members_->collect(&Members::buffers); }

void Module::freeze(std::string_view pattern) { set_trainable("freeze", *this, pattern, false); }
void Module::unfreeze(std::string_view pattern) { set_trainable("unfreeze", *this, pattern, true); }

void Module::move_to(Device device) {
  for (const auto& [name, tensor] : ModuleAccess::state(*this)) {
    if (tensor.device() != device) move_values(tensor, Tensor::empty(tensor.shape(), tensor.dtype(), device));
  }
}

Module& Module::add_module(std::string name, std::unique_ptr<Module> module) {
  members_->require_free("add_module", name);
  if (!module) fail("add_module: \"{}\" is null", name);
  return ModuleAccess::adopt(*this, std::move(name), std::move(module));
}

Tensor Module::add_parameter(std::string name, const Tensor& initial) {
  members_->require_free("add_parameter", name);
  require_float("add_parameter", initial);
  members_->parameters.push_back({std::move(name), initial.detach().clone().set_requires_grad()});
  return members_->parameters.back().tensor;
}

Tensor Module::add_buffer(std::string name, const Tensor& initial) {
  members_->require_free("add_buffer", name);
  require_defined("add_buffer", initial);
  members_->buffers.push_back({std::move(name), initial.detach().clone()});
  return members_->buffers.back().tensor;
}

std::vector<NamedTensor> ModuleAccess::state(const Module& module) {
  std::vector<NamedTensor> all = module.parameters();
  std::ranges::move(module.buffers(), std::back_inserter(all));
  return all;
}

Module& ModuleAccess::adopt(Module& owner, std::string path, std::unique_ptr<Module> part) {
  owner.members_->children.push_back({std::move(path), std::move(part)});
  return *owner.members_->children.back().module;
}

Tensor ModuleAccess::add_stand_in(Module& owner, std::string name) {
  const auto element = [] { return Tensor::zeros({1}, DType::float32, Device::cpu()); };
  Tensor tensor = element().set_requires_grad();
  place_gradient(tensor, element());  // so that a loss's own call of backward leaves it alone
  owner.members_->stand_ins.push_back({std::move(name), tensor, &owner});
  return tensor;
}

void ModuleAccess::share(Module& module, NamedTensor parameter) {
  module.members_->share(module.members_->parameters, std::move(parameter));
}

void ModuleAccess::share(Module& module, StandIn weight) {
  module.members_->share(module.members_->stand_ins, std::move(weight));
}

void ModuleAccess::share_buffer(Module& module, NamedTensor buffer) {
  module.members_->share(module.members_->buffers, std::move(buffer));
}

std::vector<StandIn> ModuleAccess::stand_ins(const Module& module) {
  std::vector<StandIn> all = module.members_->stand_ins;
  for (const Module::Members::Child& child : module.members_->children) {
    for (const auto& [name, tensor, owner] : stand_ins(*child.module))
      all.push_back({child.name + "." + name, tensor, owner});
  }
  return all;
}

}  // namespace gradwire
