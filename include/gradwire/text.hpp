#pragma once

// Text and tokens for a language model. docs/text.md has the formats, the layouts and the limits.

#include <cstdint>
#include <filesystem>

#include <gradwire/data.hpp>
#include <gradwire/export.hpp>
#include <gradwire/splits.hpp>

namespace gradwire {

/// How `open_text` cuts and checks the tokens.
struct TextOptions {
  /// Tokens in a sample.
  std::int64_t length = 128;
  /// Every token must be below this. Zero leaves it to the data.
  std::int64_t vocabulary = 0;
  /// A fraction is the end of the text, and shares no token with the training set. Its seed is not used.
  Validation validation;
};

/// Opens a file, or the files in a folder as one text: .npy files as arrays of integer tokens, .bin files as
/// little-endian uint16 tokens, and others as bytes. They are checked now, and stay on disk. Throws IoError.
///
/// Samples are consecutive windows. Batches have "x" and "y", int64 [samples, length], where "y" is one token
/// further on. `classes` is the vocabulary: the given one, or 256 for bytes, or one more than the largest
/// token.
GRADWIRE_API DataSplits open_text(const std::filesystem::path& path, const TextOptions& options = {});

}  // namespace gradwire
