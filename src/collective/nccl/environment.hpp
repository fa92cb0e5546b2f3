#pragma once

// What NCCL cannot be told through its interface.

#include <gradwire/connect_options.hpp>

#include "cluster/session.hpp"

namespace gradwire::nccl {

/// Sets NCCL_ALGO if the options name an algorithm. Throws InvalidArgument if it has another value.
///
/// NCCL's only other way is a tuner plugin, which would displace the site's, cannot tell communicators apart,
/// and is silently left out if NCCL has run in the process before.
void request_algorithm(const GpuOptions& options);

/// Whether the job names a transport that NCCL must use too.
bool wants_plugin(const JobConfig& config);

/// Makes NCCL find our network plugin, and that the job's settings. Returns the plugin's name.
const char* offer_plugin(const Session& session);

/// Throws InvalidArgument if one of NCCL's variables overrules what we ask of it.
void check_variables(const JobConfig& config);

}  // namespace gradwire::nccl
