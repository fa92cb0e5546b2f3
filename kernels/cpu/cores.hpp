#pragma once

namespace gradwire::kernels {

/// How many cores this process can keep busy: the allowed ones, or fewer under a cgroup's quota.
int usable_cores();

}  // namespace gradwire::kernels
