#pragma once

// Collectives over lists of strings, for what is rare enough not to need speed: names, settings and errors.

#include <string>
#include <string_view>
#include <vector>

#include <gradwire/communicator.hpp>

namespace gradwire {

using Texts = std::vector<std::string>;

/// The root's list.
Texts broadcast_texts(Communicator& world, const Texts& texts, int root = 0);

/// Every rank's list, by rank.
std::vector<Texts> gather_texts(Communicator& world, const Texts& texts);

/// What one rank had to say.
struct Statement {
  /// Negative if no rank said anything.
  int rank = -1;
  std::string text;
};

/// The lowest rank whose text is not empty, and that text.
Statement first_statement(Communicator& world, const std::string& text);

/// Phrases that read well after "rank 2 has", such as "seed 7".
using Facts = Texts;

/// Throws the same Mismatch on all ranks, naming the first fact in which one of them differs from rank 0.
void require_agreement(Communicator& world, std::string_view call, const Facts& facts);

}  // namespace gradwire
