#include "transport/ucx/data_path.hpp"

#include <cstring>

#include "transport/rdma/locked_memory.hpp"

namespace gradwire::ucx {
namespace {

// Several packets at any MTU: a fabric may pass small ones and drop those of full size.
constexpr std::size_t probe_bytes = std::size_t{32} << 10;
// What a worker pins on each adapter, with the queue lengths of config.cpp, rounded up.
constexpr std::size_t worker_bytes = std::size_t{8} << 20;

}  // namespace

// UCX registers its pools as it goes, and does not always survive being refused.
void check_room_for_link(const std::shared_ptr<const Context>& context) {
  if (!rdma::locked_memory_limit()) return;
  const Mapping trial(worker_bytes + 2 * Staging::bytes);
  const Memory registered(context, trial.bytes());
}

DataPath::DataPath(const std::shared_ptr<const Context>& context)
    : probe_bytes_(2 * probe_bytes),
      probe_out_{.bytes = std::span(probe_bytes_).first(probe_bytes)},
      probe_in_{.bytes = std::span(probe_bytes_).last(probe_bytes)},
      outbox_(context),
      inbox_(context),
      endpoint_(std::in_place, context, [this](const Arrival& arrival) { return take(arrival); }) {
  outbox_.post(probe_out_);
  inbox_.post(probe_in_);
}

bool DataPath::has_passed_probe() const {
  return probe_out_.state == Transfer::State::done && probe_in_.state == Transfer::State::done;
}

void DataPath::send(Transfer& transfer) {
  outbox_.post(transfer);
  if (endpoint_) outbox_.progress(*endpoint_, inbox_.consumed());
}

bool DataPath::progress() {
  if (!endpoint_) return inbox_.progress_alone();
  bool moved = endpoint_->progress();
  if (!endpoint_->is_connected()) return moved;
  moved |= inbox_.progress(*endpoint_);
  moved |= outbox_.progress(*endpoint_, inbox_.consumed());
  return moved;
}

bool DataPath::take(const Arrival& arrival) {
  Header header;
  if (arrival.header.size() != sizeof header) return false;
  std::memcpy(&header, arrival.header.data(), sizeof header);
  return outbox_.confirm(header.consumed) &&
         (header.kind == Header::Kind::confirmation || inbox_.take(header, arrival));
}

Farewell DataPath::farewell() const {
  Farewell farewell;
  farewell.set_consumed(inbox_.consumed());
  outbox_.for_each_done_on_credit([&](const Header& header, std::span<const std::byte> payload) {
    Piece& piece = *farewell.add_unconfirmed();
    piece.set_header(&header, sizeof header);
    piece.set_payload(payload.data(), payload.size());
  });
  return farewell;
}

void DataPath::take(const Farewell& farewell) {
  outbox_.confirm(farewell.consumed());
  for (const Piece& piece : farewell.unconfirmed()) {
    const std::span<const std::byte> payload = std::as_bytes(std::span(piece.payload()));
    take({.header = std::as_bytes(std::span(piece.header())),
          .size = payload.size(),
          .payload = payload.data()});
  }
}

void DataPath::close() {
  endpoint_.reset();
  outbox_.close();
  inbox_.progress_alone();
}

}  // namespace gradwire::ucx
