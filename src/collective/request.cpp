#include "collective/request.hpp"

#include <algorithm>
#include <cstdint>
#include <functional>
#include <numeric>
#include <tuple>

#include "base/fail.hpp"
#include "base/random.hpp"

namespace gradwire {
namespace {

std::span<std::byte> bytes_of(const ConstBuffer& buffer, const Signature& call) {
  const std::size_t element = size_of(buffer.dtype);
  std::ptrdiff_t bytes = 0;
  if (__builtin_mul_overflow(buffer.count, element, &bytes))
    fail("{}: {} elements do not fit in memory", call.name(), buffer.count);
  if (buffer.data == nullptr && buffer.count > 0)
    fail("{}: the buffer of {} elements is null", call.name(), buffer.count);
  if ((reinterpret_cast<std::uintptr_t>(buffer.data) & (element - 1)) != 0)
    fail("{}: the buffer is not aligned for {}", call.name(), to_string(buffer.dtype));
  return {static_cast<std::byte*>(const_cast<void*>(buffer.data)), static_cast<std::size_t>(bytes)};
}

template <class Whole>
CallBuffer in_blocks(const Blocks<Whole>& blocks, std::size_t ranks, const Signature& call) {
  const std::span<std::byte> bytes = bytes_of(blocks, call);
  if (blocks.counts.empty()) {
    if (blocks.count % ranks != 0)
      fail("{}: {} elements do not divide among {} ranks", call.name(), blocks.count, ranks);
    return {bytes};
  }
  if (blocks.counts.size() != ranks)
    fail("{}: there are {} counts for {} ranks", call.name(), blocks.counts.size(), ranks);
  std::size_t total = 0;
  for (const std::size_t count : blocks.counts) {
    if (__builtin_add_overflow(total, count, &total))
      fail("{}: a count of {} does not fit in memory", call.name(), count);
  }
  if (total != blocks.count)
    fail("{}: the counts add up to {}, but the buffer has {} elements", call.name(), total, blocks.count);
  return {bytes, blocks.counts};
}

std::span<std::byte> block_of(const CallBuffer& operand, std::size_t rank, std::size_t ranks, DType dtype) {
  const auto& [bytes, counts, allocation] = operand;
  if (counts.empty()) return bytes.subspan(rank * (bytes.size() / ranks), bytes.size() / ranks);
  const std::size_t before = std::reduce(counts.begin(), counts.begin() + static_cast<std::ptrdiff_t>(rank));
  return bytes.subspan(before * size_of(dtype), counts[rank] * size_of(dtype));
}

// Counts that are all alike are the same call as none.
void note_common_cut(Call& call) {
  std::span<const std::size_t>& counts = call.values.counts;
  if (std::ranges::adjacent_find(counts, std::not_equal_to{}) == counts.end()) counts = {};
  if (counts.empty()) return;
  const std::uint64_t hash = std::accumulate(counts.begin(), counts.end(), std::uint64_t{0}, random_word);
  call.signature.cut = std::max(static_cast<std::uint32_t>(hash), Signature::pairwise + 1);
}

bool overlap(std::span<std::byte> one, std::span<std::byte> other) {
  return !one.empty() && !other.empty() && std::less{}(one.data(), other.data() + other.size()) &&
         std::less{}(other.data(), one.data() + one.size());
}

// For a rank that has both buffers. `from` and `to` are the block that it passes to itself.
void check_pair(const Request& request, const Call& call, std::span<std::byte> from,
                std::span<std::byte> to) {
  const auto& [input, output] = std::tie(request.input, request.values);
  if (input.dtype != output.dtype || input.device != output.device) {
    fail("{}: the input is {} on {}, but the output is {} on {}", call.signature.name(),
         to_string(input.dtype), to_string(input.device), to_string(output.dtype), to_string(output.device));
  }
  if (from.size() != to.size()) {
    fail("{}: this rank passes {} elements to itself, but has room for {}", call.signature.name(),
         from.size() / size_of(input.dtype), to.size() / size_of(input.dtype));
  }
  const bool is_in_place = request.collective != Collective::alltoall && from.data() == to.data();
  if (!is_in_place && overlap(call.input.bytes, call.values.bytes))
    fail("{}: the input and the output overlap", call.signature.name());
}

void translate_pair(const Request& request, std::size_t rank, std::size_t ranks, Call& call) {
  Signature& signature = call.signature;
  const bool input_is_part = request.collective == Collective::gather;
  const bool output_is_part = request.collective == Collective::scatter;
  if (input_is_part || output_is_part || !request.input.counts.empty() || !request.values.counts.empty()) {
    signature.cut = Signature::pairwise;
    signature.count = 0;
  }
  if (input_is_part) call.input.bytes = bytes_of(request.input, signature);
  if (output_is_part) call.values.bytes = bytes_of(request.values, signature);
  if (request.collective != Collective::alltoall && rank != signature.root) return;
  if (!input_is_part) call.input = in_blocks(request.input, ranks, signature);
  if (!output_is_part) call.values = in_blocks(request.values, ranks, signature);
  check_pair(request, call,
             input_is_part ? call.input.bytes : block_of(call.input, rank, ranks, request.input.dtype),
             output_is_part ? call.values.bytes : block_of(call.values, rank, ranks, request.values.dtype));
}

}  // namespace

void translate(const Request& request, int rank, int size, Call& call) {
  const ConstBuffer lead = request.lead();
  Signature& signature = call.signature;
  if (request.root < 0 || request.root >= size)
    fail("{}: the root is {}, but the ranks are 0 to {}", signature.name(), request.root, size - 1);
  if (request.op > ReduceOp::average)
    fail("{}: {} is not a ReduceOp", signature.name(), static_cast<int>(request.op));
  signature.count = lead.count;
  signature.root = static_cast<std::uint16_t>(request.root);
  signature.dtype = lead.dtype;
  signature.op = request.op;
  signature.memory = lead.device.kind;

  const auto ranks = static_cast<std::size_t>(size);
  switch (request.collective) {
    case Collective::reduce_scatter:
    case Collective::allgather:
      call.values = in_blocks(request.values, ranks, signature);
      return note_common_cut(call);
    case Collective::gather:
    case Collective::scatter:
    case Collective::alltoall:
      return translate_pair(request, static_cast<std::size_t>(rank), ranks, call);
    default:
      call.values.bytes = bytes_of(lead, signature);
  }
}

}  // namespace gradwire
