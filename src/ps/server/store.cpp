#include "ps/server/store.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <new>

#include "base/fail.hpp"
#include "base/memory_room.hpp"
#include "ps/declaration.hpp"

namespace gradwire::ps {
namespace {

constexpr std::size_t min_slab_bytes = std::size_t{4} << 20U;
constexpr std::uint64_t max_shard_floats = std::uint64_t{1} << 48U;

Outcome perform_on(DenseShard& shard, const Header& order, std::span<const std::byte> payload) {
  switch (order.op) {
    case Op::read:
      return {.result = shard.read(order)};
    case Op::squares:
      return {.number = std::bit_cast<std::uint64_t>(shard.staged_squares(order))};
    case Op::count:
      return {.number = static_cast<std::uint64_t>(shard.updates())};
    case Op::write:
    case Op::push:
    case Op::stage:
      shard.open(order);
      shard.take(order, 0, payload);
      return {};
    case Op::set_updates:
      shard.set_updates(static_cast<std::int64_t>(order.offset));
      return {};
    case Op::commit:
      shard.commit(order);
      return {};
    default:
      fail("a dense table has no operation {}", static_cast<int>(order.op));
  }
}

std::size_t whole_items(std::span<const std::byte> payload, std::size_t item_bytes) {
  if (payload.size() % item_bytes != 0) fail("{} bytes are no whole items of {}", payload.size(), item_bytes);
  return payload.size() / item_bytes;
}

Parcel first_of(Parcel room, std::size_t bytes) {
  if (bytes > room.bytes.size()) fail("a result of {} bytes has only {}", bytes, room.bytes.size());
  return {room.bytes.first(bytes), room.memory};
}

Outcome perform_on(SparseShard& shard, const SparseOptions& options, const Header& order,
                   std::span<const std::byte> payload, Parcel room) {
  const std::size_t row_bytes = static_cast<std::size_t>(options.width) * sizeof(float);
  Outcome outcome;
  switch (order.op) {
    case Op::look_up:
      outcome.result = first_of(room, whole_items(payload, sizeof(Key)) * row_bytes);
      shard.read(elements_of<const Key>(payload), order.update.step, elements_of<float>(room.bytes).data());
      break;
    case Op::squares:
      outcome.number = std::bit_cast<std::uint64_t>(shard.staged_squares(order.round));
      break;
    case Op::count: {
      const SparseCounts counts = shard.counts();
      outcome.result = first_of(room, sizeof counts);
      std::memcpy(room.bytes.data(), &counts, sizeof counts);
      break;
    }
    case Op::scan:
      outcome.number = order.offset;
      outcome.result = first_of(room, shard.scan(outcome.number, order.update.step, room.bytes));
      break;
    case Op::push:
    case Op::stage: {
      const auto keys = elements_of<const Key>(payload).first(whole_items(payload, sizeof(Key) + row_bytes));
      const float* gradients = elements_of<const float>(payload.subspan(keys.size_bytes())).data();
      order.op == Op::push ? shard.update(keys, gradients, order.update)
                           : shard.stage(order.round, keys, gradients);
      break;
    }
    case Op::commit:
      shard.commit(order.round, order.update);
      break;
    case Op::restore:
      whole_items(payload, record_bytes(options));
      shard.restore(payload);
      break;
    case Op::clear:
      shard.clear();
      break;
    default:
      fail("a sparse table has no operation {}", static_cast<int>(order.op));
  }
  return outcome;
}

}  // namespace

Outcome Store::perform(const Header& order, std::span<const std::byte> payload, Parcel room) {
  try {
    if (order.op == Op::declare || order.op == Op::release) {
      order.op == Op::declare ? declare(order, payload) : release(order);
      return {};
    }
    if (DenseShard* shard = dense(order)) return perform_on(*shard, order, payload);
    const auto tables = clients_.find(order.client);
    if (tables == clients_.end() || !tables->second.sparse.contains(order.table))
      fail("it has no such table");
    return perform_on(tables->second.sparse.at(order.table), tables->second.options.at(order.table), order,
                      payload, room);
  } catch (const InvalidArgument& error) {
    return {.verdict = Verdict::invalid, .reason = error.what()};
  } catch (const OutOfMemory& error) {
    return {.verdict = Verdict::out_of_memory, .reason = error.what()};
  } catch (const std::bad_alloc&) {
    return {.verdict = Verdict::out_of_memory, .reason = "it is out of memory"};
  } catch (const Error& error) {
    return {.verdict = Verdict::failed, .reason = error.what()};
  }
}

DenseShard* Store::dense(const Header& order) {
  const auto tables = clients_.find(order.client);
  if (tables == clients_.end()) return nullptr;
  const auto found = tables->second.dense.find(order.table);
  return found == tables->second.dense.end() ? nullptr : &found->second;
}

void Store::drop(std::uint64_t context) {
  std::erase_if(clients_, [&](const auto& entry) {
    return entry.first == context || (entry.second.is_released && entry.second.context == context);
  });
}

void Store::drop_all_but_lasting() {
  std::erase_if(clients_,
                [](const auto& entry) { return !is_lasting(entry.first) || entry.second.is_released; });
  for (auto& entry : clients_) entry.second.releases = 0;
}

void Store::release(const Header& order) {
  Tables& tables = clients_[order.client];
  tables.context = order.round;
  tables.is_released = ++tables.releases == order.offset;
}

// Every worker declares every table, so all but the first find it there.
void Store::declare(const Header& order, std::span<const std::byte> payload) {
  if (payload.size() != sizeof(Declaration)) fail("a table's description has {} bytes", payload.size());
  const Declaration declaration = elements_of<const Declaration>(payload).front();
  Tables& tables = clients_[order.client];
  if (tables.dense.contains(order.table) || tables.sparse.contains(order.table)) return;
  if (order.offset != 0) fail("it no longer has the table that an earlier era left there");
  if (declaration.is_sparse != 0) {
    tables.sparse.try_emplace(order.table, tables.options[order.table] = declaration.sparse_options());
  } else {
    const std::span<float> weights = carve(tables, declaration.floats);
    tables.dense.try_emplace(order.table, declaration.dense_optimizer(), weights, tables.slab);
  }
}

std::span<float> Store::carve(Tables& tables, std::uint64_t floats) {
  if (floats > max_shard_floats) fail("a shard has at most {} floats, not {}", max_shard_floats, floats);
  const std::size_t bytes = room_after(floats * sizeof(float));
  if (bytes > tables.rest_of_slab.size()) {
    require_host_memory(bytes, "a dense table");
    tables.slab = allocate_(std::max(bytes, min_slab_bytes));
    tables.rest_of_slab = tables.slab->bytes;
  }
  const std::span<float> weights = elements_of<float>(tables.rest_of_slab).first(floats);
  tables.rest_of_slab = tables.rest_of_slab.subspan(bytes);
  std::ranges::fill(weights, 0);  // or the next check would count the pages as free
  return weights;
}

}  // namespace gradwire::ps
