// base/gpu.hpp through the shipped module, on GPUs of 128 MiB.

#include <cuda.h>

#include <algorithm>
#include <array>
#include <thread>
#include <vector>

#include "base/gpu.hpp"
#include "cuda/alone.hpp"
#include "cuda/stand_in/device.hpp"
#include "support/catch.hpp"
#include "support/errors.hpp"

namespace gradwire {
namespace {

using Bytes = std::vector<std::byte>;
constexpr std::size_t mebibyte = std::size_t{1} << 20U;

Gpu& gpu(int index = 0) { return gpu_of(Device::cuda(index)); }

/// With a prime period, so that no piece fits in another's place.
Bytes pattern(std::size_t size, std::size_t shift = 0) {
  Bytes bytes(size);
  for (std::size_t i = 0; i < size; ++i) bytes[i] = static_cast<std::byte>((i + shift) % 251);
  return bytes;
}

Bytes download(Gpu& from, const void* memory, std::size_t size, Stream stream = {}) {
  Bytes bytes(size);
  from.download(std::array{Gpu::Download{bytes, memory}}, stream);
  return bytes;
}

bool survives_round_trip(Gpu& on, const Bytes& bytes, Stream stream = {}) {
  const auto memory = on.allocate(bytes.size(), stream);
  on.upload(memory.get(), bytes, stream);
  return download(on, memory.get(), bytes.size(), stream) == bytes;
}

CUcontext current_context() {
  CUcontext context = nullptr;
  cuCtxGetCurrent(&context);
  return context;
}

TEST_CASE("GPUs are listed, and one that is not there is named") {
  REQUIRE(list_gpus().size() == 2);
  CHECK(list_gpus()[0].uuid != list_gpus()[1].uuid);
  CHECK(list_gpus()[1].pci_address == "fff0:11:00.0");
  CHECK(list_gpus()[1].memory_bytes == 128 * mebibyte);
  CHECK_THAT(error_of([] { gpu(2); }), has_text("this process sees cuda:0 to cuda:1"));
}

TEST_CASE("a block is used again by its own stream only") {
  const auto other = gpu().make_stream();
  const std::byte* first = gpu().allocate(3000, {}).get();
  CHECK(gpu().allocate(3000, *other).get() != first);
  const std::uint64_t allocations = stand_in::counters().allocations;
  CHECK(gpu().allocate(2900, {}).get() == first);
  CHECK(stand_in::counters().allocations == allocations);
}

TEST_CASE("running out of memory gives the sizes, and idle blocks make room") {
  auto held = gpu().allocate(96 * mebibyte, {});
  gpu().clear(held.get(), mebibyte, {});
  CHECK_THAT(error_of<OutOfMemory>([] { std::ignore = gpu().allocate(64 * mebibyte, {}); }),
             has_text("64.0 MiB more was needed on cuda:0") && has_text("32.0 MiB free of 128.0 MiB") &&
                 has_text("holds 96.0 MiB"));
  CHECK(cudaGetLastError() == cudaSuccess);
  held.reset();  // with the clearing still queued
  CHECK(gpu().allocate(64 * mebibyte, {}) != nullptr);
  CHECK(survives_round_trip(gpu(), pattern(100)));
}

TEST_CASE("copies larger than a staging block arrive whole") {
  const std::uint64_t pageable = stand_in::counters().pageable_copies;
  CHECK(survives_round_trip(gpu(), pattern(33 * mebibyte + 5)));
  CHECK(stand_in::counters().pageable_copies == pageable);
}

TEST_CASE("uploads do not wait, and small downloads share one wait") {
  constexpr std::size_t size = 100;
  const std::size_t count = GENERATE(20, 1000);  // the second is more than may be in flight
  const auto memory = gpu().allocate(count * size, {});
  std::vector<Bytes> results(count, Bytes(size));
  std::vector<Gpu::Download> parts;
  std::uint64_t waits = stand_in::counters().waits;
  for (std::size_t i = 0; i < count; ++i) {
    gpu().upload(memory.get() + i * size, pattern(size, i), {});
    parts.push_back({results[i], memory.get() + i * size});
  }
  if (count == 20) CHECK(stand_in::counters().waits == waits);
  waits = stand_in::counters().waits;
  gpu().download(parts, {});
  CHECK(stand_in::counters().waits == waits + 1);
  for (std::size_t i = 0; i < count; ++i) REQUIRE(results[i] == pattern(size, i));
}

TEST_CASE("an event orders two streams") {
  const auto side = gpu().make_stream();
  const auto event = gpu().make_event();
  const auto memory = gpu().allocate(64, {});
  CHECK(event->is_reached());
  const Bytes fresh(64, std::byte{9});  // unlike what earlier cases left in the block
  gpu().upload(memory.get(), fresh, *side);
  event->record(*side);
  CHECK_FALSE(event->is_reached());
  event->hold_back({});
  CHECK(download(gpu(), memory.get(), 64) == fresh);
}

TEST_CASE("threads share GPUs") {
  std::atomic<int> intact = 0;
  std::vector<std::jthread> threads(4);
  for (int number = 0; std::jthread & thread : threads) {
    thread = std::jthread([&intact, own = number++] {
      const auto stream = gpu(own % 2).make_stream();
      for (int i = 0; i < 100; ++i)
        intact += survives_round_trip(gpu(own % 2), pattern(1000 + i, own), *stream);
    });
  }
  threads.clear();
  CHECK(intact == 400);
}

TEST_CASE("memory for adapters is zeroed and can be exported") {
  const auto memory = gpu().allocate_for_adapters(1);
  const std::span pages(memory.get(), Gpu::adapter_page);
  CHECK(std::count(stand_in::alias_of(memory.get()), stand_in::alias_of(&pages.back()), std::byte{}) ==
        Gpu::adapter_page - 1);
  CHECK(gpu().holds(pages));
  CHECK_FALSE(gpu(1).holds(pages));
  CHECK_FALSE(gpu().holds(pattern(8)));
  CHECK(stand_in::range_of_dma_buf(gpu().export_dma_buf(pages).get()).data() == pages.data());
  CHECK_THAT(error_of<Error>([&] { std::ignore = gpu().export_dma_buf(pages.first(100)); }),
             has_text("cannot export memory as a DMA-BUF"));
}

TEST_CASE("the thread's device stays as it was") {
  REQUIRE(cudaSetDevice(1) == cudaSuccess);
  CUcontext before = current_context();
  CHECK(survives_round_trip(gpu(0), pattern(100)));
  CHECK_THROWS_AS(gpu(0).allocate(512 * mebibyte, {}), OutOfMemory);
  CHECK(current_context() == before);
  REQUIRE(cudaSetDevice(0) == cudaSuccess);
}

TEST_CASE("second GPU alone", "[.]") {
  CHECK(survives_round_trip(gpu(1), pattern(100)));
  CHECK(current_context() == nullptr);
  unsigned flags = 0;
  int is_open = 1;
  cuDevicePrimaryCtxGetState(0, &flags, &is_open);
  CHECK(is_open == 0);
}

TEST_CASE("failure", "[.]") {
  const auto memory = gpu().allocate(64, {});
  const auto event = gpu().make_event();
  gpu().clear(memory.get(), 64, {});
  event->record({});
  stand_in::fail_gpu(0);
  CHECK_THAT(error_of<Error>([&] { event->wait(); }),
             has_text("cudaErrorIllegalAddress") && has_text("cannot use the GPU again"));
  CHECK_THROWS_AS(download(gpu(), memory.get(), 64), Error);
  CHECK(survives_round_trip(gpu(1), pattern(100)));
}

TEST_CASE("stall", "[.]") {
  setenv("GRADWIRE_STALL_TIMEOUT", "0.2", 1);
  const auto memory = gpu().allocate(64, {});
  {
    const stand_in::Stall stall(0, nullptr);
    CHECK_THAT(error_of<Timeout>([&] { download(gpu(), memory.get(), 64); }),
               has_text("has not finished its queued work after 0.2 s"));
  }
  // The abandoned copy runs now, and must not land in a block that is in use again.
  const auto pinned = gpu().allocate_pinned(64);
  *pinned = std::byte{7};
  REQUIRE(cudaDeviceSynchronize() == cudaSuccess);
  CHECK(*pinned == std::byte{7});
}

TEST_CASE("hidden GPUs", "[.]") {
  setenv("CUDA_VISIBLE_DEVICES", "", 1);
  CHECK_THAT(error_of([] { gpu(); }), has_text("CUDA sees no GPU (CUDA_VISIBLE_DEVICES is \"\")"));
}

TEST_CASE("cases that need a fresh process") {
  const std::string name = GENERATE("second GPU alone", "failure", "stall", "hidden GPUs");
  CHECK_THAT(run_alone(name), has_text("All tests passed") && has_text("succeeded"));
}

}  // namespace
}  // namespace gradwire
