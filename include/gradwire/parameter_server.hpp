#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include <gradwire/communicator.hpp>
#include <gradwire/export.hpp>
#include <gradwire/optimizer.hpp>
#include <gradwire/sparse.hpp>

namespace gradwire {

namespace ps {
class DenseRemote;
class SparseRemote;
struct Workers;
}  // namespace ps

/// Runs a parameter server on the calling thread, and returns 0 when all workers have left. It learns tables
/// and optimizers from them. Throws if the job fails, or goes on without this server.
///
///     if (world.role() == gw::Role::server) return gw::serve(world);
GRADWIRE_API int serve(Communicator& world);

/// How a gradient changes a table.
struct UpdateOptions {
  /// Replaces the optimizer's rate for this update.
  std::optional<double> lr;
  /// Multiplies the gradient first.
  double scale = 1;
};

/// Float32 weights in even shards on the servers. Registered memory moves without a staging copy.
class GRADWIRE_API DenseTable {
 public:
  DenseTable(const DenseTable&) = default;
  DenseTable& operator=(const DenseTable&) = default;

  /// The number of weights.
  [[nodiscard]] std::size_t size() const;

  /// Has the servers apply their optimizer to `gradients`, without regard to other workers.
  [[nodiscard]] Work push(Buffer gradients, const UpdateOptions& options = {},
                          Stream stream = current_stream());

  /// Reads the weights. They hold this worker's earlier pushes, and all that have ended on any worker.
  [[nodiscard]] Work pull(Buffer weights, Stream stream = current_stream());

  /// Both, with the first weights on their way back while gradients still leave. It may work in place.
  [[nodiscard]] Work push_pull(Buffer gradients, Buffer weights, const UpdateOptions& options = {},
                               Stream stream = current_stream());

  /// Adds `gradients` to a sum on the servers, and leaves the weights alone.
  [[nodiscard]] Work stage(Buffer gradients, Stream stream = current_stream());

  /// Applies that sum as one update. All workers call it together, and it waits for their open requests.
  /// If a server has refused a part of any stage, it drops the sum and throws on all.
  void commit(const UpdateOptions& options = {});

 private:
  friend class ParameterClient;
  DenseTable(std::shared_ptr<ps::Workers> workers, std::shared_ptr<ps::DenseRemote> remote);

  std::shared_ptr<ps::Workers> workers_;
  std::shared_ptr<ps::DenseRemote> remote_;
};

/// Rows under 64-bit keys, spread over the servers. A buffer holds a row for each key of its call. Keys lie
/// in host memory, and may repeat: each travels once, and its gradients add up. Keys and gradients are read
/// before a call returns. The calls mean what a DenseTable's do.
class GRADWIRE_API SparseTable {
 public:
  /// The keys of one call.
  using Keys = std::span<const std::uint64_t>;

  SparseTable(const SparseTable&) = default;
  SparseTable& operator=(const SparseTable&) = default;

  /// What it was made with.
  [[nodiscard]] const SparseOptions& options() const;

  /// This worker's pushes and commits so far, and those of a loaded table. It is the clock of `max_age` and
  /// of Adam's bias correction.
  [[nodiscard]] std::int64_t steps() const;

  /// As a DenseTable's, for the rows of these keys.
  [[nodiscard]] Work push(Keys keys, Buffer gradients, const UpdateOptions& options = {},
                          Stream stream = current_stream());
  [[nodiscard]] Work pull(Keys keys, Buffer rows, Stream stream = current_stream());
  [[nodiscard]] Work push_pull(Keys keys, Buffer gradients, Buffer rows, const UpdateOptions& options = {},
                               Stream stream = current_stream());
  [[nodiscard]] Work stage(Keys keys, Buffer gradients, Stream stream = current_stream());
  void commit(const UpdateOptions& options = {});

  /// Sums over the shards, without their replicas.
  [[nodiscard]] SparseCounts counts() const;

  /// Writes rows and optimizer state to a folder on rank 0, which must be new or empty. All workers call it
  /// together, and it waits for their open requests.
  void save(const std::filesystem::path& folder) const;

  /// Replaces the content by what `save` wrote, from any number of servers. All workers call it together.
  void load(const std::filesystem::path& folder);

 private:
  friend class ParameterClient;
  friend class EmbeddingBag;
  SparseTable(std::shared_ptr<ps::Workers> workers, std::shared_ptr<ps::SparseRemote> remote);

  std::shared_ptr<ps::Workers> workers_;
  std::shared_ptr<ps::SparseRemote> remote_;
};

/// A worker's way to the job's parameter servers. A worker that is alone and has none keeps the tables
/// itself.
///
/// A worker's requests take effect in the order of its calls, and a call blocks while too many are open. A
/// request that cannot be served fails alone: its call or its Work throws. Clients and tables are handles,
/// which copies share, and the servers keep them until the client and all its handles are gone on every
/// worker. One thread at a time may use a client and its tables.
class GRADWIRE_API ParameterClient {
 public:
  /// All workers make it together, as they do its tables. Throws Mismatch if those differ.
  explicit ParameterClient(Communicator& world);
  ParameterClient(const ParameterClient&) = default;
  ParameterClient& operator=(const ParameterClient&) = default;

  /// A table that starts as rank 0's `weights`. The name appears in messages.
  [[nodiscard]] DenseTable dense(const std::string& name, Buffer weights, const Optimizer& optimizer,
                                 Stream stream = current_stream());

  /// A table that starts with no rows.
  [[nodiscard]] SparseTable sparse(const std::string& name, const SparseOptions& options);

  /// What this worker has sent to and received from the servers.
  [[nodiscard]] TrafficStats traffic() const;

  /// Waits for this worker's open requests, and leaves the servers, whatever handles and Works remain. Later
  /// calls throw Cancelled.
  void close();

 private:
  std::shared_ptr<ps::Workers> workers_;
};

}  // namespace gradwire
