#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "cluster/pump.hpp"
#include "cluster/session.hpp"
#include "collective/lane.hpp"

namespace gradwire {

/// Drives a communicator's lanes: one for its collectives, and one for each peer and direction that has had
/// a message. One pump serves them all, and looks only at those that have calls.
class Driver final : private Participant, private Pump::Load {
 public:
  Driver(std::shared_ptr<Session> session, std::uint64_t context, Group group);
  Driver(const Driver&) = delete;
  Driver& operator=(const Driver&) = delete;
  ~Driver() override;

  Lane& collectives() { return collectives_; }

  /// The messages from one member of the group to another, of which this rank is one.
  Lane& messages(int sender, int receiver);

  /// Fails the job if the receiver is known to be gone. The link might still take a small message.
  void require_receiver(const Lane& lane);

  /// Carries the call on in the background.
  void start(Lane& lane, Call& call);

  /// Blocks until a started call has ended, and throws its error.
  void wait(Lane& lane, Call& call);

  /// Does what start() and wait() do, without a hand-over to another thread. If no other call is under
  /// way, it takes no lock unless it has to sleep.
  void run(Lane& lane, Call& call);

  /// Ends all calls, now and from now on, without waiting for a peer. Safe from any thread.
  void close();

  [[nodiscard]] const Group& group() const { return collectives_.group(); }
  [[nodiscard]] TrafficStats traffic() const;

  /// As Communicator::transport has it.
  [[nodiscard]] std::string way_to(Device device) const;

 private:
  [[nodiscard]] Activity activity() const override { return collectives_.activity(); }
  void wake() override;
  bool advance(WaitSet* reasons_if_idle) override;
  [[nodiscard]] bool is_busy() const override { return has_stirred_ || has_busy_; }

  [[nodiscard]] bool is_over() const { return closed_ || session_->has_failed(); }
  [[nodiscard]] std::vector<Lane*> all_lanes() const;
  void enqueue(Lane& lane, Call& call, bool in_background);
  void hand_to_pump(Lane& lane, Call& call);
  void stir(Lane& lane);
  void take_stirred();
  bool end_all(Call::Outcome outcome);

  std::shared_ptr<Session> session_;
  std::uint64_t context_;
  std::atomic<bool> closed_{false};
  std::once_flag close_once_;

  Lane collectives_;
  /// Two for each member, once there has been a message. Only for the thread that makes calls.
  std::vector<std::unique_ptr<Lane>> messages_;

  // Locks are taken in this order: the pump's, which guards the engines, the session's, this one, a lane's.
  mutable std::mutex mutex_;
  std::vector<Lane*> lanes_{&collectives_};
  /// Those whose queues have filled since the pump last looked.
  std::vector<Lane*> stirred_;
  std::atomic<bool> has_stirred_{false};

  std::vector<Lane*> busy_;  // under the pump's lock
  std::atomic<bool> has_busy_{false};
  Spinner spinner_;
  Pump pump_;
};

}  // namespace gradwire
