#pragma once

// What one process can find out about its own host.

#include <filesystem>
#include <vector>

#include <gradwire/communicator.hpp>

#include "cluster/carriers.hpp"
#include "diagnose/cuda.hpp"
#include "diagnose/report.hpp"

namespace gradwire::diagnose {

/// The host's devices, limits, modules and settings. Its transports are still untried.
Host inspect_host(const GpuCheck& check_gpu);

/// For a host's other ranks, which test only the transport that would join them to its first.
Host inspect_own_settings();

/// What is wrong with the variables that a job would read. With a fault among them, it could not start.
std::vector<Finding> check_settings();

/// Stands in for faulty settings where it can, so that this rank still joins the others and they hear of
/// them.
ConnectOptions options_to_meet_with();

/// Opens the untried transports that are worth testing on `host`, and notes there how that went. Unless a
/// setting names UCX, it needs `with_ucx`.
std::vector<Carrier> open_transports(Host& host, const TransportSetup& setup, bool with_ucx);

/// NVIDIA's, from the sys and proc folders under `root`.
std::vector<Gpu> list_gpus(const std::filesystem::path& root);

}  // namespace gradwire::diagnose
