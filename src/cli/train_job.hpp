#pragma once

#include "cli/train_arguments.hpp"
#include "cli/train_task.hpp"

namespace gradwire::cli {

/// Joins the job, and trains and reports, or serves. Returns the exit status.
int run_training(const TrainArguments& arguments, const TaskLoader& load);

}  // namespace gradwire::cli
