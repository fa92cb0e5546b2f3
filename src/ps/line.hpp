#pragma once

#include <array>
#include <cstddef>
#include <deque>
#include <string>
#include <vector>

#include "ps/docks.hpp"
#include "ps/wire.hpp"

namespace gradwire::ps {

class Request;

/// One order to one shard, and what came of it. It stays where it is while a Line has it.
struct Exchange {
  Header header;
  Parcel payload;
  Parcel result;
  /// Set if the payload or the result, of which it then has only one, lies on a GPU.
  Docks* docks = nullptr;
  int shard = 0;
  Request* request = nullptr;

  Answer answer;
  std::size_t result_length = 0;
  /// Why it was refused.
  std::string reason;
  /// The bytes that this end copied through a buffer on their way.
  std::size_t staged_bytes = 0;
};

/// The end of a link that gives orders: a worker's to a shard, or a shard's to its replica. Orders finish in
/// the order of posting. It owns no thread, clock or socket.
class Line {
 public:
  Line() = default;
  Line(const Line&) = delete;
  Line& operator=(const Line&) = delete;

  /// Drains the old link, if there was one. All that has not finished is sent again, once there is a new one.
  void use(Connection connection);
  [[nodiscard]] bool is_connected() const { return connection_.link != nullptr; }

  void post(Exchange& exchange) { waiting_.push_back(&exchange); }

  bool progress();

  /// The oldest exchange if it has finished, else null.
  Exchange* take_finished();

  void watch(WaitSet& reasons);

  /// Lets go of the link and of all exchanges.
  void cancel();

  [[nodiscard]] bool is_idle() const { return waiting_.empty() && flights_.empty(); }

  /// A GPU wakes nobody, so the owner has to come back by itself.
  [[nodiscard]] bool awaits_gpu() const;

  /// Why nothing more will finish on this link; empty while something may.
  [[nodiscard]] const std::string& failure() const { return failure_; }

 private:
  struct Flight {
    enum class Phase : std::uint8_t { loading, sent, landing, landed };

    Exchange* exchange = nullptr;
    Phase phase = Phase::loading;
    Docks::Lease dock;
    Transfer payload;
    Transfer answer;
    std::array<char, max_reason_bytes> reason{};
  };

  struct Manifest {
    std::vector<Header> orders;
    Transfer transfer;
  };

  bool board();
  bool announce();
  Transfer transfer_for(const Flight& flight, const Parcel& parcel);
  bool land(Flight& flight);
  bool read_answer(Flight& flight);
  bool has_ended(const Transfer& transfer);

  std::deque<Exchange*> waiting_;
  std::deque<Flight> flights_;
  /// So many flights have been in a manifest.
  std::size_t announced_ = 0;
  std::deque<Manifest> manifests_;
  std::string failure_;
  Connection connection_;  // last, so that it is drained before the transfers go
};

}  // namespace gradwire::ps
