#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "transport/ucx/inbox.hpp"
#include "transport/ucx/notes.pb.h"
#include "transport/ucx/outbox.hpp"

namespace gradwire::ucx {

/// The part of a link that runs over UCX. Its first message each way is a probe.
class DataPath {
 public:
  /// Throws Error.
  explicit DataPath(const std::shared_ptr<const Context>& context);
  DataPath(const DataPath&) = delete;
  DataPath& operator=(const DataPath&) = delete;

  /// Not to be used after close().
  [[nodiscard]] Endpoint& endpoint() { return *endpoint_; }

  [[nodiscard]] bool has_passed_probe() const;

  void send(Transfer& transfer);
  void receive(Transfer& transfer) { inbox_.post(transfer); }
  bool progress();

  /// What the peer needs to know when this end goes.
  [[nodiscard]] Farewell farewell() const;
  void take(const Farewell& farewell);

  /// Gives up UCX. Transfers end as the peer's last word allows.
  void close();

  [[nodiscard]] const char* objection() const { return inbox_.objection(); }

 private:
  bool take(const Arrival& arrival);

  std::vector<std::byte> probe_bytes_;
  Transfer probe_out_;
  Transfer probe_in_;
  Outbox outbox_;
  Inbox inbox_;
  std::optional<Endpoint> endpoint_;  // last, so that it is drained before its buffers go
};

/// Throws Error, with the limit and the remedy, if one more link would not fit the locked-memory limit.
void check_room_for_link(const std::shared_ptr<const Context>& context);

}  // namespace gradwire::ucx
