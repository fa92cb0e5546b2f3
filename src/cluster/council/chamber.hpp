#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "base/wait_set.hpp"
#include "cluster/rendezvous.hpp"

namespace gradwire {

class Council;
class Door;
class Reception;

/// This process's place in a job through all its eras, of which a Session lasts one. It gives the Council
/// and the Door or Reception a thread, a clock and sockets. Destroying it leaves the job. Safe from any
/// thread.
class GRADWIRE_API Chamber {
 public:
  enum class Wish : bool { shrink, grow };

  /// How to meet the ranks of a new era.
  struct Summons {
    JobConfig config;
    /// Rank 0's.
    std::unique_ptr<Listener> listener;
  };

  /// Takes the assembly's listener and venue.
  Chamber(JobConfig config, Assembly& assembly);
  Chamber(const Chamber&) = delete;
  Chamber& operator=(const Chamber&) = delete;
  ~Chamber();

  /// Blocks until the neighbours would notice an exit, or `is_moot` says that this no longer matters.
  void await_neighbours(const std::function<bool()>& is_moot);

  /// Blocks until there is an era after that of the last summons, and its ranks know where to meet.
  /// `blamed` is a rank of that earlier era. Throws if this process is left out, or at the deadline.
  Summons regroup(Wish wish, std::optional<int> blamed, std::string_view call, Instant deadline);

  /// This process has ended the last summons' session, because it could not reach that rank. If it is new, or
  /// has just had another rank left out, the fault is more likely its own: then it goes, and not the accused.
  void note_accusation(int rank) { accused_ = rank; }

  /// This process is about to leave a job that has not failed.
  void note_good_end();

  /// Before `regroup`: this server of the last summons has been replaced, and must not come back.
  void retire(int server);

  /// For each rank of the last summons, a number that it keeps through all eras.
  [[nodiscard]] std::vector<std::int32_t> ids() const;

  /// Whether the ranks of the last summons cannot all come any more.
  [[nodiscard]] bool is_troubled() const;
  /// The rank of a worker of the last summons that is absent, or has no seat any more.
  [[nodiscard]] std::optional<int> absent_worker() const;

  /// Whether the job has chosen an era after that of the last summons.
  [[nodiscard]] bool has_moved_on() const;
  /// Has `alarm` called from then on, by another thread and under a lock, until it is replaced.
  void on_moving_on(std::function<void()> alarm);

  [[nodiscard]] int applicants() const { return applicants_; }
  /// As many as the job had servers at its start.
  [[nodiscard]] int shards() const { return config_.identity.servers; }

 private:
  void serve();
  void tend_door(Instant now, WaitSet& reasons);
  [[nodiscard]] std::optional<std::int32_t> culprit(std::optional<int> blamed) const;
  void check_prospects(std::string_view call, Instant deadline) const;
  [[nodiscard]] std::string obstacle() const;
  [[nodiscard]] JobConfig config_of_era(std::string_view call) const;

  JobConfig config_;
  std::string key_;
  Address local_;
  /// No second job of the same ranks could begin without this process.
  bool is_one_of_founders_;
  std::shared_ptr<Venue> venue_;
  Doorbell doorbell_;
  std::atomic<int> accused_ = -1;
  std::atomic<int> applicants_ = 0;

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::unique_ptr<Council> council_;
  std::unique_ptr<Door> door_;
  std::unique_ptr<Reception> reception_;
  /// The era of the last summons, and its ranks' ids. A newcomer has none.
  std::optional<std::uint32_t> era_;
  std::vector<std::int32_t> ids_;
  int workers_ = 0;
  /// See `note_accusation`.
  bool is_on_trial_ = false;
  std::function<void()> alarm_;
  std::string breakdown_;
  bool is_leaving_ = false;
  std::thread thread_;
};

}  // namespace gradwire
