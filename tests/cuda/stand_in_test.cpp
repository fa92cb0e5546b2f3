// The stand-ins must punish the mistakes that a real GPU forgives on most days.

#include <algorithm>
#include <cmath>
#include <vector>

#include "base/cuda/status.hpp"
#include "cuda/alone.hpp"
#include "cuda/samples.hpp"
#include "cuda/stand_in/device.hpp"
#include "support/catch.hpp"
#include "support/errors.hpp"

namespace gradwire {
namespace {

using samples::Flaw;

#ifdef __SANITIZE_ADDRESS__
constexpr bool has_asan = true;
#else
constexpr bool has_asan = false;
#endif

void ok(cudaError_t status) { cuda::check(status, "do what the test asks"); }

/// Ones, in device memory.
struct Values {
  explicit Values(std::size_t size = 4) : count(size) {
    ok(cudaMalloc(reinterpret_cast<void**>(&data), count * sizeof(float)));
    ok(cudaMemcpy(data, std::vector<float>(count, 1).data(), count * sizeof(float), cudaMemcpyDefault));
    ok(cudaDeviceSynchronize());
  }
  ~Values() {
    cudaDeviceSynchronize();
    cudaFree(data);
  }
  Values(const Values&) = delete;
  Values& operator=(const Values&) = delete;

  [[nodiscard]] std::vector<float> read(cudaStream_t stream = nullptr) const {
    std::vector<float> values(count);
    ok(cudaMemcpyAsync(values.data(), data, count * sizeof(float), cudaMemcpyDefault, stream));
    return values;
  }

  std::size_t count;
  float* data = nullptr;
};

/// A stream, and an event for it.
struct Lane {
  explicit Lane(unsigned flags = cudaStreamNonBlocking) {
    ok(cudaStreamCreateWithFlags(&stream, flags));
    ok(cudaEventCreate(&event));
  }
  ~Lane() {
    cudaEventDestroy(event);
    cudaStreamDestroy(stream);
  }
  Lane(const Lane&) = delete;
  Lane& operator=(const Lane&) = delete;

  void follow(const Lane& other) const {
    ok(cudaEventRecord(other.event, other.stream));
    ok(cudaStreamWaitEvent(stream, other.event));
  }

