#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <list>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "support/ranks.hpp"
#include "train/fixtures.hpp"

/// An ElasticJob's parameter servers, which are threads too.
class ElasticServers {
 public:
  explicit ElasticServers(int count, int replicas = 1) : replicas_(replicas), outcomes_(count) {}

  void start(gw::ConnectOptions options) {
    options.role = gw::Role::server;
    for (int server = 0; server < std::ssize(outcomes_); ++server) {
      options.rank = server;
      options.interrupted = [this, server] {
        for (; may_not_serve_; std::this_thread::sleep_for(std::chrono::milliseconds{10})) is_stuck_ = true;
        return victim_ == server;
      };
      threads_.emplace_back([this, server, options] {
        outcomes_[server] = outcome_of([&] {
          gw::Communicator world = gw::Communicator::connect(options);
          gw::serve(world);
        });
        ++ended_;
      });
    }
  }

  /// Returns when it has gone.
  void kill(int server) {
    victim_ = server;
    if (!comes_true([&] { return ended_ > 0; })) throw gw::Error("the server lives on");
  }

  /// Until `finish`, the one server lives and answers nothing.
  void jam() {
    may_not_serve_ = true;
    if (!comes_true([&] { return is_stuck_.load(); })) throw gw::Error("the server goes on");
  }

  std::vector<std::string> finish() {
    may_not_serve_ = false;
    threads_.clear();
    return outcomes_;
  }

  [[nodiscard]] int count() const { return static_cast<int>(outcomes_.size()); }
  [[nodiscard]] int replicas() const { return replicas_; }

 private:
  int replicas_;
  std::atomic<int> victim_ = -1;
  std::atomic<int> ended_ = 0;
  std::atomic<bool> may_not_serve_ = false;
  std::atomic<bool> is_stuck_ = false;
  std::vector<std::string> outcomes_;
  std::list<std::jthread> threads_;
};

/// An elastic job whose workers are threads. Each has a number, which for a founder is its first rank.
class ElasticJob {
 public:
  using Body = std::function<void(gw::Communicator& world, int worker)>;

  ElasticJob(int founders, Body body, gw::Seconds join_timeout = std::chrono::seconds{60})
      : founders_(founders), body_(std::move(body)), join_timeout_(join_timeout) {
    for (int worker = 0; worker < founders; ++worker) start();
  }

  ElasticJob(int founders, ElasticServers& servers, Body body, std::optional<gw::Seconds> peer_timeout = {})
      : founders_(founders), body_(std::move(body)), peer_timeout_(peer_timeout), servers_(&servers) {
    servers.start(options_of(0));
    for (int worker = 0; worker < founders; ++worker) start();
  }

  /// Starts one more. Safe from a worker's thread.
  void start() {
    const std::scoped_lock lock(mutex_);
    const auto worker = static_cast<int>(outcomes_.size());
    threads_.emplace_back(
        [this, worker, outcome = &outcomes_.emplace_back()] { *outcome = outcome_of([&] { run(worker); }); });
  }

  /// Called by a worker. Starts one more, and holds the job until that one waits to be let in.
  static void summon(gw::Communicator& world) {
    of_this_thread_->start();
    if (!comes_true([&] { return world.newcomers() > 0; })) throw gw::Error("nobody came");
  }

  /// Waits for all workers, and returns their `outcome_of`.
  std::vector<std::string> finish() {
    std::unique_lock lock(mutex_);
    for (std::jthread& thread : threads_) {
      lock.unlock();
      thread.join();
      lock.lock();
    }
    return {outcomes_.begin(), outcomes_.end()};
  }

 private:
  [[nodiscard]] gw::ConnectOptions options_of(int worker) const {
    gw::ConnectOptions options{.rank = std::min(worker, founders_ - 1),
                               .size = founders_,
                               .elastic = true,
                               .rendezvous = port_.address(),
                               .join_timeout = join_timeout_};
    if (servers_ != nullptr) {
      options.peer_timeout = peer_timeout_;
      options.servers = servers_->count();
      options.replicas = servers_->replicas();
    }
    return options;
  }

  void run(int worker) {
    of_this_thread_ = this;
    gw::Communicator world = gw::Communicator::connect(options_of(worker));
    const gw::DeviceScope scope(device_for(worker));
    gw::set_seed(worker);  // so that only the Trainer can make the weights equal
    body_(world, worker);
  }

  static inline thread_local ElasticJob* of_this_thread_ = nullptr;
  gw::testing::ReservedPort port_;
  int founders_;
  Body body_;
  gw::Seconds join_timeout_ = std::chrono::seconds{60};
  std::optional<gw::Seconds> peer_timeout_;
  const ElasticServers* servers_ = nullptr;
  std::mutex mutex_;
  std::list<std::string> outcomes_;
  std::list<std::jthread> threads_;
};

/// To the others this is as sudden as a kill.
[[noreturn]] inline void die(gw::Communicator& world) {
  world.abort("it was killed");
  throw gw::Cancelled("killed");
}
