#include "collective/gpu/ferry.hpp"

#include <bit>
#include <utility>

#include "base/module.hpp"
#include "base/placement.hpp"
#include "collective/allocator.hpp"

namespace gradwire {
namespace {

using Action = Message::Action;

constexpr std::size_t pinned_bytes = window_size * max_slice_bytes;

}  // namespace

Ferry::Ferry(Gpu& gpu, Stream stream)
    : gpu_(gpu),
      stream_(stream),
      reduce_(reinterpret_cast<decltype(reduce_)>(load_module("cuda", "gradwire_gpu_reduce"))),
      pinned_(gpu.allocate_pinned(pinned_bytes)) {
  for (Slot& slot : slots_) slot.done = gpu.make_event();
}

void Ferry::begin(const Call& call) {
  call_ = &call;
  // A message reduces nothing, and must not keep the scratch from a collective that runs beside it.
  has_scratch_ = call.signature.collective != Collective::message && call.values.allocation &&
                 !call.values.allocation->scratch_is_taken.exchange(true);
}

void Ferry::end() {
  if (std::exchange(has_scratch_, false)) call_->values.allocation->scratch_is_taken = false;
}

bool Ferry::load(std::size_t slot, Action action, const Connection& connection, Transfer& transfer) {
  Slot& own = slots_.at(slot);
  own.place = transfer.bytes;
  own.dock = own.place.data();
  transfer.may_be_on_device = true;  // also where it is not, since at the peer it may be
  own.is_pinned = false;
  if (own.place.empty()) return false;  // only the envelope travels
  own.is_pinned = transfer.registration == nullptr || (action == Action::reduce && !has_scratch_);
  (own.is_pinned ? went_pinned_ : went_direct_).store(true, std::memory_order_relaxed);
  if (own.is_pinned) {
    own.dock = pinned_.get() + slot * max_slice_bytes;
    transfer.registration = pinned_registrations_.of({pinned_.get(), pinned_bytes}, connection);
  } else if (action == Action::reduce) {
    own.dock = &call_->values.allocation->scratch[slot * max_slice_bytes];
  }
  transfer.bytes = {own.dock, own.place.size()};
  if (own.is_pinned && action == Action::send) {
    gpu_.copy(own.dock, own.place.data(), own.place.size(), stream_);
    mark_busy(own);
  }
  return own.is_pinned;
}

bool Ferry::needs_fence(std::size_t slot) const {
  const Slot& own = slots_.at(slot);
  return !own.is_pinned && !own.place.empty() && !gpu_.info().orders_adapter_writes;
}

void Ferry::unload(std::size_t slot) {
  Slot& own = slots_.at(slot);
  if (!own.is_pinned) return;
  gpu_.copy(own.place.data(), own.dock, own.place.size(), stream_);
  mark_busy(own);
}

// The kernel reads a pinned buffer where it lies, which saves a copy and a wait for it.
void Ferry::reduce(std::size_t slot, const Merge& merge) {
  if (merge.count == 0) return;
  const Gpu::Current current(gpu_);
  reduce_({merge, call_->signature.dtype, call_->signature.op}, stream_);
  mark_busy(slots_.at(slot));
}

void Ferry::copy(std::byte* to, std::span<const std::byte> from) {
  gpu_.copy(to, from.data(), from.size(), stream_);
  mark_busy(slots_.back());
}

std::byte* Ferry::reserve(std::size_t bytes) {
  if (bytes > partial_bytes_) {
    drop_partials();
    partial_bytes_ = std::bit_ceil(bytes);
    partials_ = gpu_.allocate(partial_bytes_, stream_);
  }
  return partials_.get();
}

// If it were let go on this thread's stream, ours would wait for that one at its next allocation.
void Ferry::drop_partials() {
  const Placement own(gpu_.info().device, stream_);
  partials_.reset();
}

bool Ferry::is_busy(std::size_t slot) {
  Slot& own = slots_.at(slot);
  own.is_busy = own.is_busy && !own.done->is_reached();
  return own.is_busy;
}

std::string Ferry::way() const {
  if (!went_direct_) return "pinned";
  return went_pinned_ ? "gpudirect+pinned" : "gpudirect";
}

void Ferry::mark_busy(Slot& slot) {
  slot.done->record(stream_);
  slot.is_busy = true;
}

}  // namespace gradwire
