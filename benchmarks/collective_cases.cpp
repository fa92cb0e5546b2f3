#include "benchmarks/collective_cases.hpp"

#include <algorithm>
#include <iterator>

#include "base/fail.hpp"

namespace gradwire::bench {
namespace {

template <class Table>
auto chosen(const Table& table, std::string_view name) {
  std::vector<typename Table::value_type> entries;
  std::ranges::copy_if(table, std::back_inserter(entries),
                       [&](const auto& entry) { return entry.first == name || name == "all"; });
  return entries;
}

std::vector<int> list_roots(const std::string& name, int ranks) {
  std::vector<int> roots;
  for (int rank = 0; rank < ranks; ++rank) {
    if (name == std::to_string(rank) || name == "all") roots.push_back(rank);
  }
  if (roots.empty()) fail("--root must be all or a rank from 0 to {}, not {}", ranks - 1, name);
  return roots;
}

}  // namespace

std::vector<Case> list_cases(const CollectiveKind& kind, const CollectiveOptions& options, int ranks) {
  constexpr std::size_t block_multiple = 16;
  if (ranks < kind.least_ranks) fail("{} needs at least {} ranks", kind.name, kind.least_ranks);
  if (!kind.has_data) return {Case{}};
  const std::vector<std::size_t> sizes = list_sizes(options);
  const std::vector<int> roots = kind.has_root ? list_roots(options.root, ranks) : std::vector{Case{}.root};
  const auto ops =
      kind.reduces ? chosen(op_names, options.op) : std::vector{std::pair{Case{}.op_name, Case{}.op}};
  const std::size_t blocks = kind.has_blocks ? ranks : 1;

  std::vector<Case> cases;
  for (const auto& [dtype_name, dtype] : chosen(dtype_names, options.dtype)) {
    const std::size_t element = size_of(dtype);
    const std::size_t multiple = kind.has_blocks ? block_multiple : element;
    for (const auto& [op_name, op] : ops) {
      for (const int root : roots) {
        for (const std::size_t size : sizes) {
          const std::size_t block = size / blocks / multiple * multiple;
          cases.push_back({dtype_name, dtype, op_name, op, root, block * blocks, block / element});
        }
      }
    }
  }
  return cases;
}

}  // namespace gradwire::bench
