#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include <gradwire/export.hpp>

#include "transport/failover/journal.hpp"
#include "transport/failover/receipts.hpp"

namespace gradwire::failover {

/// What carries a conduit's messages for a time.
struct Path {
  std::unique_ptr<Link> payloads;
  std::unique_ptr<Link> receipts;
  /// Those of `payloads`.
  Capabilities capabilities;
  /// Of the transport that the transfers' registrations belong to.
  bool is_home = true;
};

/// One end of a link that outlives its paths. Its *owner* uses it as any Link. Its *keeper*, on another
/// thread, brings a new path when the old one has failed or a better one is to be had.
///
/// Both ends count messages. On a new path each says how many it has received whole, and the other goes on
/// from there. A message that was cut short is received again from its start, so no PieceReader is honoured:
/// it would see bytes twice. To have every message until it has arrived, a small one is copied into the
/// journal after it has left, and a large one stays pending until its receipt comes.
///
/// The path never sees the owner's transfers, only stand-ins. So the keeper can resend for an owner that is
/// busy elsewhere, and yet transfers end only in the owner's own calls.
class GRADWIRE_API Conduit {
 public:
  struct Status {
    /// Why it needs a new path, if it does.
    std::string trouble;
    /// Rises as messages arrive, at either end.
    std::uint64_t arrivals = 0;
    /// The peer is known to have had a path too.
    bool has_met_peer = false;
    /// It has work that its owner may never do, so tend() must be called again soon.
    bool is_restless = false;
    /// It takes no other path.
    bool is_final = false;
    /// Its owner has let go, and nothing is left to resend.
    bool is_closed = false;
  };

  /// `call_keeper` is called on any thread, must not block, and is dropped by leave().
  explicit Conduit(std::function<void()> call_keeper) : call_keeper_(std::move(call_keeper)) {}

  /// The owner's handle. Transfers wait until there is a path.
  static std::unique_ptr<Link> link_of(std::shared_ptr<Conduit> conduit);

  // The rest is the keeper's, which wakes the owner after each call that takes the lock.

  /// Whether tend() has anything to do or tell. It takes no lock.
  [[nodiscard]] bool wants_keeper() const { return wants_keeper_; }
  [[nodiscard]] bool is_released() const { return is_released_; }
  Status tend();

  /// The peer may leave the present path at any moment, and what is on its way there is then lost.
  void expect_path(bool is_expected);
  void adopt(Path path);
  /// The peer has found the present path broken.
  void doubt(const std::string& trouble);
  /// No other path will come. The present one is used up, as a plain link would be.
  void give_up(const std::string& reason);
  /// The keeper goes.
  void leave();

 private:
  class OwnersLink;

  struct StandIn {
    Transfer* original;
    Transfer transfer;
  };
  using StandIns = std::list<StandIn>;
  using Posting = void (Link::*)(Transfer&);

  struct Resend {
    std::uint64_t number;
    std::vector<std::byte> bytes;
    Transfer transfer;
  };

  void post(StandIns& queue, Posting posting, Transfer& original);
  bool progress();
  void watch(WaitSet& reasons);
  void release();

  void hand_to_path(StandIn& stand_in, Posting posting);
  bool move();
  bool listen();
  void resume();
  void note_arrived(std::uint64_t sends);
  void check_path();
  void note_trouble(const std::string& trouble);
  void make_final();
  void drop_path();
  void call_keeper();

  bool end_sends(bool is_idle);
  bool can_let_go_of(const Transfer& send, bool is_idle);
  bool end_receives();
  bool end_fences();
  void end_front(StandIns& queue, Transfer::State state);
  void send_receipt();

  [[nodiscard]] bool is_small(const Transfer& transfer, std::size_t length) const;
  [[nodiscard]] bool is_confirmed(const Transfer& transfer, std::size_t length) const;
  [[nodiscard]] bool is_hopeless(const Transfer& transfer) const;
  [[nodiscard]] bool awaits_receipt() const;
  [[nodiscard]] bool is_restless() const;
  [[nodiscard]] bool is_unsettled() const;
  [[nodiscard]] std::uint64_t received() const;

  std::mutex mutex_;
  std::function<void()> call_keeper_;
  std::atomic<bool> wants_keeper_{false};
  std::atomic<bool> is_released_{false};

  StandIns sends_;
  StandIns receives_;
  StandIns fences_;
  StandIns spare_;
  /// The transfers that have ended for the owner, and the sends that are known to have arrived.
  std::uint64_t ended_sends_ = 0;
  std::uint64_t ended_receives_ = 0;
  std::uint64_t arrived_sends_ = 0;
  /// The last of the sends that have ended.
  Journal journal_;
  std::list<Resend> resends_;
  /// The weight of small messages since the receipts were last read, and since one was last sent.
  std::size_t unheard_weight_ = 0;
  std::size_t untold_weight_ = 0;
  bool owes_receipt_ = false;

  std::string trouble_;
  std::string last_trouble_;
  std::string failure_;
  bool has_met_peer_ = false;
  bool has_resumed_ = false;
  bool expects_path_ = false;
  bool is_final_ = false;

  Capabilities capabilities_;
  bool is_home_ = true;
  // Last, so that they are drained before the transfers go.
  std::unique_ptr<Link> payloads_;
  std::optional<Receipts> receipts_;
};

}  // namespace gradwire::failover
