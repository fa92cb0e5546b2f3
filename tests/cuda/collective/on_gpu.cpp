#include "cuda/collective/on_gpu.hpp"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <numeric>

#include "base/dtype.hpp"
#include "base/random.hpp"
#include "support/expect.hpp"

namespace gradwire::testing {
namespace {

// Integers take all their bits, so that they wrap, except for an average. Other numbers are so plain that
// every type holds the sums and products of five, in any order.
template <class T>
T input(int rank, std::size_t index, ReduceOp op = ReduceOp::sum) {
  const std::uint64_t word = random_word(rank + 1, index);
  const int small = static_cast<int>(word % 41) - (std::is_unsigned_v<T> ? 0 : 20);
  if constexpr (std::is_integral_v<T>) {
    return op == ReduceOp::average ? static_cast<T>(small) : static_cast<T>(word);
  } else {
    constexpr std::array factors{-3.F, -2.F, -1.F, 0.5F, 1.F, 2.F, 3.F};
    return static_cast<T>(op == ReduceOp::product ? factors.at(word % factors.size())
                                                  : static_cast<float>(small));
  }
}

template <class T>
bool is_reduction(T found, int ranks, std::size_t index, ReduceOp op) {
  using Number = std::conditional_t<Half<T>, float, T>;
  using Wide = std::conditional_t<std::is_integral_v<T>, std::uint64_t, double>;
  Wide sum = 0;
  Wide product = 1;
  auto least = static_cast<Number>(input<T>(0, index, op));
  Number most = least;
  for (int rank = 0; rank < ranks; ++rank) {
    const auto value = static_cast<Number>(input<T>(rank, index, op));
    sum += static_cast<Wide>(value);
    product *= static_cast<Wide>(value);
    least = std::min(least, value);
    most = std::max(most, value);
  }
  const auto result = static_cast<Number>(found);
  if (op == ReduceOp::min || op == ReduceOp::max) return result == (op == ReduceOp::min ? least : most);
  if (op != ReduceOp::average) return result == static_cast<Number>(op == ReduceOp::sum ? sum : product);
  if constexpr (std::is_integral_v<T>) {
    return result == static_cast<T>(static_cast<std::int64_t>(sum) / ranks);
  } else {
    // NCCL rounds 1 / ranks, each rank's share, and each sum.
    const double rounding = Half<T> ? 0x1p-8 : std::numeric_limits<Number>::epsilon();
    return std::abs(result - sum / ranks) <= 20 * (ranks + 1) * rounding;
  }
}

template <class T, class Function>
std::vector<T> tabulate(std::size_t count, Function value_at) {
  std::vector<T> values(count);
  for (std::size_t index = 0; index < count; ++index) values[index] = value_at(index);
  return values;
}

Buffer write_input(const Communicator& world, GpuBytes& memory, DType dtype, ReduceOp op, std::size_t count,
                   std::size_t first = 0) {
  return visit_any_dtype(dtype, [&, rank = world.rank()]<class T>() {
    return memory.write(tabulate<T>(count, [&](std::size_t index) { return input<T>(rank, index, op); }),
                        first);
  });
}

bool holds_reduction(const Communicator& world, const GpuBytes& memory, const Buffer& buffer, ReduceOp op,
                     std::size_t start, std::size_t count) {
  return visit_any_dtype(buffer.dtype, [&, ranks = world.size()]<class T>() {
    const std::vector<T> found = memory.read<T>(buffer);
    for (std::size_t index = start; index < start + count; ++index) {
      if (!is_reduction(found[index], ranks, index, op)) return false;
    }
    return true;
  });
}

}  // namespace

Device gpu_for(const Communicator& world) {
  return Device::cuda(world.rank() % static_cast<int>(list_gpus().size()));
}

// Freeing such memory does.
void finish_all_work(Device device) { std::ignore = gpu_of(device).allocate_for_adapters(1); }

GpuBytes::GpuBytes(Device device, std::size_t bytes)
    : gpu_(gpu_of(device)), data_(gpu_.allocate(bytes, *writer_)) {}

GpuBytes::GpuBytes(Communicator& world, Device device, std::size_t bytes) : gpu_(gpu_of(device)) {
  const auto memory = std::make_shared<RegisteredMemory>(world.allocate(bytes, device));
  data_ = {memory, static_cast<std::byte*>(memory->buffer<std::uint8_t>().data)};
}

void GpuBytes::settle() const {
  const std::unique_ptr<GpuEvent> written = gpu_.make_event();
  written->record(*writer_);
  written->wait();
}

void check_reductions(Communicator& world, GpuBytes& memory, DType dtype, ReduceOp op, std::size_t block,
                      std::size_t first) {
  const std::size_t count = block * world.size();
  const Buffer buffer = write_input(world, memory, dtype, op, count, first);
  world.allreduce(buffer, op, memory.stream());
  EXPECT(holds_reduction(world, memory, buffer, op, 0, count));

  world.reduce_scatter(write_input(world, memory, dtype, op, count, first), op, memory.stream());
  EXPECT(holds_reduction(world, memory, buffer, op, block * world.rank(), block));
}

void check_uneven_reductions(Communicator& world, GpuBytes& memory, DType dtype, ReduceOp op,
                             std::span<const std::size_t> counts) {
  const std::size_t count = std::reduce(counts.begin(), counts.end());
  const Buffer buffer = write_input(world, memory, dtype, op, count);
  world.reduce_scatter({buffer, counts}, op, memory.stream());
  EXPECT(holds_reduction(world, memory, buffer, op,
                         std::reduce(counts.begin(), counts.begin() + world.rank()), counts[world.rank()]));

  const int root = world.size() / 2;
  write_input(world, memory, dtype, op, count);
  memory.settle();
  const auto before = memory.read<std::uint8_t>(buffer);
  world.reduce(buffer, root, op, memory.stream());
  EXPECT(world.rank() == root ? holds_reduction(world, memory, buffer, op, 0, count)
                              : memory.read<std::uint8_t>(buffer) == before);
}

void check_movements(Communicator& world, GpuBytes& memory, std::size_t block) {
  const std::size_t count = block * world.size();
  const auto of_rank = [&](int rank) {
    return tabulate<std::int32_t>(count, [&](std::size_t index) { return input<std::int32_t>(rank, index); });
  };
  const Buffer buffer = memory.write(of_rank(world.rank()));
  world.allgather(buffer, memory.stream());
  EXPECT(memory.read<std::int32_t>(buffer) == tabulate<std::int32_t>(count, [&](std::size_t index) {
           return input<std::int32_t>(static_cast<int>(index / block), index);
         }));

  world.broadcast(memory.write(of_rank(world.rank())), world.size() - 1, memory.stream());
  EXPECT(memory.read<std::int32_t>(buffer) == of_rank(world.size() - 1));
}

}  // namespace gradwire::testing
