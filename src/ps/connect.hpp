#pragma once

#include <memory>

#include <gradwire/communicator.hpp>

namespace gradwire::ps {

class Client;

/// This worker's links to the servers, for DenseRemote and SparseRemote. All workers call it together. A
/// worker that is alone and has no servers keeps the tables itself; for several, that throws InvalidArgument.
std::shared_ptr<Client> connect(Communicator& world);

/// Payloads since then.
TrafficStats traffic_of(const Client& client);

}  // namespace gradwire::ps
