#include "train/feed.hpp"

#include <algorithm>

#include "accord/texts.hpp"
#include "base/fail.hpp"

namespace gradwire::train {

std::string to_string(const Outline& outline) {
  if (outline.samples) return fmt::format("a dataset of {} samples", *outline.samples);
  return outline.signature.empty() ? "a stream" : fmt::format("a stream ({})", outline.signature);
}

Outline agree_on_outline(Communicator& world, FailureRelay& failures, std::string_view call, Source data,
                         std::int64_t batch) {
  Outline outline;
  failures.guard("the dataset", [&] {
    if (data.dataset() != nullptr) outline.samples = data.dataset()->size();
    outline.signature = data.signature();
  });
  failures.settle();
  require_agreement(world, call, {to_string(outline), fmt::format("a batch of {}", batch)});
  if (outline.samples.value_or(0) < 0) fail("{}: the dataset's size is {}", call, *outline.samples);
  if (batch < 1) fail("{}: batch is {}, and must be at least 1", call, batch);
  return outline;
}

Feed::Feed(Communicator& world, FailureRelay& failures, Names names, Source data, LoaderOptions options)
    : world_(world), failures_(failures), names_(names), batch_(options.batch), position_(options.position) {
  options.rank = world.rank();
  options.ranks = world.size();
  failures_.guard(names_.activity, [&] { loader_.emplace(data, options); });
  agree_on_next_chunk();
}

Share Feed::take() {
  Share share{.global_samples = std::min(batch_, chunk_->end - position_)};
  position_ += share.global_samples;
  failures_.guard(names_.activity, [&] { share = loader_->next_share(); });
  return share;
}

void Feed::advance() {
  if (chunk_ && position_ == chunk_->end) agree_on_next_chunk();
}

void Feed::agree_on_next_chunk() {
  failures_.guard(names_.activity, [&] { chunk_ = loader_->next_chunk(); });
  failures_.settle();
  require_agreement(
      world_, names_.call,
      {chunk_ ? fmt::format("a chunk that ends at sample {}", chunk_->end) : "no more data",
       chunk_ ? fmt::format("data with the checksum {:x} up to sample {}", chunk_->checksum, chunk_->end)
              : ""});
}

}  // namespace gradwire::train
