#include "train/storage/divergence.hpp"

#include <zlib.h>

#include <algorithm>
#include <array>
#include <string>

#include "base/fail.hpp"
#include "tensor/impl.hpp"
#include "tensor/transfer.hpp"

namespace gradwire::train {
namespace {

std::uint32_t crc_of(std::span<const std::byte> bytes) {
  return crc32_z(0, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
}

bool is_same_on_all(Communicator& world, std::uint32_t value) {
  std::array<std::uint32_t, 2> greatest{value, ~value};
  world.allreduce(std::span{greatest}, ReduceOp::max);
  return greatest[0] == ~greatest[1];
}

std::string list_of(const Communicator& world, std::span<const int> ranks) {
  const std::size_t shown = std::min<std::size_t>(ranks.size(), 8);
  std::string text = world.describe(ranks[0]);
  for (std::size_t index = 1; index < shown; ++index) text += ", " + world.describe(ranks[index]);
  if (shown < ranks.size()) text += fmt::format(" and {} more", ranks.size() - shown);
  return text;
}

}  // namespace

std::vector<std::uint32_t> hashes_of(std::span<const NamedTensor> tensors) {
  std::vector<std::uint32_t> hashes;
  hashes.reserve(tensors.size());
  // One at a time, so that a GPU's model needs little room on the host.
  for (const NamedTensor& named : tensors)
    hashes.push_back(crc_of(stored_bytes(to_host({&named.tensor, 1})[0])));
  return hashes;
}

void require_same_hashes(Communicator& world, std::span<const NamedTensor> tensors,
                         std::span<const std::uint32_t> hashes, std::int64_t step) {
  if (is_same_on_all(world, crc_of(std::as_bytes(hashes)))) return;

  std::vector<std::uint32_t> all(hashes.size() * world.size());
  const auto of_rank = [&](int rank) { return std::span{all}.subspan(rank * hashes.size(), hashes.size()); };
  std::ranges::copy(hashes, of_rank(world.rank()).begin());
  world.allgather(std::span{all});

  std::vector<std::uint32_t> wholes(world.size());
  for (int rank = 0; rank < world.size(); ++rank) wholes[rank] = crc_of(std::as_bytes(of_rank(rank)));
  const auto holders = [&](std::uint32_t whole) { return std::ranges::count(wholes, whole); };
  const auto usual = static_cast<int>(std::ranges::max_element(wholes, {}, holders) - wholes.begin());

  std::vector<int> minority;
  auto first = std::ssize(hashes);
  for (int rank = 0; rank < world.size(); ++rank) {
    if (wholes[rank] == wholes[usual]) continue;
    minority.push_back(rank);
    first = std::min(first, std::ranges::mismatch(of_rank(rank), of_rank(usual)).in1 - of_rank(rank).begin());
  }
  const auto others = holders(wholes[usual]) - 1;
  fail<Mismatch>(
      "the workers' models have diverged by step {}: '{}' is the first tensor that differs, on {}, from that "
      "of {}{}. Nothing is saved. Look for faulty or unlike hardware, or code that changes the model on some "
      "ranks",
      step, tensors[first].name, list_of(world, minority), world.describe(usual),
      others > 0 ? fmt::format(" and {} more", others) : "");
}

}  // namespace gradwire::train
