// A byte that chooses whether a worker speaks or a primary, and orders to a shard, each with its payload.

#include <bit>
#include <cstring>

#include "fuzz/pipe.hpp"
#include "fuzz/target.hpp"
#include "ps/server/shard.hpp"

namespace gradwire::fuzz {
namespace {

/// A dense table may be as large as the host's memory. This host has little.
std::shared_ptr<const Allocation> allocate(std::size_t bytes) {
  if (bytes > std::size_t{8} << 20U) throw OutOfMemory("the host has no room");
  auto allocation = std::make_shared<Allocation>();
  allocation->mapping = Mapping(bytes);
  allocation->bytes = allocation->mapping.bytes();
  allocation->registrations.resize(1);
  return allocation;
}

void run(std::string_view input) {
  const bool is_replica = take_byte(input) % 2 == 1;
  ps::Shard shard(allocate, is_replica ? ps::Shard::Duty::replica : ps::Shard::Duty::only_copy);
  auto [sender, far] = Pipe::make();
  is_replica ? shard.meet_partner({std::move(far)}) : shard.admit({std::move(far)}, {.client = 1});

  static std::vector<std::byte> room(ps::piece_bytes);
  std::string refusal;
  for (const std::string_view part : split(input)) {
    const std::span bytes = std::as_bytes(std::span(part));
    ps::Header order;
    if (bytes.size() < sizeof order) continue;
    std::memcpy(static_cast<void*>(&order), bytes.data(), sizeof order);
    const std::span payload = bytes.subspan(sizeof order);
    if (order.payload_bytes == 0) order.payload_bytes = payload.size();
    sender->put(std::as_bytes(std::span(&order, 1)));
    if (!payload.empty()) sender->put(payload);
    while (shard.progress()) continue;

    Transfer answer{.bytes = room};
    sender->receive(answer);
    if (!sender->progress()) return;  // it waits for the payload
    if (answer.state == Transfer::State::failed) throw Error("the shard has closed the link");
    expect(answer.state == Transfer::State::done, "an answer fits a piece");
    if (std::bit_cast<ps::Answer>(answer.envelope).verdict != ps::Verdict::done)
      refusal.assign(reinterpret_cast<const char*>(room.data()), answer.length);
  }
  if (!refusal.empty()) throw Error(refusal);
}

const Named target("server_orders", run);

}  // namespace
}  // namespace gradwire::fuzz
