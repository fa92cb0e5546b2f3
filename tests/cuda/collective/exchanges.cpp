#include <algorithm>
#include <cstdint>
#include <numeric>

#include "base/random.hpp"
#include "cuda/collective/on_gpu.hpp"
#include "support/expect.hpp"

namespace gradwire::testing {
namespace {

using Bytes = std::vector<std::uint8_t>;
using Counts = std::vector<std::size_t>;

/// One rank's blocks for all, or all ranks' blocks for one.
struct Row {
  Bytes bytes;
  Counts counts;
};

constexpr std::uint8_t poison = 0xa5;
constexpr std::size_t margin = 8;

Bytes operator+(Bytes first, const Bytes& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

class Exchanges {
 public:
  Exchanges(Communicator& world, GpuBytes& memory, DType dtype, const Cut& cut)
      : world_(world), memory_(memory), dtype_(dtype), cut_(cut) {
    for (int pair = 0; pair < size_ * size_; ++pair) is_even_ &= cut(pair / size_, pair % size_) == cut(0, 0);
  }

  void alltoall() {
    const Row sent = row_from(rank_);
    const Row wanted = row_to(rank_);
    check(sent.bytes, wanted.bytes, [&](const Buffer& input, const Buffer& output) {
      world_.alltoall({input, counts_of(sent)}, {output, counts_of(wanted)}, memory_.stream());
    });
  }

  void gather(int root) {
    const Row wanted = rank_ == root ? row_to(root) : Row{};
    check(block(rank_, root), wanted.bytes, [&](const Buffer& part, const Buffer& all) {
      world_.gather(part, {rank_ == root ? all : Buffer{}, counts_of(wanted)}, root, memory_.stream());
    });
  }

  void scatter(int root) {
    const Row sent = rank_ == root ? row_from(root) : Row{};
    check(sent.bytes, block(root, rank_), [&](const Buffer& all, const Buffer& part) {
      world_.scatter({rank_ == root ? all : Buffer{}, counts_of(sent)}, part, root, memory_.stream());
    });
  }

  /// Each rank's part is its own block of the whole.
  void in_place() {
    const int root = size_ - 1;
    const Row row = row_to(root);
    const Bytes own = block(rank_, root);
    const std::size_t start = size_of(dtype_) * std::reduce(row.counts.begin(), row.counts.begin() + rank_);
    const Bytes only_own = Bytes(start, poison) + own + Bytes(row.bytes.size() - start - own.size(), poison);

    const Buffer all = part_of(memory_.write(only_own), 0, only_own.size());
    const Buffer part = part_of(all, start, own.size());
    world_.gather(part, {all, counts_of(row)}, root, memory_.stream());
    EXPECT(memory_.read<std::uint8_t>(all) == (rank_ == root ? row.bytes : only_own));

    if (rank_ != root) memory_.write(Bytes(only_own.size(), poison));
    world_.scatter({all, counts_of(row)}, part, root, memory_.stream());
    EXPECT(memory_.read<std::uint8_t>(all) == (rank_ == root ? row.bytes : only_own));

    world_.allgather({all, counts_of(row)}, memory_.stream());
    EXPECT(memory_.read<std::uint8_t>(all) == row.bytes);
  }

 private:
  [[nodiscard]] Bytes block(int from, int to) const {
    Bytes bytes(cut_(from, to) * size_of(dtype_));
    for (std::size_t index = 0; index < bytes.size(); ++index)
      bytes[index] = static_cast<std::uint8_t>(random_word(from * size_ + to + 1, index));
    return bytes;
  }

  [[nodiscard]] Row row_of(const std::function<Bytes(int)>& block_of) const {
    Row row;
    for (int peer = 0; peer < size_; ++peer) {
      const Bytes bytes = block_of(peer);
      row.bytes.insert(row.bytes.end(), bytes.begin(), bytes.end());
      row.counts.push_back(bytes.size() / size_of(dtype_));
    }
    return row;
  }
  [[nodiscard]] Row row_from(int from) const {
    return row_of([&](int to) { return block(from, to); });
  }
  [[nodiscard]] Row row_to(int to) const {
    return row_of([&](int from) { return block(from, to); });
  }

  [[nodiscard]] std::span<const std::size_t> counts_of(const Row& row) const {
    return std::span(row.counts).first(is_even_ ? 0 : row.counts.size());
  }

  [[nodiscard]] Buffer part_of(const Buffer& whole, std::size_t start, std::size_t bytes) const {
    return {static_cast<std::byte*>(whole.data) + start, bytes / size_of(dtype_), dtype_, whole.device};
  }

  void check(const Bytes& input, const Bytes& wanted, const std::function<void(Buffer, Buffer)>& call) {
    const Buffer whole = memory_.write(input + Bytes(margin + wanted.size() + margin, poison));
    call(part_of(whole, 0, input.size()), part_of(whole, input.size() + margin, wanted.size()));
    EXPECT(memory_.read<std::uint8_t>(whole) ==
           input + Bytes(margin, poison) + wanted + Bytes(margin, poison));
  }

  Communicator& world_;
  GpuBytes& memory_;
  DType dtype_;
  const Cut& cut_;
  int rank_ = world_.rank();
  int size_ = world_.size();
  bool is_even_ = true;
};

}  // namespace

void check_exchanges(Communicator& world, GpuBytes& memory, DType dtype, const Cut& cut) {
  Exchanges exchanges(world, memory, dtype, cut);
  exchanges.alltoall();
  for (const int root : {0, world.size() / 2}) {
    exchanges.gather(root);
    exchanges.scatter(root);
  }
  exchanges.in_place();
}

}  // namespace gradwire::testing
