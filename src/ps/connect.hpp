#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include <gradwire/communicator.hpp>

namespace gradwire::ps {

class Client;

/// This worker's links to the servers, for DenseRemote and SparseRemote. All workers call it together. A
/// worker that is alone and has no servers keeps the tables itself; for several, that throws InvalidArgument.
///
/// With a `lasting_id`, the servers keep its tables from one era of the job to the next. Zero starts with
/// none. The id of an earlier era's client inherits its tables, which are then declared in the same order.
std::shared_ptr<Client> connect(Communicator& world, std::optional<std::uint64_t> lasting_id = {});

/// Once all its workers have called this, a lasting client's tables go with its links, as any other's do.
/// It is part of a teardown, so it gives a silent server only the time that a replica needs to take over.
void release(const std::shared_ptr<Client>& client);

/// Whether its tables are those of an earlier era's client.
bool is_heir(const Client& client);

/// Above all rounds of earlier eras, whose sums may have been left half staged.
std::uint64_t first_round_of(const Client& client);

/// The same for the workers that connected together, and as good as never for others.
std::uint64_t id_of(const Client& client);

/// Those workers, as the job numbers them.
const std::vector<int>& workers_of(const Client& client);

/// Payloads since it was made.
TrafficStats traffic_of(const Client& client);

}  // namespace gradwire::ps
