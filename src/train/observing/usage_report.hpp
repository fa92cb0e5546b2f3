#pragma once

#include <gradwire/usage.hpp>

#include "train/observing/usage_meter.hpp"
#include "train/run.hpp"

namespace gradwire::train {

/// Who shares out the batches.
enum class Loop : bool { own, fit };

/// Gathers all ranks' meters and judges them. It may add rows to metrics.jsonl, so the run
/// must be tentative, and its failures be settled afterwards. All ranks call it together.
Usage report_usage(Run& run, const UsageMeter& meter, Loop loop);

}  // namespace gradwire::train
