// The bits that the engine's kernel gives. This also runs on real GPUs.

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <bit>
#include <cmath>
#include <numeric>

#include "base/algorithm.hpp"
#include "base/dtype.hpp"
#include "base/random.hpp"
#include "cuda/collective/backends.hpp"
#include "cuda/collective/on_gpu.hpp"
#include "support/expect.hpp"
#include "support/ranks.hpp"

namespace gradwire::testing {
namespace {

using Bytes = std::vector<std::uint8_t>;
constexpr std::uint32_t halves = 1U << 16U;

template <class T>
float widened_by_cuda(T half) {
  if constexpr (std::is_same_v<T, Float16>) {
    return __half2float(__half_raw{half.bits});
  } else {
    return __bfloat162float(__nv_bfloat16_raw{half.bits});
  }
}

/// All NaNs count as one.
template <class T>
bool is_as_cuda_rounds(T found, float value) {
  if (std::isnan(value)) return std::isnan(widened_by_cuda(found));
  return found.bits == (std::is_same_v<T, Float16> ? __half_raw(__float2half_rn(value)).x
                                                   : __nv_bfloat16_raw(__float2bfloat16_rn(value)).x);
}

template <class T>
T with_bits(std::uint32_t bits) {
  return std::bit_cast<T>(static_cast<std::uint16_t>(bits));
}

TEMPLATE_TEST_CASE("halves are converted as CUDA converts them", "", Float16, BFloat16) {
  std::vector<std::uint32_t> wrong;
  const auto check_around = [&](float value) {
    for (int step = -2; step <= 2; ++step) {
      const std::uint32_t word = std::bit_cast<std::uint32_t>(value) + step;
      const auto near = std::bit_cast<float>(word);
      if (!is_as_cuda_rounds(TestType(near), near)) wrong.push_back(word);
    }
  };
  for (std::uint32_t bits = 0; bits < halves; ++bits) {
    const float value = widened_by_cuda(with_bits<TestType>(bits));
    const auto ours = static_cast<float>(with_bits<TestType>(bits));
    if (std::isnan(value) ? !std::isnan(ours) : std::bit_cast<int>(ours) != std::bit_cast<int>(value))
      wrong.push_back(bits);
    check_around(value);
    // Half a step to either side. The one above the largest number is where infinity begins.
    const double half_step = (double{value} - widened_by_cuda(with_bits<TestType>(bits - 1))) / 2;
    check_around(static_cast<float>(value - half_step));
    check_around(static_cast<float>(value + half_step));
    check_around(std::bit_cast<float>(static_cast<std::uint32_t>(random_word(1, bits))));
  }
  wrong.resize(std::min<std::size_t>(wrong.size(), 10));
  CAPTURE(wrong);
  CHECK(wrong.empty());
}

TEMPLATE_TEST_CASE("the kernel widens every half, and rounds once, as CUDA does", "", Float16, BFloat16) {
  if (!can_run("engine", 3)) return;
  // The terms are close, so that each of them matters. A chain adds them from the last to the first.
  const auto input = [](int rank, std::uint32_t index) {
    return with_bits<TestType>(rank == 0 ? index : index ^ (random_word(rank, index) & 0x81ffU));
  };
  const auto body = [&](Communicator& world) {
    GpuBytes memory(gpu_for(world), mebibyte);
    std::vector<TestType> values(halves);
    for (std::uint32_t index = 0; index < halves; ++index) values[index] = input(world.rank(), index);
    const Buffer buffer = memory.write(values);
    world.reduce(buffer, 0, ReduceOp::average, memory.stream());
    if (world.rank() > 0) return;
    values = memory.read<TestType>(buffer);
    for (std::uint32_t index = 0; index < halves; ++index) {
      const auto term = [&](int rank) { return widened_by_cuda(input(rank, index)); };
      EXPECT(is_as_cuda_rounds(values[index], (term(0) + (term(1) + term(2))) / 3));
    }
  };
  CHECK_NOTHROW(run_ranks(3, body, {.algorithm = "ring", .gpu = {.backend = "engine"}}));
}

/// Integers that overflow, and other numbers whose sums depend on the order.
Bytes awkward_values(DType dtype, int rank, std::size_t count) {
  Bytes bytes(count * size_of(dtype));
  visit_any_dtype(dtype, [&]<class T>() {
    for (std::size_t index = 0; index < count; ++index) {
      const std::uint64_t word = random_word(rank + 1, index);
      T value;
      if constexpr (std::is_integral_v<T>) {
        value = static_cast<T>(word);
      } else {
        const double number = std::ldexp(static_cast<std::int64_t>(word), -60 - static_cast<int>(word % 20));
        value = static_cast<T>(static_cast<std::conditional_t<Half<T>, float, T>>(number));
      }
      std::memcpy(&bytes[index * sizeof(T)], &value, sizeof(T));
    }
  });
  return bytes;
}

void compare_with_host(Communicator& world, GpuBytes& memory, DType dtype, ReduceOp op, std::size_t count) {
  const Bytes input = awkward_values(dtype, world.rank(), count);
  const std::size_t element = size_of(dtype);
  const auto agree = [&](const std::function<void(Buffer)>& call, std::size_t first, std::size_t end) {
    Bytes on_host = input;
    call({on_host.data(), count, dtype});
    const Buffer buffer = memory.write(input);
    call({buffer.data, count, dtype, buffer.device});
    const Bytes on_gpu = memory.read<std::uint8_t>(buffer);
    return std::equal(on_gpu.data() + first * element, on_gpu.data() + end * element,
                      on_host.data() + first * element);
  };
  const int last = world.size() - 1;
  EXPECT(agree([&](Buffer values) { world.allreduce(values, op, memory.stream()); }, 0, count));
  EXPECT(agree([&](Buffer values) { world.reduce(values, last, op, memory.stream()); }, 0, count));
  EXPECT(agree([&](Buffer values) { world.broadcast(values, last, memory.stream()); }, 0, count));

  std::vector<std::size_t> counts(world.size(), count / (world.size() + 1));
  counts.back() += count - std::reduce(counts.begin(), counts.end());
  const std::size_t first = counts.front() * world.rank();
  EXPECT(agree(
      [&](Buffer values) {
        world.reduce_scatter({values, counts}, op, memory.stream());
      },
      first, first + counts[world.rank()]));
  EXPECT(agree([&](Buffer values) { world.allgather({values, counts}, memory.stream()); }, 0, count));
}

TEST_CASE("with each algorithm, the engine gives a GPU the host's bits") {
  const std::string algorithm(GENERATE(from_range(algorithm_names)));
  const int size = GENERATE(range(2, 6));
  CAPTURE(algorithm, size);
  if (!can_run("engine", size)) return;
  const auto body = [](Communicator& world) {
    GpuBytes memory(gpu_for(world), mebibyte);
    compare_with_host(world, memory, DType::float32, ReduceOp::sum, 201);
    compare_with_host(world, memory, DType::float16, ReduceOp::average, 1'003);
    compare_with_host(world, memory, DType::int8, ReduceOp::average, 2);  // most blocks are empty
  };
  CHECK_NOTHROW(run_unlike_ranks(size, body, [&](int rank) {
    return ConnectOptions{.algorithm = algorithm,
                          .host_id = algorithm == "two-level" ? std::to_string(rank / 2) : "one",
                          .gpu = {.backend = "engine"}};
  }));
}

TEST_CASE("the room for partial results grows, and serves one group of slices after another") {
  const std::string algorithm = GENERATE("ring", "doubling");
  if (!can_run("engine", 3)) return;
  const auto body = [](Communicator& world) {
    GpuBytes memory(gpu_for(world), 2 * mebibyte);
    for (const std::size_t count : {10, 10'000, 900'001})
      compare_with_host(world, memory, DType::uint8, ReduceOp::average, count);
  };
  CHECK_NOTHROW(run_ranks(3, body, {.algorithm = algorithm, .gpu = {.backend = "engine"}}));
}

}  // namespace
}  // namespace gradwire::testing
