#include "base/cuda/staging.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include <gradwire/error.hpp>

namespace gradwire::cuda {
namespace {

constexpr std::size_t most_block_bytes = std::size_t{16} << 20U;

/// Beyond either bound, an upload waits for its own copy, so that a host far ahead cannot pin all its memory.
constexpr std::size_t most_bytes_in_flight = std::size_t{512} << 20U;
constexpr std::size_t most_loads_in_flight = 256;

}  // namespace

Staging::Load Staging::begin(std::size_t bytes) {
  Load load{.bytes = bytes};
  {
    const std::scoped_lock lock(mutex_);
    // Streams finish in any order, but the oldest is nearly always first, and each question costs a call.
    for (; !in_flight_.empty() && in_flight_.front().copied->is_reached(); in_flight_.pop_front()) {
      bytes_in_flight_ -= in_flight_.front().bytes;
      spare_events_.push_back(std::move(in_flight_.front().copied));
    }
    if (!spare_events_.empty()) {
      load.copied = std::move(spare_events_.back());
      spare_events_.pop_back();
    }
  }
  if (!load.copied) load.copied = std::make_unique<Event>(context_);
  load.block = memory_.allocate_pinned(bytes);
  return load;
}

void Staging::retire(Load load) {
  const std::scoped_lock lock(mutex_);
  bytes_in_flight_ += load.bytes;
  in_flight_.push_back(std::move(load));
}

void Staging::finish(Load load) {
  try {
    load.copied->wait();
  } catch (const Error&) {
    retire(std::move(load));  // the copy may yet run
    throw;
  }
  const std::scoped_lock lock(mutex_);
  spare_events_.push_back(std::move(load.copied));
}

bool Staging::is_crowded() {
  const std::scoped_lock lock(mutex_);
  return bytes_in_flight_ >= most_bytes_in_flight || in_flight_.size() >= most_loads_in_flight;
}

void Staging::upload(void* to, std::span<const std::byte> from, Stream stream) {
  const Context::Entered entered(context_);
  for (std::size_t done = 0; done < from.size(); done += most_block_bytes) {
    Load load = begin(std::min(most_block_bytes, from.size() - done));
    std::memcpy(load.block.get(), &from[done], load.bytes);
    check(cudaMemcpyAsync(static_cast<std::byte*>(to) + done, load.block.get(), load.bytes,
                          cudaMemcpyHostToDevice, native(stream)),
          "copy to the GPU");
    load.copied->record(stream);
    is_crowded() ? finish(std::move(load)) : retire(std::move(load));
  }
}

void Staging::download(std::span<const Gpu::Download> parts, Stream stream) {
  const Context::Entered entered(context_);
  std::vector<Gpu::Download> group;
  std::size_t bytes = 0;
  for (Gpu::Download rest : parts) {
    while (!rest.to.empty()) {
      if (bytes == most_block_bytes)
        download_together(std::exchange(group, {}), std::exchange(bytes, 0), stream);
      const std::size_t size = std::min(rest.to.size(), most_block_bytes - bytes);
      group.push_back({rest.to.first(size), rest.from});
      bytes += size;
      rest = {rest.to.subspan(size), static_cast<const std::byte*>(rest.from) + size};
    }
  }
  download_together(group, bytes, stream);
}

void Staging::download_together(std::span<const Gpu::Download> parts, std::size_t bytes, Stream stream) {
  Load load = begin(bytes);
  const std::shared_ptr<std::byte> block = load.block;
  std::byte* next = block.get();
  for (const auto& [to, from] : parts) {
    check(cudaMemcpyAsync(next, from, to.size(), cudaMemcpyDeviceToHost, native(stream)),
          "copy from the GPU");
    next += to.size();
  }
  load.copied->record(stream);
  finish(std::move(load));
  next = block.get();
  for (const auto& [to, from] : parts) {
    std::memcpy(to.data(), next, to.size());
    next += to.size();
  }
}

}  // namespace gradwire::cuda
