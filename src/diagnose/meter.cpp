#include "diagnose/meter.hpp"

#include <algorithm>
#include <cstring>
#include <thread>
#include <utility>

#include "base/fail.hpp"
#include "base/memory_room.hpp"
#include "base/random.hpp"
#include "base/thread.hpp"
#include "collective/call.hpp"
#include "diagnose/median.hpp"

namespace gradwire::diagnose {
namespace {

constexpr std::size_t page_bytes = 4096;

std::size_t room_for(std::size_t message_bytes) {
  require_host_memory(2 * message_bytes, fmt::format("two messages of {} bytes", message_bytes));
  return (message_bytes / page_bytes + 1) * page_bytes;
}

/// Calls `visit` with each stretch of up to eight bytes, and the word whose first bytes belong there.
template <class Visit>
void for_each_word(std::span<std::byte> bytes, std::uint64_t seed, const Visit& visit) {
  for (std::size_t at = 0; at < bytes.size(); at += sizeof seed) {
    visit(bytes.subspan(at, std::min(sizeof seed, bytes.size() - at)), random_word(seed, at));
  }
}

}  // namespace

Buffers::Buffers(std::size_t message_bytes) : half_(room_for(message_bytes)), mapping_(2 * half_) {}

Buffers::Buffers(std::size_t message_bytes, Transport& transport) : half_(room_for(message_bytes)) {
  if (transport.capabilities().same_host_only) file_ = make_memory_file(2 * half_);
  mapping_ = file_ ? Mapping(file_, Mapping::Access::write) : Mapping(2 * half_);
  registration_ = transport.register_memory({mapping_.bytes(), file_.get()});
}

Meter::Meter(std::unique_ptr<Link> link, const Buffers& buffers, Options options)
    : buffers_(buffers),
      options_(options),
      sends_(options.window),
      receives_(options.window),
      link_(std::move(link)) {}

template <class T>
T Meter::share(End from, T value) {
  static_assert(sizeof value <= sizeof(Envelope));
  note_ = {};
  std::memcpy(note_.envelope.data(), &value, sizeof value);
  from == options_.end ? link_->send(note_) : link_->receive(note_);
  from == options_.end ? finish(note_) : finish_receive(note_);
  std::memcpy(&value, note_.envelope.data(), sizeof value);
  return value;
}

double Meter::latency(std::size_t bytes, std::size_t count) {
  Transfer& out = sends_.front();
  Transfer& in = receives_.front();
  std::vector<double> round_trips(count);
  if (options_.end == End::first) {
    for (double& seconds : round_trips) {
      const Instant start = Clock::now();
      receive(in, bytes);
      send(out, bytes);
      finish(out);
      finish_receive(in);
      seconds = to_seconds(Clock::now() - start);
    }
  } else {
    receive(in, bytes);
    for (std::size_t left = count; left-- > 0;) {
      finish_receive(in);
      finish(out);
      send(out, bytes);
      if (left > 0) receive(in, bytes);
    }
    finish(out);
  }
  return share(End::first, median(std::move(round_trips)) / 2);
}

double Meter::stream(End sender, std::size_t bytes, std::size_t count) {
  const bool sending = sender == options_.end;
  const End receiver = sending ? other_end() : options_.end;
  std::vector<Transfer>& slots = sending ? sends_ : receives_;
  const auto post = [&](Transfer& slot) { sending ? send(slot, bytes) : receive(slot, bytes); };

  share(receiver, true);  // it is there
  const Instant start = Clock::now();
  for (std::size_t i = 0; i < std::min(count, slots.size()); ++i) post(slots[i]);
  for (std::size_t i = 0; i < count; ++i) {
    Transfer& slot = slots[i % slots.size()];
    sending ? finish(slot) : finish_receive(slot);
    if (i + slots.size() < count) post(slot);
  }
  share(receiver, true);  // it has all
  return share(sender, to_seconds(Clock::now() - start));
}

void Meter::refill(std::size_t bytes) {
  ++refills_;
  std::ranges::fill(buffers_.incoming().first(bytes), std::byte{});
  for_each_word(
      buffers_.outgoing().first(bytes), seed_of(options_.end),
      [](std::span<std::byte> room, std::uint64_t word) { std::memcpy(room.data(), &word, room.size()); });
}

std::uint64_t Meter::count_wrong(End sender, std::size_t bytes) {
  std::uint64_t wrong = 0;
  if (sender == options_.end) return share(other_end(), wrong);
  for_each_word(buffers_.incoming().first(bytes), seed_of(sender),
                [&](std::span<std::byte> got, std::uint64_t word) {
                  const auto expected = std::as_bytes(std::span(&word, 1));
                  for (std::size_t i = 0; i < got.size(); ++i) wrong += got[i] == expected[i] ? 0 : 1;
                });
  return share(options_.end, wrong);
}

std::uint64_t Meter::staged_bytes(End sender) {
  const Transfer& last = (sender == options_.end ? sends_ : receives_).front();
  const std::uint64_t own = last.staged ? last.bytes.size() : 0;
  const std::uint64_t at_first = share(End::first, own);
  return std::max(at_first, share(End::second, own));
}

std::uint64_t Meter::seed_of(End sender) const {
  return random_word(refills_, static_cast<std::uint64_t>(sender));
}

void Meter::send(Transfer& transfer, std::size_t bytes) {
  transfer = {buffers_.outgoing().first(bytes),
              bytes > always_copied_bytes ? buffers_.registration() : nullptr};
  largest_bytes_ = std::max(largest_bytes_, bytes);
  link_->send(transfer);
}

void Meter::receive(Transfer& transfer, std::size_t bytes) {
  transfer = {buffers_.incoming().first(bytes),
              bytes > always_copied_bytes ? buffers_.registration() : nullptr};
  largest_bytes_ = std::max(largest_bytes_, bytes);
  link_->receive(transfer);
}

// Waits as a collective does.
void Meter::finish(const Transfer& transfer) {
  const Duration patience = options_.patience + std::chrono::microseconds(largest_bytes_);
  for (Instant idle_since{}; transfer.state == Transfer::State::pending;) {
    if (link_->progress()) {
      idle_since = {};
      continue;
    }
    const Instant now = Clock::now();
    if (idle_since == Instant{}) idle_since = now;
    const Duration idle = now - idle_since;
    if (idle < busy_spin && !options_.crowded) {
      relax_processor();
    } else if (idle < polite_spin) {
      std::this_thread::yield();
    } else if (idle < patience) {
      link_->watch(reasons_);
      reasons_.wake_at(idle_since + patience);
      reasons_.sleep();
    } else {
      fail<Timeout>("the link came up, but then nothing moved for {:.1f} s", to_seconds(idle));
    }
  }
  if (transfer.state == Transfer::State::failed) throw Error(link_->failure());
}

void Meter::finish_receive(const Transfer& transfer) {
  finish(transfer);
  if (transfer.length != transfer.bytes.size()) {
    fail<Mismatch>("a message of {} bytes came where {} were due", transfer.length, transfer.bytes.size());
  }
}

}  // namespace gradwire::diagnose
