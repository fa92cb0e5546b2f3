#include "ps/sparse_remote.hpp"

#include <algorithm>
#include <cstring>
#include <optional>
#include <utility>
#include <vector>

#include "base/fail.hpp"
#include "ps/client.hpp"
#include "ps/declaration.hpp"
#include "ps/sorted_keys.hpp"

namespace gradwire::ps {
namespace {

// Keys are merged on the host, so a GPU's rows pass through it.
void gather(const SortedKeys& keys, const Floats& rows, Stream stream) {
  if (rows.docks == nullptr) return keys.gather(elements_of<const float>(rows.bytes).data());
  std::vector<float> on_host(rows.bytes.size() / sizeof(float));
  const Gpu::Download all{std::as_writable_bytes(std::span(on_host)), rows.bytes.data()};
  rows.docks->gpu().download({&all, 1}, stream);
  keys.gather(on_host.data());
}

void scatter(const SortedKeys& keys, const Floats& rows) {
  if (rows.docks == nullptr) return keys.scatter(elements_of<float>(rows.bytes).data());
  std::vector<float> on_host(rows.bytes.size() / sizeof(float));
  keys.scatter(on_host.data());
  Gpu& gpu = rows.docks->gpu();
  gpu.upload(rows.bytes.data(), std::as_bytes(std::span(on_host)), rows.docks->stream());
  const std::unique_ptr<GpuEvent> arrived = gpu.make_event();
  arrived->record(rows.docks->stream());
  arrived->wait();
}

}  // namespace

SparseRemote::SparseRemote(std::shared_ptr<Client> client, std::string name, const SparseOptions& options)
    : client_(std::move(client)),
      name_(std::move(name)),
      options_(options),
      table_(client_->number_table()),
      round_(client_->first_number()) {
  validate(options);
  Declaration declaration = Declaration::of_sparse(options);
  const auto request = draft("creation");
  for (int shard = 0; shard < client_->shards(); ++shard) {
    request->add(shard, {.table = table_, .op = Op::declare, .offset = client_->is_heir()},
                 {std::as_writable_bytes(std::span(&declaration, 1))});
  }
  client_->start(request).wait();
}

Work SparseRemote::pull(Keys keys, Buffer rows, Stream stream) {
  return move_rows(draft("pull"), {.update = {.step = steps_}}, keys, nullptr, &rows, stream);
}

Work SparseRemote::push(Keys keys, Buffer gradients, const UpdateOptions& update, Stream stream) {
  const auto request = draft("push");
  return move_rows(request, {.op = Op::push, .update = next_step(*request, update)}, keys, &gradients,
                   nullptr, stream);
}

Work SparseRemote::push_pull(Keys keys, Buffer gradients, Buffer rows, const UpdateOptions& update,
                             Stream stream) {
  const auto request = draft("push_pull");
  return move_rows(request, {.op = Op::push, .update = next_step(*request, update)}, keys, &gradients, &rows,
                   stream);
}

Work SparseRemote::stage(std::uint64_t round, Keys keys, Buffer gradients, Stream stream) {
  return move_rows(draft("stage"), {.op = Op::stage, .round = round, .update = {.step = steps_}}, keys,
                   &gradients, nullptr, stream);
}

double SparseRemote::staged_squares(std::uint64_t round) {
  const auto request = draft("norm");
  tell_all(request, {.op = Op::squares, .round = round}).wait();
  return request->sum_of_answers();
}

Work SparseRemote::commit(std::uint64_t round, const UpdateOptions& update) {
  const auto request = draft("commit");
  const Header order{.op = Op::commit, .round = round, .update = next_step(*request, update)};
  steps_ = order.update.step;
  return tell_all(request, order);
}

SparseCounts SparseRemote::counts() {
  const auto request = draft("count");
  std::vector<SparseCounts> shards(client_->shards());
  for (int shard = 0; shard < client_->shards(); ++shard) {
    request->add(shard, {.table = table_, .op = Op::count}, {},
                 {std::as_writable_bytes(std::span(&shards[shard], 1))});
  }
  client_->start(request).wait();
  SparseCounts sum;
  for (const auto& [rows, candidates, bytes] : shards)
    sum = {sum.rows + rows, sum.candidates + candidates, sum.bytes + bytes};
  return sum;
}

// All shards fill a piece at once.
bool SparseRemote::scan(const std::function<void(std::span<const std::byte>)>& take) {
  const std::uint32_t retired = client_->retired_servers();
  std::vector<std::optional<std::uint64_t>> cursors(client_->shards(), 0);
  std::vector<std::byte> room(cursors.size() * piece_bytes);
  while (std::ranges::any_of(cursors, [](const auto& cursor) { return cursor.has_value(); })) {
    const auto request = draft("saving");
    for (std::size_t shard = 0; shard < cursors.size(); ++shard) {
      if (!cursors[shard]) continue;
      request->add(static_cast<int>(shard),
                   {.table = table_, .op = Op::scan, .offset = *cursors[shard], .update = {.step = steps_}},
                   {}, {std::span(room).subspan(shard * piece_bytes, piece_bytes)});
    }
    client_->start(request).wait();
    if (client_->retired_servers() != retired) return false;
    for (const Exchange& exchange : request->exchanges()) {
      if (exchange.result_length > 0) take(exchange.result.bytes.first(exchange.result_length));
      cursors[exchange.shard] =
          exchange.answer.number == 0 ? std::nullopt : std::optional(exchange.answer.number);
    }
  }
  return true;
}

void SparseRemote::restore(std::span<const std::byte> records) {
  const std::size_t record = record_bytes(options_);
  std::vector<std::vector<std::byte>> by_shard(client_->shards());
  for (; records.size() >= record; records = records.subspan(record)) {
    Key key = 0;
    std::memcpy(&key, records.data(), sizeof key);
    std::vector<std::byte>& own = by_shard[shard_of(key, client_->shards())];
    own.insert(own.end(), records.data(), records.data() + record);
  }
  const auto request = draft("loading");
  for (int shard = 0; shard < client_->shards(); ++shard) {
    for (std::span rest(by_shard[shard]); !rest.empty();) {
      const std::size_t bytes = std::min(rest.size(), piece_bytes / record * record);
      request->add(shard, {.table = table_, .op = Op::restore}, {rest.first(bytes)});
      rest = rest.subspan(bytes);
    }
  }
  client_->start(request).wait();
}

void SparseRemote::clear() { tell_all(draft("clearing"), {.op = Op::clear}).wait(); }

std::shared_ptr<Request> SparseRemote::draft(std::string_view call) const {
  return std::make_shared<Request>(client_, call, name_);
}

Update SparseRemote::next_step(const Request& request, const UpdateOptions& options) const {
  Update update = request.check(options, options_.optimizer.lr());
  update.step = steps_ + 1;
  return update;
}

Work SparseRemote::tell_all(const std::shared_ptr<Request>& request, Header order) {
  order.table = table_;
  for (int shard = 0; shard < client_->shards(); ++shard) request->add(shard, order);
  return client_->start(request);
}

// A piece's rows come back into the place of its gradients, which have been applied by then.
Work SparseRemote::move_rows(const std::shared_ptr<Request>& request, Header order, Keys keys,
                             const Buffer* gradients, const Buffer* rows, Stream stream) {
  if (keys.size() > SortedKeys::max_keys)
    fail("{}: a call takes at most {} keys, not {}", request->name(), SortedKeys::max_keys, keys.size());
  const auto width = static_cast<std::size_t>(options_.width);
  const Floats sent =
      gradients != nullptr ? request->check(*gradients, keys.size() * width, "gradients", stream) : Floats{};
  const Floats received =
      rows != nullptr ? request->check(*rows, keys.size() * width, "rows", stream) : Floats{};
  SortedKeys sorted(keys, width, client_->shards(), client_->key_numbers(), *request);
  if (gradients != nullptr) gather(sorted, sent, stream);

  order.table = table_;
  const Header look_up{.table = table_, .op = Op::look_up, .update = order.update};
  // Ages must not depend on where keys fall, so all shards hear of the step.
  for (int shard = 0; order.op == Op::push && options_.max_age > 0 && shard < client_->shards(); ++shard) {
    if (std::ranges::count(sorted.pieces(), shard, &SortedKeys::Piece::shard) == 0)
      request->add(shard, order);
  }
  for (const SortedKeys::Piece& piece : sorted.pieces()) {
    if (gradients != nullptr) request->add(piece.shard, order, {piece.bytes});
    if (rows != nullptr) request->add(piece.shard, look_up, piece.keys(), piece.rows());
  }
  if (rows != nullptr)
    request->then([sorted = std::move(sorted), received](const Request&) { scatter(sorted, received); });
  steps_ = order.update.step;
  return client_->start(request);
}

}  // namespace gradwire::ps
