#pragma once

// The JSON lines of `gradwire predict`, each with its line end. Bytes that are not UTF-8 become U+FFFD.

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "cli/predict_inputs.hpp"

namespace gradwire::cli {

/// The likeliest classes, and of equal ones the first. Without `labels`, a class is named by its index.
/// Throws if a logit is not finite.
std::string prediction_line(const Input& input, std::span<const float> logits, std::int64_t top_k,
                            std::span<const std::string> labels);

std::string error_line(const Input& input, const std::string& error);

/// Whether a text starts with one of those lines, which may be cut short.
bool starts_like_a_line(std::string_view text);

}  // namespace gradwire::cli
