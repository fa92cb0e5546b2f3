#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/origin.hpp"
#include "cluster/pump.hpp"
#include "ps/request.hpp"
#include "ps/route.hpp"
#include "ps/server/store.hpp"
#include "ps/sparse/key_numbers.hpp"

namespace gradwire::ps {

/// A worker's requests on their way to the shards. It starts them in the order of the calls.
class Client final : private Participant, private Pump::Load {
 public:
  /// A call blocks while more than this is open.
  static constexpr std::size_t max_open_requests = 1024;
  static constexpr std::size_t max_open_bytes = std::size_t{64} << 20U;

  /// Blocks until it has a link to each copy of each shard. The context is the lower of its pair. See
  /// `connect` for `lasting_id`.
  Client(std::shared_ptr<Session> session, std::shared_ptr<Allocator> allocator, std::uint64_t context,
         std::vector<int> workers, std::optional<std::uint64_t> lasting_id);
  Client(const Client&) = delete;
  Client& operator=(const Client&) = delete;
  ~Client() override;

  [[nodiscard]] int shards() const { return std::max(1, session_->roster().shards()); }
  [[nodiscard]] std::uint64_t id() const { return id_; }
  [[nodiscard]] std::uint64_t context() const { return context_; }
  /// Its tables are those of an earlier era's client.
  [[nodiscard]] bool is_heir() const { return is_heir_; }
  /// Orders and rounds count from here, so that none is taken for one of an earlier era.
  [[nodiscard]] std::uint64_t first_number() const { return std::uint64_t{session_->config().era} << 40U; }
  /// The job's ranks of those that connected together.
  [[nodiscard]] const std::vector<int>& workers() const { return workers_; }
  std::uint32_t number_table() { return tables_++; }

  Work start(std::shared_ptr<Request> request);

  /// Blocks until all requests have ended, well or not.
  void drain() { make_room(0, 0); }

  /// While this is on, servers that are silent for two peer timeouts end the client, and not the job: all its
  /// requests then throw Timeout.
  void set_impatient(bool is_impatient) { is_impatient_ = is_impatient; }

  /// Drains, and lets go of the links and of this process's own tables.
  void close();

  [[nodiscard]] TrafficStats traffic() const { return {sent_bytes_, received_bytes_, staged_bytes_}; }

  /// Whether a part of one of this worker's stages was refused. Ask after `drain`.
  [[nodiscard]] bool is_spoilt(std::uint32_t table, std::uint64_t round) const {
    const auto found = spoilt_rounds_.find(table);
    return found != spoilt_rounds_.end() && found->second == round;
  }

  // For requests.
  void check_process() const { origin_.check(); }
  [[nodiscard]] bool is_closed() const { return is_closed_; }
  [[nodiscard]] bool has_failed() const { return session_->has_failed(); }
  [[nodiscard]] std::uint32_t retired_servers() const { return session_->retired_servers(); }
  [[nodiscard]] const Allocator& allocator() const { return *allocator_; }
  [[nodiscard]] KeyNumbers& key_numbers() { return key_numbers_; }
  Docks& docks_for(Gpu& gpu);
  void work_until(const std::atomic<bool>& ended) { pump_.work_until(ended); }
  void abandon(const std::string& reason) { session_->abandon(Fault::Kind::cancelled, reason); }

 private:
  [[nodiscard]] Activity activity() const override { return {}; }
  void wake() override;
  [[nodiscard]] bool is_busy() const override;
  bool advance(WaitSet* reasons_if_idle) override;

  void make_room(std::size_t requests, std::size_t bytes);
  bool dispatch();
  void perform_here(Exchange& exchange);
  void note_finished(const Exchange& exchange);
  void end(Request& request);
  bool end_all();
  void watch(WaitSet& reasons);
  void mind_the_wait(Duration waited);
  std::string awaited();

  Origin origin_;
  std::shared_ptr<Session> session_;
  std::shared_ptr<Allocator> allocator_;
  std::uint64_t context_;
  std::vector<int> workers_;
  std::uint64_t id_;
  bool is_heir_;

  // The caller's.
  bool is_closed_ = false;
  std::uint32_t tables_ = 0;
  KeyNumbers key_numbers_;
  std::map<const Gpu*, Docks> docks_;

  // The pump's.
  std::deque<Route> routes_;
  /// Instead, if the job has no servers.
  std::optional<Store> local_;
  std::set<Request*> dispatched_;
  std::map<std::uint32_t, std::uint64_t> spoilt_rounds_;  // by table
  std::uint32_t retired_servers_ = 0;
  std::optional<Instant> idle_at_;
  Duration waited_{};
  /// Why, if it has lost its patience.
  std::optional<std::string> given_up_;

  mutable std::mutex queue_mutex_;
  std::deque<Request*> queue_;
  std::size_t open_requests_ = 0;
  std::size_t open_bytes_ = 0;

  std::atomic<bool> has_news_{true};
  std::atomic<bool> is_connected_{false};
  std::atomic<bool> is_impatient_{false};
  std::atomic<bool> one_has_ended_{false};
  std::atomic<std::uint64_t> sent_bytes_{0};
  std::atomic<std::uint64_t> received_bytes_{0};
  std::atomic<std::uint64_t> staged_bytes_{0};
  Pump pump_;
};

}  // namespace gradwire::ps
