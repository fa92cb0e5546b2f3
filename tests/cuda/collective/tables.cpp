#include "cuda/collective/tables.hpp"

#include <numeric>
#include <vector>

#include "support/expect.hpp"

namespace gradwire::testing {
namespace {

constexpr std::size_t floats = 250'000;

std::vector<float> ramp(float slope) {
  std::vector<float> values(floats);
  for (std::size_t index = 0; index < floats; ++index) values[index] = slope * static_cast<float>(index);
  return values;
}

}  // namespace

void check_dense_table(ParameterClient& client, GpuBytes& memory) {
  DenseTable table = client.dense("w", memory.write(ramp(10)), SGD{.lr = 1}, memory.stream());
  table.push(memory.write(ramp(1)), {}, memory.stream()).wait();
  Buffer values = memory.write(ramp(2));
  table.push_pull(values, values, {}, memory.stream()).wait();
  EXPECT(memory.read<float>(values) == ramp(7));
  values = memory.write(ramp(0));
  table.pull(values, memory.stream()).wait();
  EXPECT(memory.read<float>(values) == ramp(7));
}

void check_sparse_table(ParameterClient& client, GpuBytes& memory) {
  SparseTable table = client.sparse("rows", {.width = 50, .optimizer = SGD{.lr = 1}, .initial_range = 0});
  std::vector<std::uint64_t> keys(floats / 50);
  std::iota(keys.begin(), keys.end(), 0);
  Buffer values = memory.write(ramp(2));
  table.push_pull(keys, values, values, {}, memory.stream()).wait();
  EXPECT(memory.read<float>(values) == ramp(-2));
  values = memory.write(ramp(0));
  table.pull(keys, values, memory.stream()).wait();
  EXPECT(memory.read<float>(values) == ramp(-2));
}

}  // namespace gradwire::testing
