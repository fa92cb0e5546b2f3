#pragma once

// How a shared object offers a transport to jobs. It needs these headers, and links no library of gradwire:
//
//   extern "C" const gw::TransportEntry gradwire_transport_entry{.open = open_mine};
//
// A job takes it if ConnectOptions::transport or GRADWIRE_TRANSPORT is its path. See docs/transports.md.

#include <cstdint>
#include <memory>
#include <string>

#include <gradwire/error.hpp>
#include <gradwire/export.hpp>
#include <gradwire/rdma_options.hpp>
#include <gradwire/transport.hpp>

namespace gradwire {

/// What a job tells the transport that it opens.
struct TransportOptions {
  /// The numeric IPv4 or IPv6 address on which this process listens for its peers over TCP.
  std::string local_address;
  /// The job's, with what the environment has filled in.
  RdmaOptions rdma;
};

/// What a module offers. Set only `open`: the other fields record how the module was compiled, and gradwire
/// refuses one that does not fit.
struct TransportEntry {
  /// Rises whenever a type in this header or in those that it includes changes its layout.
  std::uint32_t version = 1;
  /// Tells the C++ standard libraries and their modes apart.
  std::uint32_t standard_library = sizeof(std::string) << 16U | sizeof(WaitSet);
  /// Called from any thread, for each job that a process joins and whenever that regroups. Throws if the
  /// transport cannot work in this process.
  std::unique_ptr<Transport> (*open)(const TransportOptions& options) = nullptr;
};

}  // namespace gradwire

/// The one symbol that a module defines.
extern "C" GRADWIRE_API const gradwire::TransportEntry gradwire_transport_entry;
