#pragma once

#include <cstdint>
#include <list>

#include "ps/server/guest.hpp"
#include "ps/server/ledger.hpp"

namespace gradwire::ps {

/// One copy of one shard, with its links. It owns no thread, clock or socket.
class Shard {
 public:
  enum class Duty : std::uint8_t { only_copy, primary, replica };

  Shard(const Allocate& allocate, Duty duty)
      : ledger_(allocate, duty == Duty::primary), is_replica_(duty == Duty::replica) {}

  /// A replica keeps workers waiting until it takes over.
  void admit(Connection connection, Guest::Worker worker) {
    guests_.emplace_back(std::move(connection), worker, ledger_);
  }

  /// Whether it has a partner, the other copy, and no link to it yet.
  [[nodiscard]] bool awaits_partner() const { return has_partner() && !met_partner_; }
  void meet_partner(Connection connection);

  /// Why the replica cannot be reached, if that is so.
  [[nodiscard]] const std::string& failure() { return ledger_.line_to_replica().failure(); }

  /// The partner is out of the job. Its link is closed for good, so that if it still runs, it can neither
  /// change this copy nor get the confirmation that it needs to answer a worker.
  void go_on_alone();

  /// Closes all links, so that nobody of this era can change a table any more.
  void end_era();

  [[nodiscard]] bool has_partner() const { return is_replica_ || ledger_.has_replica(); }

  bool progress();
  void watch(WaitSet& reasons);

 private:
  void see_off_leavers();

  Ledger ledger_;
  bool is_replica_;
  bool met_partner_ = false;
  std::list<Guest> guests_;
};

}  // namespace gradwire::ps
