#pragma once

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include <gradwire/data.hpp>

#include "data/clicks/line_reader.hpp"

namespace gradwire::clicks {

/// Makes all of a batch but its labels.
using Parser = std::function<Batch(std::span<const Line> lines)>;

/// The lines of `files`, one file after the other. A chunk holds them as text, and parses those that it is
/// asked for.
std::shared_ptr<const DataStream> stream_of_lines(std::vector<storage::Path> files, Parser parser);

}  // namespace gradwire::clicks
