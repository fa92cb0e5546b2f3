#pragma once

// What one process can find out about its own host.

#include <filesystem>
#include <vector>

#include "cluster/carriers.hpp"
#include "diagnose/report.hpp"

namespace gradwire::diagnose {

/// The host's devices, limits, modules and settings. Its transports are still untried.
Host inspect_host();

/// What is wrong with the variables that a job would read. With a fault among them, it could not start.
std::vector<Finding> check_settings();

/// Opens the transports that are worth testing on `host`, and notes there how that went.
std::vector<Carrier> open_transports(Host& host, const TransportSetup& setup);

/// NVIDIA's, from the sys and proc folders under `root`.
std::vector<Gpu> list_gpus(const std::filesystem::path& root);

}  // namespace gradwire::diagnose
