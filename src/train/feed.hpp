#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include <gradwire/communicator.hpp>

#include "accord/failure_relay.hpp"
#include "data/loader.hpp"

namespace gradwire::train {

/// What is known of some data before it is read. The same on every rank.
struct Outline {
  /// Unset for a stream.
  std::optional<std::int64_t> samples;
  std::string signature;

  bool operator==(const Outline&) const = default;
};

/// "a dataset of 7 samples", or a stream and its signature.
std::string to_string(const Outline& outline);

/// Throws on all ranks unless they agree on the outline, and on the batch that the data will be read in.
Outline agree_on_outline(Communicator& world, FailureRelay& failures, std::string_view call, Source data,
                         std::int64_t batch);

/// One pass, read by all ranks in step. They agree on each chunk before they take from it, so all of them
/// know where the pass ends, even one whose data has failed it. All ranks make the same calls.
class Feed {
 public:
  /// Literals for messages, such as "fit" and "the dataset".
  struct Names {
    std::string_view call;
    std::string_view activity;
  };

  /// Fills in the options' rank and ranks, and agrees on the first chunk that reaches their position.
  Feed(Communicator& world, FailureRelay& failures, Names names, Source data, LoaderOptions options);

  /// Nothing at the end of the pass.
  [[nodiscard]] const std::optional<ChunkMark>& chunk() const { return chunk_; }

  /// This rank's share of the chunk's next batch. It is empty if this rank holds a failure.
  Share take();

  /// Goes on to the next chunk if this one is used up. Throws on all ranks if any has failed or differs.
  void advance();

 private:
  void agree_on_next_chunk();

  Communicator& world_;
  FailureRelay& failures_;
  Names names_;
  std::int64_t batch_;
  std::int64_t position_;
  std::optional<Loader> loader_;
  std::optional<ChunkMark> chunk_;
};

}  // namespace gradwire::train
