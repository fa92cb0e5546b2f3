#pragma once

#include <memory>

#include <gradwire/module.hpp>

namespace gradwire::python {

/// For a ModuleHandle. A module's tables may have threads to join, so it is destroyed without the GIL.
std::shared_ptr<Module> held(std::unique_ptr<Module> model);

}  // namespace gradwire::python
