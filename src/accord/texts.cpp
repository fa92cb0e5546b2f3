#include "accord/texts.hpp"

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <span>
#include <string_view>

#include "base/fail.hpp"

namespace gradwire {
namespace {

/// Each text follows its length and a colon, so that it may hold any byte.
std::string pack(const Texts& texts) {
  std::string packed;
  for (const std::string& text : texts) packed += fmt::format("{}:{}", text.size(), text);
  return packed;
}

/// Ends at the first byte that starts no length, such as padding.
Texts unpack(std::string_view packed) {
  Texts texts;
  std::size_t length = 0;
  while (std::from_chars(packed.data(), packed.data() + packed.size(), length).ec == std::errc{}) {
    packed.remove_prefix(packed.find(':') + 1);
    packed.remove_prefix(texts.emplace_back(packed.substr(0, length)).size());
  }
  return texts;
}

}  // namespace

Texts broadcast_texts(Communicator& world, const Texts& texts, int root) {
  std::string packed = pack(texts);
  std::uint64_t length = packed.size();
  world.broadcast(std::span{&length, 1}, root);
  packed.resize(length);
  world.broadcast(std::span{packed}, root);
  return unpack(packed);
}

std::vector<Texts> gather_texts(Communicator& world, const Texts& texts) {
  const std::string own = pack(texts);
  std::uint64_t longest = own.size();
  world.allreduce(std::span{&longest, 1}, ReduceOp::max);

  std::string blocks(longest * world.size(), '\0');
  blocks.replace(longest * world.rank(), own.size(), own);
  world.allgather(std::span{blocks});

  std::vector<Texts> all(world.size());
  for (std::size_t rank = 0; rank < all.size(); ++rank) {
    all[rank] = unpack(std::string_view{blocks}.substr(longest * rank, longest));
  }
  return all;
}

Statement first_statement(Communicator& world, const std::string& text) {
  int speaker = text.empty() ? world.size() : world.rank();
  world.allreduce(std::span{&speaker, 1}, ReduceOp::min);
  if (speaker == world.size()) return {};
  return {speaker, broadcast_texts(world, {text}, speaker).at(0)};
}

void require_agreement(Communicator& world, std::string_view call, const Facts& facts) {
  const Facts reference = broadcast_texts(world, facts);
  std::string difference;
  if (facts != reference) {
    const auto [own, other] = std::ranges::mismatch(facts, reference);
    difference = fmt::format("{} has {} where {} has {}", world.describe(world.rank()),
                             own == facts.end() ? "nothing" : *own, world.describe(0),
                             other == reference.end() ? "nothing" : *other);
  }
  const Statement first = first_statement(world, difference);
  if (first.rank >= 0) fail<Mismatch>("{}: {}", call, first.text);
}

}  // namespace gradwire
