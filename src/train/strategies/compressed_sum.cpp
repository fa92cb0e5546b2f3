#include "train/strategies/compressed_sum.hpp"

#include <algorithm>
#include <limits>
#include <tuple>

#include "accord/failure_relay.hpp"
#include "kernels/backend.hpp"
#include "kernels/names.hpp"

namespace gradwire::train {
namespace {

using kernels::group_size;
using kernels::Index;

/// The link idles while the first piece is coded and the last is decoded, but also between any two calls.
constexpr Index piece_groups = 2048;
constexpr Index least_block_groups = 64;

constexpr Index divide_up(Index value, Index divisor) { return (value + divisor - 1) / divisor; }

}  // namespace

CompressedSum::CompressedSum(Communicator& world, const Arenas& arenas, Compression compression)
    : world_(world),
      arenas_(arenas),
      codec_(compression == Compression::int8 ? kernels::Codec::int8 : kernels::Codec::bf16),
      // Each parameter may be a bucket, whose last piece is padded.
      box_groups_(arenas.gradients().shape().elements() / group_size +
                  std::ssize(arenas.parameters()) * (world.size() - 1)),
      boxes_(
          world.allocate(2 * static_cast<std::size_t>(box_groups_) * group_bytes(codec_), arenas.device())) {
  if (codec_ == kernels::Codec::int8) residuals_.emplace(arenas);
  // The other ranks would wait for the calls that a failed delivery has not made.
  courier_ = std::make_unique<Courier>(
      arenas.device(), arenas.size(),
      [this](const Bucket& bucket, Stream stream) { or_abort(world_, [&] { deliver(bucket, stream); }); });
}

CompressedSum::~CompressedSum() {
  if (!origin_.is_this_process()) std::ignore = courier_.release();  // a forked child lacks its thread
}

void CompressedSum::begin() {
  origin_.check();
  wait();  // in case the last step threw before it could
  own_weight_ = total_weight_ = 0;
  pieces_.clear();
  decoded_ = 0;
}

void CompressedSum::send(const Bucket& bucket) {
  if (residuals_) residuals_->note_sent(bucket);
  courier_->post(bucket);
}

void CompressedSum::deliver(const Bucket& bucket, Stream stream) {
  stream_ = stream;
  if (residuals_ && total_weight_ == 0) learn_total_weight();
  const std::size_t first = pieces_.size();
  cut(bucket);
  for (std::size_t index = first; index < pieces_.size(); ++index) send_blocks(pieces_[index]);
  for (std::size_t index = first; index < pieces_.size(); ++index) {
    send_sum(pieces_[index]);
    while (decoded_ <= index && pieces_[decoded_].call.done()) decode(pieces_[decoded_++]);
  }
  while (bucket.last && decoded_ < pieces_.size()) decode(pieces_[decoded_++]);
}

/// Residuals are parts of a mean gradient, and the arena holds a weighted sum.
void CompressedSum::learn_total_weight() {
  double sum = own_weight_;
  world_.allreduce(std::span{&sum, 1});
  // So that its inverse is finite too. A step without weight changes nothing anyway.
  total_weight_ =
      std::clamp<double>(sum, std::numeric_limits<float>::min(), std::numeric_limits<float>::max());
}

void CompressedSum::cut(const Bucket& bucket) {
  const Index ranks = world_.size();
  const Extent extent = arenas_.padded(bucket.extent);
  Span rest{static_cast<Index>(extent.offset) / group_size, static_cast<Index>(extent.count) / group_size};
  while (rest.count > 0) {
    const Index pieces = divide_up(rest.count, std::max(piece_groups, least_block_groups * ranks));
    const Index block = divide_up(rest.count, pieces * ranks);
    const Index count = std::min(block * ranks, rest.count);
    const Index place = pieces_.empty() ? 0 : pieces_.back().place + pieces_.back().block * ranks;
    pieces_.push_back({.groups = {rest.first, count}, .place = place, .block = block});
    rest = {rest.first + count, rest.count - count};
  }
}

void CompressedSum::send_blocks(Piece& piece) {
  const int rank = world_.rank();
  encode(piece, {0, rank});
  encode(piece, {rank + 1, world_.size() - rank - 1});
  piece.call = world_.alltoall_async(ConstBuffer(blocks_at(outbox(piece.place), piece)),
                                     blocks_at(inbox(piece.place), piece), stream_);
}

void CompressedSum::send_sum(Piece& piece) {
  piece.call.wait();
  encode(
      piece, {world_.rank(), 1},
      {.first = inbox(piece.place), .count = world_.size(), .stride = piece.block, .skipped = world_.rank()});
  piece.call = world_.allgather_async(blocks_at(outbox(piece.place), piece), stream_);
}

void CompressedSum::decode(Piece& piece) {
  piece.call.wait();
  launch(kernels::Decode{codec_, piece.groups.count, outbox(piece.place),
                         arenas_.gradients().data() + piece.groups.first * group_size});
}

void CompressedSum::encode(const Piece& piece, Span blocks, const kernels::Encode::Addends& addends) {
  const Index first = blocks.first * piece.block;
  const Index groups = std::min(blocks.count * piece.block, piece.groups.count - first);
  if (groups <= 0) return;
  const Index offset = (piece.groups.first + first) * group_size;
  launch(kernels::Encode{codec_, groups, arenas_.gradients().data() + offset,
                         residuals_ ? residuals_->at(offset, total_weight_) : kernels::Encode::Residual{},
                         addends, outbox(piece.place + first)});
}

/// One thread keeps up with a slow link, and the others are backward's.
void CompressedSum::launch(const kernels::Kernel& kernel) const {
  const TraceSpan span(Track::compression, kernels::name_of(kernel));
  kernels::backend_for(arenas_.device()).launch(kernel, {.threads = 1, .stream = stream_});
}

std::byte* CompressedSum::outbox(Index place) const {
  return static_cast<std::byte*>(boxes_.buffer<std::uint8_t>().data) +
         static_cast<std::size_t>(place) * group_bytes(codec_);
}

Buffer CompressedSum::blocks_at(std::byte* first, const Piece& piece) const {
  return {first, static_cast<std::size_t>(piece.block * world_.size()) * group_bytes(codec_), DType::uint8,
          arenas_.device()};
}

}  // namespace gradwire::train
