#include "cuda/collective/on_gpu.hpp"

#include <algorithm>
#include <cstdint>

#include "base/dtype.hpp"
#include "base/random.hpp"
#include "support/expect.hpp"

namespace gradwire::testing {
namespace {

// Integers take all their bits, so that they wrap. Floats are small and whole, so that any order is exact.
template <class T>
T input(int rank, std::size_t index) {
  const std::uint64_t word = random_word(rank + 1, index);
  return std::is_integral_v<T> ? static_cast<T>(word) : static_cast<T>(static_cast<int>(word % 41) - 20);
}

template <class T>
T reduction(int ranks, std::size_t index, ReduceOp op) {
  using Wide = std::conditional_t<std::is_integral_v<T>, std::uint64_t, double>;
  Wide sum = 0;
  Wide product = 1;
  T least = input<T>(0, index);
  T most = least;
  for (int rank = 0; rank < ranks; ++rank) {
    const T value = input<T>(rank, index);
    sum += static_cast<Wide>(value);
    product *= static_cast<Wide>(value);
    least = std::min(least, value);
    most = std::max(most, value);
  }
  if (op == ReduceOp::min || op == ReduceOp::max) return op == ReduceOp::min ? least : most;
  return static_cast<T>(op == ReduceOp::sum ? sum : product);
}

template <class T, class Function>
std::vector<T> tabulate(std::size_t count, Function value_at) {
  std::vector<T> values(count);
  for (std::size_t index = 0; index < count; ++index) values[index] = value_at(index);
  return values;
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
  visit_dtype(dtype, [&]<class T>() {
    const std::size_t count = block * world.size();
    const auto own = tabulate<T>(count, [&](std::size_t index) { return input<T>(world.rank(), index); });
    const auto wanted =
        tabulate<T>(count, [&](std::size_t index) { return reduction<T>(world.size(), index, op); });

    const Buffer buffer = memory.write(own, first);
    world.allreduce(buffer, op, memory.stream());
    EXPECT(memory.read<T>(buffer) == wanted);

    world.reduce_scatter(memory.write(own, first), op, memory.stream());
    const std::size_t start = block * world.rank();
    const std::vector<T> scattered = memory.read<T>(buffer);
    EXPECT(std::ranges::equal(std::span(scattered).subspan(start, block),
                              std::span(wanted).subspan(start, block)));
  });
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
