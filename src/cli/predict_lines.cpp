#include "cli/predict_lines.hpp"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <numeric>
#include <vector>

#include "base/fail.hpp"

namespace gradwire::cli {
namespace {

using Json = nlohmann::json;

std::string as_json(const std::string& text) {
  return Json(text).dump(-1, ' ', false, Json::error_handler_t::replace);
}

std::string place_of(const Input& input) {
  return fmt::format(R"("input": {}{})", as_json(input.file),
                     input.row ? fmt::format(R"(, "row": {})", *input.row) : "");
}

}  // namespace

std::string prediction_line(const Input& input, std::span<const float> logits, std::int64_t top_k,
                            std::span<const std::string> labels) {
  if (!std::ranges::all_of(logits, [](float logit) { return std::isfinite(logit); }))
    fail("the model's output for {} is not finite; its weights may be damaged", input.file);
  std::vector<std::size_t> order(logits.size());
  std::iota(order.begin(), order.end(), 0);
  const auto last = order.begin() + std::min(top_k, std::ssize(order));
  std::partial_sort(order.begin(), last, order.end(), [&](std::size_t a, std::size_t b) {
    return logits[a] != logits[b] ? logits[a] > logits[b] : a < b;
  });
  const auto odds = [largest = logits[order.front()]](double logit) { return std::exp(logit - largest); };
  double total = 0;
  for (const float logit : logits) total += odds(logit);

  std::string classes;
  for (const std::size_t index : std::span{order.begin(), last}) {
    classes += fmt::format(
        R"({}{{"index": {}, "label": {}, "probability": {:.6g}}})", classes.empty() ? "" : ", ", index,
        as_json(labels.empty() ? std::to_string(index) : labels[index]), odds(logits[index]) / total);
  }
  return fmt::format("{{{}, \"top\": [{}]}}\n", place_of(input), classes);
}

std::string error_line(const Input& input, const std::string& error) {
  return fmt::format("{{{}, \"error\": {}}}\n", place_of(input), as_json(error));
}

bool starts_like_a_line(std::string_view text) {
  // Many a data set's lines start with "input" too.
  const std::string_view line = text.substr(0, text.find('\n'));
  const auto has = [&](std::string_view part) { return line.find(part) != std::string_view::npos; };
  return line.starts_with(R"({"input": ")") && (has(R"(, "top": [{"index": )") || has(R"(, "error": ")"));
}

}  // namespace gradwire::cli
