#pragma once

#include <functional>

#include "diagnose/cuda.hpp"
#include "diagnose/report.hpp"

namespace gradwire::diagnose {

/// The work grows with the square of this.
inline constexpr int max_hosts = 256;

/// Examines this host, or with the other ranks of a job all their hosts and the links between them.
///
/// Rank 0 calls `publish`, and the others wait for that: a launcher ends all ranks once one has failed. A
/// rank that cannot join publishes what it knows itself. If one is lost later, all but rank 0 throw. Returns
/// whether there was no fault. Only the first rank of a host calls `check_gpu`.
bool run_doctor(const GpuCheck& check_gpu, const std::function<void(const Report&)>& publish);

}  // namespace gradwire::diagnose
