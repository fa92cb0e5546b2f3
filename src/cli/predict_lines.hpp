#pragma once

// The JSON lines of `gradwire predict`, each with its line end. Bytes that are not UTF-8 become U+FFFD.

#include <cstdint>
#include <span>
#include <string>

#include "cli/predict_inputs.hpp"

namespace gradwire::cli {

/// The likeliest classes, and of equal ones the first. Without `labels`, a class is named by its index.
/// Throws if a logit is not finite.
std::string prediction_line(const Input& input, std::span<const float> logits, std::int64_t top_k,
                            std::span<const std::string> labels);

std::string error_line(const Input& input, const std::string& error);

/// Whether a line can hold it unchanged.
bool is_utf8(const std::string& text);

}  // namespace gradwire::cli
