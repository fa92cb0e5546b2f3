#include <fmt/format.h>

#include <map>
#include <utility>

#include <gradwire/parameter_server.hpp>

#include "accord/failure_relay.hpp"
#include "accord/texts.hpp"
#include "base/fail.hpp"
#include "nn/optimizer.hpp"
#include "ps/client.hpp"
#include "ps/connect.hpp"
#include "ps/dense_remote.hpp"
#include "ps/sparse/files.hpp"
#include "ps/sparse_remote.hpp"

namespace gradwire {

/// What the tables of one client need for the calls that all workers make together.
struct ps::Workers {
  explicit Workers(Communicator& parent) : world(parent.duplicate()), client(connect(world)) {}

  /// Waits until every worker's requests have ended, and they all have come to the same call.
  void meet(std::string_view call, const std::string& fact) {
    client->drain();
    require_agreement(world, call, {fact});
  }

  /// If it throws on one worker, this throws on all.
  template <class Action>
  void together(std::string_view activity, const Action& action) {
    FailureRelay failures(world);
    failures.guard(activity, action);
    failures.settle();
  }

  /// Of the sum that is open. These count down, and so never meet a Trainer's.
  std::uint64_t round_of(std::uint32_t table) { return ~commits[table]; }

  /// Calls `commit(round)` unless the sum lacks a part. Either way the next stage starts a new one.
  template <class Remote, class Commit>
  void close_sum(const Remote& table, const Commit& commit) {
    const std::uint64_t round = round_of(table.number());
    ++commits[table.number()];
    together("the commit", [&] {
      if (!client->is_spoilt(table.number(), round)) return;
      fail<Error>("a stage of '{}' was refused, so the whole sum is dropped", table.name());
    });
    together("the commit", [&] { commit(round).wait(); });
  }

  Communicator world;
  std::shared_ptr<Client> client;
  std::map<std::uint32_t, std::uint64_t> commits;  // by table
};

namespace {

std::string commit_of(const std::string& table, const UpdateOptions& options) {
  return fmt::format("a commit of '{}' with lr {} and scale {}", table,
                     options.lr ? fmt::to_string(*options.lr) : "unset", options.scale);
}

void require_whole(std::string_view call, const ps::DenseRemote& table, const Buffer& buffer) {
  if (buffer.count == table.size()) return;
  fail("{} of '{}': the buffer has {} elements, and must have {}", call, table.name(), buffer.count,
       table.size());
}

/// Sets every worker's clock to the furthest.
void share_steps(ps::Workers& workers, ps::SparseRemote& table, std::int64_t steps) {
  workers.world.allreduce(std::span{&steps, 1}, ReduceOp::max);
  table.set_steps(steps);
}

}  // namespace

ParameterClient::ParameterClient(Communicator& world) {
  Backstage::require_worker(world, "ParameterClient");
  workers_ = std::make_shared<ps::Workers>(world);
}

DenseTable ParameterClient::dense(const std::string& name, Buffer weights, const Optimizer& optimizer,
                                  Stream stream) {
  workers_->meet("dense", fmt::format("a dense table '{}' of {} weights under {}", name, weights.count,
                                      describe(optimizer)));
  std::shared_ptr<ps::DenseRemote> remote;
  workers_->together("making a table", [&] {
    remote = std::make_shared<ps::DenseRemote>(workers_->client, name, weights.count, optimizer);
    if (workers_->world.rank() == 0) remote->write({.values = weights, .stream = stream}).wait();
  });
  return {workers_, std::move(remote)};
}

SparseTable ParameterClient::sparse(const std::string& name, const SparseOptions& options) {
  workers_->meet("sparse", fmt::format("a sparse table '{}' with {}", name, ps::describe(options)));
  std::shared_ptr<ps::SparseRemote> remote;
  workers_->together("making a table",
                     [&] { remote = std::make_shared<ps::SparseRemote>(workers_->client, name, options); });
  return {workers_, std::move(remote)};
}

TrafficStats ParameterClient::traffic() const { return workers_->client->traffic(); }

void ParameterClient::close() {
  workers_->client->close();
  workers_->world.close();
}

DenseTable::DenseTable(std::shared_ptr<ps::Workers> workers, std::shared_ptr<ps::DenseRemote> remote)
    : workers_(std::move(workers)), remote_(std::move(remote)) {}

std::size_t DenseTable::size() const { return remote_->size(); }

Work DenseTable::push(Buffer gradients, const UpdateOptions& options, Stream stream) {
  return remote_->push(gradients, options, stream);
}

Work DenseTable::pull(Buffer weights, Stream stream) {
  require_whole("pull", *remote_, weights);
  return remote_->read({.values = weights, .stream = stream});
}

Work DenseTable::push_pull(Buffer gradients, Buffer weights, const UpdateOptions& options, Stream stream) {
  return remote_->push_pull(gradients, weights, options, stream);
}

Work DenseTable::stage(Buffer gradients, Stream stream) {
  require_whole("stage", *remote_, gradients);
  return remote_->stage({workers_->round_of(remote_->number())}, {.values = gradients, .stream = stream});
}

void DenseTable::commit(const UpdateOptions& options) {
  workers_->meet("commit", commit_of(remote_->name(), options));
  workers_->close_sum(*remote_, [&](std::uint64_t round) { return remote_->commit({round}, options); });
}

SparseTable::SparseTable(std::shared_ptr<ps::Workers> workers, std::shared_ptr<ps::SparseRemote> remote)
    : workers_(std::move(workers)), remote_(std::move(remote)) {}

const SparseOptions& SparseTable::options() const { return remote_->options(); }
std::int64_t SparseTable::steps() const { return remote_->steps(); }
SparseCounts SparseTable::counts() const { return remote_->counts(); }

Work SparseTable::push(Keys keys, Buffer gradients, const UpdateOptions& options, Stream stream) {
  return remote_->push(keys, gradients, options, stream);
}

Work SparseTable::pull(Keys keys, Buffer rows, Stream stream) { return remote_->pull(keys, rows, stream); }

Work SparseTable::push_pull(Keys keys, Buffer gradients, Buffer rows, const UpdateOptions& options,
                            Stream stream) {
  return remote_->push_pull(keys, gradients, rows, options, stream);
}

Work SparseTable::stage(Keys keys, Buffer gradients, Stream stream) {
  return remote_->stage(workers_->round_of(remote_->number()), keys, gradients, stream);
}

void SparseTable::commit(const UpdateOptions& options) {
  workers_->meet("commit", commit_of(remote_->name(), options));
  share_steps(*workers_, *remote_, remote_->steps());
  workers_->close_sum(*remote_, [&](std::uint64_t round) { return remote_->commit(round, options); });
}

void SparseTable::save(const std::filesystem::path& folder) const {
  workers_->meet("save", fmt::format("a save of '{}'", remote_->name()));
  share_steps(*workers_, *remote_, remote_->steps());
  workers_->together("saving", [&] {
    if (workers_->world.rank() == 0) ps::save_table(*remote_, folder);
  });
}

void SparseTable::load(const std::filesystem::path& folder) {
  workers_->meet("load", fmt::format("a load of '{}'", remote_->name()));
  workers_->together("loading", [&] {
    if (workers_->world.rank() == 0) ps::load_table(*remote_, folder);
  });
  share_steps(*workers_, *remote_, workers_->world.rank() == 0 ? remote_->steps() : 0);
}

}  // namespace gradwire