  cudaStream_t stream = nullptr;
  cudaEvent_t event = nullptr;
};

bool sums_right(Flaw flaw, unsigned blocks = 1) {
  const Values values(blocks * samples::block_threads);
  samples::sum_twice(values.data, blocks, flaw);
  return values.read() == std::vector<float>(values.count, samples::block_threads * samples::block_threads);
}

TEST_CASE("a consumer that does not wait runs before its producer") {
  const bool waits = GENERATE(true, false);
  const Values values;
  const Lane producer;
  const Lane consumer;
  samples::double_fours(values.data, 1, {producer.stream});
  if (waits) consumer.follow(producer);
  CHECK(values.read(consumer.stream)[0] == (waits ? 2 : 1));
}

TEST_CASE("a writer that does not wait runs before an earlier reader, though nobody needs it yet") {
  const bool waits = GENERATE(true, false);
  const Values values;
  const Values copied;
  const Lane reader;
  const Lane writer;
  ok(cudaMemcpyAsync(copied.data, values.data, sizeof(float), cudaMemcpyDefault, reader.stream));
  if (waits) writer.follow(reader);
  samples::double_fours(values.data, 1, {writer.stream});
  CHECK(copied.read(reader.stream)[0] == (waits ? 1 : 2));
}

TEST_CASE("a stream that runs dry still waits for what it was told to") {
  const Values values;
  const Values other;
  const Lane producer;
  const Lane consumer;
  samples::double_fours(other.data, 1, {consumer.stream});
  ok(cudaEventRecord(consumer.event, consumer.stream));
  samples::double_fours(values.data, 1, {producer.stream});
  consumer.follow(producer);
  ok(cudaEventSynchronize(consumer.event));
  CHECK(values.read(consumer.stream)[0] == 2);
}

TEST_CASE("the default stream is ordered with blocking streams only") {
  const bool blocks = GENERATE(true, false);
  const Lane lane(blocks ? cudaStreamDefault : cudaStreamNonBlocking);
  const Values before;
  const Values after;
  samples::double_fours(before.data, 1, {lane.stream});
  CHECK(before.read()[0] == (blocks ? 2 : 1));
  samples::double_fours(after.data, 1);
  CHECK(after.read(lane.stream)[0] == (blocks ? 2 : 1));
}

TEST_CASE("pinned memory is written late, and only asking again is a wait") {
  const Values values;
  const Lane lane;
  float* pinned = nullptr;
  ok(cudaMallocHost(reinterpret_cast<void**>(&pinned), sizeof(float)));
  const std::uint64_t waits = stand_in::counters().waits;
  ok(cudaMemcpyAsync(pinned, values.data, sizeof(float), cudaMemcpyDefault, lane.stream));
  ok(cudaEventRecord(lane.event, lane.stream));
  CHECK(cudaEventQuery(lane.event) == cudaErrorNotReady);
  CHECK(std::isnan(*pinned));
  CHECK(stand_in::counters().waits == waits);
  CHECK(cudaEventQuery(lane.event) == cudaSuccess);
  CHECK(*pinned == 1);
  CHECK(stand_in::counters().waits == waits + 1);
  ok(cudaFreeHost(pinned));
}

TEST_CASE("work that waits for another GPU lets that one advance") {
  const Lane lane;
  bool has_come = false;
  ok(stand_in::enqueue(lane.stream, "ncclRecv", [&] { return has_come; }));
  ok(cudaSetDevice(1));
  ok(stand_in::enqueue(nullptr, "ncclSend", [&] { return has_come = true; }));
  ok(cudaSetDevice(0));
  ok(cudaStreamSynchronize(lane.stream));
  CHECK(has_come);
}

TEST_CASE("another GPU's streams and events are refused") {
  const Values values;
  const Lane lane;
  ok(cudaSetDevice(1));
  CHECK(cudaEventRecord(lane.event, nullptr) == cudaErrorInvalidResourceHandle);
  CHECK_THAT(error_of<Error>([&] { samples::sum_twice(values.data, 1, Flaw::none, {lane.stream}); }),
             has_text("cudaErrorInvalidResourceHandle"));
  ok(cudaSetDevice(0));
}

TEST_CASE("a block that is too large is refused") {
  const Values values;
  samples::double_fours(values.data, 1025);
  CHECK(cudaGetLastError() == cudaErrorInvalidConfiguration);
  CHECK(cudaGetLastError() == cudaSuccess);
}

TEST_CASE("shuffles keep to their groups as the programming guide says") {
  const Values results(4 * 32);
  samples::shuffle_lanes(reinterpret_cast<int*>(results.data));
  ok(cudaDeviceSynchronize());
  const auto* seen = reinterpret_cast<const int*>(stand_in::alias_of(results.data));
  const auto of_lane = [&](int lane) { return std::vector(seen + 4 * lane, seen + 4 * lane + 4); };
  CHECK(of_lane(1) == std::vector{3, 1, 3, 1});
  CHECK(of_lane(9) == std::vector{11, 9, 11, 1});
  CHECK(of_lane(23) == std::vector{19, 21, 23, 23});
}

TEST_CASE("a missing barrier and stale shared memory give wrong sums every time") {
  for (int attempt = 0; attempt < 20; ++attempt) {
    CHECK(sums_right(Flaw::none, 3));
    CHECK_FALSE(sums_right(Flaw::no_barrier));
    CHECK_FALSE(sums_right(Flaw::no_second_barrier));
    CHECK_FALSE(sums_right(Flaw::stale_shared, 2));
  }
}

TEST_CASE("early return", "[.]") { sums_right(Flaw::early_return); }
TEST_CASE("two barriers", "[.]") { sums_right(Flaw::two_barriers); }
TEST_CASE("wrong mask", "[.]") { sums_right(Flaw::wrong_mask); }
TEST_CASE("host touch", "[.]") { CHECK(*Values().data == 1); }
TEST_CASE("overrun", "[.]") { samples::double_fours(Values(7).data, 2); }
TEST_CASE("misalignment", "[.]") { samples::double_fours(Values(8).data + 1, 1); }
TEST_CASE("host pointer", "[.]") { samples::double_fours(std::vector<float>(4).data(), 1); }

TEST_CASE("other GPU", "[.]") {
  const Values values;
  ok(cudaSetDevice(1));
  samples::double_fours(values.data, 1);
}

TEST_CASE("early free", "[.]") {
  const Values values;
  ok(cudaMemsetAsync(values.data, 0, sizeof(float)));
  ok(cudaFree(values.data));
}

TEST_CASE("what a GPU would get silently wrong ends the process") {
  const auto [mistake, message] = GENERATE(table<std::string, std::string>({
      {"early return", "divergent barrier: only 32 of 128 threads"},
      {"two barriers", "divergent barrier: threads wait at"},
      {"wrong mask", "is not in its own mask"},
      {"host touch", "the host touched device memory"},
      {"overrun",
       has_asan ? "AddressSanitizer" : "double_each wrote past the end of an allocation of 28 bytes"},
      {"misalignment", "misaligned address"},
      {"host pointer", "host memory that is not pinned"},
      {"other GPU", "was given memory of GPU 0"},
      {"early free", "freed while a memset was still queued"},
  }));
  CHECK_THAT(run_alone(mistake), has_text(message) && has_text("did not succeed"));
}

}  // namespace
}  // namespace gradwire
