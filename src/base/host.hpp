#pragma once

#include <string>
#include <vector>

#include <gradwire/export.hpp>

namespace gradwire {

/// In a container, this is the container's name.
GRADWIRE_API std::string host_name();

/// "gpu-07, pid 4411"
GRADWIRE_API std::string describe_this_process();

/// The same for all processes under one running kernel, whatever their containers.
GRADWIRE_API std::string kernel_id();

/// The cores that the calling thread may run on, in rising order.
GRADWIRE_API std::vector<int> allowed_cores();

}  // namespace gradwire
