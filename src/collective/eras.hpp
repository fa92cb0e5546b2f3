#pragma once

#include <gradwire/communicator.hpp>

#include "cluster/job_config.hpp"

namespace gradwire {

/// The communicator of a job's first era, or a newcomer's.
Communicator connect_to_job(JobConfig config);

}  // namespace gradwire
