#pragma once

#include <vector>

namespace gradwire::kernels {

/// The cores that the calling thread may run on, by number.
std::vector<int> allowed_cores();

/// How many cores this process can keep busy: the allowed ones, or fewer under a cgroup's quota.
int usable_cores();

}  // namespace gradwire::kernels
