#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include <gradwire/communicator.hpp>

namespace gradwire::ps {

class Client;

/// This worker's links to the servers, for DenseRemote and SparseRemote. All workers call it together. A
/// worker that is alone and has no servers keeps the tables itself; for several, that throws InvalidArgument.
std::shared_ptr<Client> connect(Communicator& world);

/// The same for the workers that connected together, and as good as never for others.
std::uint64_t id_of(const Client& client);

/// Those workers, as the job numbers them.
const std::vector<int>& workers_of(const Client& client);

/// Payloads since it was made.
TrafficStats traffic_of(const Client& client);

}  // namespace gradwire::ps
