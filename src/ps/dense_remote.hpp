#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>

#include <gradwire/parameter_server.hpp>

namespace gradwire::ps {

class Client;

/// Names a sum of gradients on the servers.
struct Round {
  /// Counts up from 1. A new one drops what an earlier one left.
  std::uint64_t number = 0;
  /// The sum is this worker's own, and takes the table's size again on the servers. Otherwise all share it.
  bool is_private = false;
};

/// Floats of a table from `offset` on, in this worker's memory on any device.
struct Slice {
  Buffer values;
  std::size_t offset = 0;
  /// The request starts after what is queued here.
  Stream stream;
  /// And after this, which must outlive it.
  const Work* after = nullptr;
};

/// One worker's handle to a dense table. No call involves another worker.
class DenseRemote {
 public:
  /// Makes a table of zeros on the servers, unless another worker has. All workers make a client's tables in
  /// the same order, and meet afterwards.
  DenseRemote(std::shared_ptr<Client> client, std::string name, std::size_t size, const Optimizer& optimizer);

  [[nodiscard]] const std::string& name() const { return name_; }
  /// Among the tables of its client.
  [[nodiscard]] std::uint32_t number() const { return table_; }
  [[nodiscard]] std::size_t size() const { return size_; }

  /// Array 0 is the weights, and the optimizer's follow in the order of `state_names`.
  Work read(const Slice& slice, int array = 0);
  Work write(const Slice& slice, int array = 0);

  /// How often the table has been updated.
  std::int64_t updates();
  Work set_updates(std::int64_t updates);

  /// These two cover the whole table.
  Work push(Buffer gradients, const UpdateOptions& update, Stream stream);
  Work push_pull(Buffer gradients, Buffer weights, const UpdateOptions& update, Stream stream);

  Work stage(Round round, const Slice& gradients);

  /// Writes the squared norm of the sum to `result`, if it is asked before any worker commits.
  Work staged_squares(Round round, double& result);

  /// Applies the sum, once all its stages have ended. Any number of workers may call it, and the first to
  /// arrive does the work. Shards for which nothing is staged stay as they are.
  Work commit(Round round, const UpdateOptions& update);

 private:
  class Draft;

  std::shared_ptr<Client> client_;
  std::string name_;
  std::size_t size_;
  double lr_;
  std::uint32_t table_;
};

}  // namespace gradwire::ps
