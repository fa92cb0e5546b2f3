#include "train/storage/records.hpp"

#include <nlohmann/json.hpp>

#include <cmath>
#include <limits>

#include <gradwire/binding/bottleneck_name.hpp>

#include "base/fail.hpp"

namespace gradwire::train {
namespace {

using Json = nlohmann::ordered_json;
/// For all that is read. Keeping the order takes quadratic time, and makes copies, which recurse.
using SortedJson = nlohmann::json;

/// A metric's or a host's name need not be valid UTF-8, and is no reason to fail a run.
std::string one_line(const Json& json) { return json.dump(-1, ' ', false, Json::error_handler_t::replace); }

Json json_of(const Evaluation& means) {
  return {{"samples", means.samples}, {"loss", means.loss}, {"metrics", means.metrics}};
}

Json json_of(const WeightedSum& total) { return {{"sum", total.sum}, {"weight", total.weight}}; }

/// JSON has only null for a number that is not finite.
double number_from(const SortedJson& json) {
  return json.is_null() ? std::numeric_limits<double>::quiet_NaN() : json.get<double>();
}

WeightedSum weighted_sum_from(const SortedJson& json) {
  return {number_from(json.at("sum")), json.at("weight").get<double>()};
}

Json json_of(const StepResult& step) {
  Json row{{"step", step.step},
           {"samples", step.samples},
           {"loss", step.loss},
           {"metrics", step.metrics},
           {"lr", step.lr}};
  if (step.gradient_norm) row["gradient_norm"] = *step.gradient_norm;
  if (step.skipped) row["skipped"] = true;
  return row;
}

std::int64_t count_from(const SortedJson& json, const char* key) {
  constexpr std::uint64_t limit = std::uint64_t{1} << 62U;
  const SortedJson& count = json.at(key);
  if (!count.is_number_unsigned() || count.get<std::uint64_t>() > limit) fail("'{}' is not a count", key);
  return count.get<std::int64_t>();
}

/// Printing and comparing recurse. The parser's own callback would take quadratic time on a list of objects.
void require_shallow(const SortedJson& value, int depth = 0) {
  constexpr int max_depth = 64;
  if (depth > max_depth) fail("config is nested more than {} deep", max_depth);
  if (!value.is_structured()) return;
  for (const SortedJson& member : value) require_shallow(member, depth + 1);
}

SortedJson parse_config(const std::string& config) {
  try {
    SortedJson json = SortedJson::parse(config);
    require_shallow(json);
    if (!json.is_object()) fail("config must be a JSON object, and its type is {}", json.type_name());
    return json;
  } catch (const Json::exception& error) {
    fail("config is not JSON: {}", error.what());
  }
}

}  // namespace

std::string step_row(const StepResult& step) { return one_line(json_of(step)) + '\n'; }

std::string epoch_row(std::int64_t step, const EpochResult& epoch) {
  Json row{{"step", step}, {"epoch", epoch.epoch}, {"train", json_of(epoch.train)}};
  if (epoch.test) row["test"] = json_of(*epoch.test);
  return one_line(row) + '\n';
}

std::string test_row(std::int64_t step, const Evaluation& test) {
  return one_line({{"step", step}, {"test", json_of(test)}}) + '\n';
}

std::string usage_rows(std::int64_t step, const Usage& usage) {
  const auto rounded = [](double value) { return std::round(value * 1e4) / 1e4; };
  std::string rows;
  const auto add = [&](const Json& fields) { rows += one_line({{"step", step}, {"usage", fields}}) + '\n'; };
  for (const WorkerUsage& worker : usage.workers) {
    add({{"rank", worker.rank},
         {"host", worker.host},
         {"device", worker.device},
         {"transport", worker.transport},
         {"samples", worker.samples},
         {"seconds", rounded(worker.seconds)},
         {"data", rounded(worker.data)},
         {"compute", rounded(worker.compute)},
         {"waiting", rounded(worker.waiting)}});
  }
  add({{"bottleneck", bottleneck_name(usage.bottleneck)}, {"verdict", usage.verdict}});
  return rows;
}

std::string as_in_json(const std::string& name) { return Json::parse(one_line(name)).get<std::string>(); }

std::string to_json(const Progress& progress) {
  const Tally& tally = progress.epoch_tally;
  Json metrics = Json::object();
  for (const auto& [name, total] : tally.metrics) metrics[name] = json_of(total);
  Json fields{
      {"steps", progress.steps},
      {"epochs", progress.epochs},
      {"position", progress.position},
      {"dataset_size", progress.dataset_size},
      {"batch", progress.batch},
      {"epoch_tally", {{"samples", tally.samples}, {"loss", json_of(tally.loss)}, {"metrics", metrics}}},
  };
  if (const auto& stream = progress.stream) {
    fields["stream"] = {
        {"signature", stream->signature}, {"checksum", stream->checksum}, {"ended", stream->ended}};
  }
  if (progress.decay_end) fields["decay_end"] = *progress.decay_end;
  return one_line(fields);
}

Progress progress_from_json(const std::string& json) {
  try {
    const SortedJson fields = SortedJson::parse(json);
    const SortedJson& tally = fields.at("epoch_tally");
    Progress progress{
        .steps = count_from(fields, "steps"),
        .epochs = count_from(fields, "epochs"),
        .position = count_from(fields, "position"),
        .dataset_size = count_from(fields, "dataset_size"),
        .batch = count_from(fields, "batch"),
        .epoch_tally = {.samples = count_from(tally, "samples"), .loss = weighted_sum_from(tally.at("loss"))},
    };
    for (const auto& metric : tally.at("metrics").items()) {
      progress.epoch_tally.metrics[metric.key()] = weighted_sum_from(metric.value());
    }
    if (const auto stream = fields.find("stream"); stream != fields.end()) {
      if (!stream->at("checksum").is_number_unsigned()) fail("'checksum' is not a count");
      progress.stream = {stream->at("signature").get<std::string>(),
                         stream->at("checksum").get<std::uint64_t>(), stream->at("ended").get<bool>()};
    }
    if (fields.contains("decay_end")) progress.decay_end = count_from(fields, "decay_end");
    if (progress.position > progress.dataset_size) fail("'position' lies beyond 'dataset_size'");
    return progress;
  } catch (const Json::exception& error) {
    fail("{}", error.what());
  }
}

std::string to_json(const StepResult& step) {
  Json fields = json_of(step);
  fields["stop_requested"] = step.stop_requested;
  return one_line(fields);
}

StepResult step_from_json(const std::string& json) {
  const SortedJson fields = SortedJson::parse(json);
  StepResult step{.step = fields.at("step"),
                  .samples = fields.at("samples"),
                  .loss = number_from(fields.at("loss")),
                  .lr = fields.at("lr"),
                  .skipped = fields.contains("skipped"),
                  .stop_requested = fields.at("stop_requested")};
  for (const auto& metric : fields.at("metrics").items())
    step.metrics[metric.key()] = number_from(metric.value());
  if (fields.contains("gradient_norm")) step.gradient_norm = number_from(fields.at("gradient_norm"));
  return step;
}

std::string to_json(const std::vector<std::string>& names) { return one_line(Json(names)); }

std::vector<std::string> names_from_json(const std::string& json) {
  try {
    return SortedJson::parse(json).get<std::vector<std::string>>();
  } catch (const Json::exception& error) {
    fail("{}", error.what());
  }
}

std::string format_config(const std::string& config) { return parse_config(config).dump(2) + '\n'; }

std::optional<std::string> config_difference(const std::string& before, const std::string& now) {
  const SortedJson old_config = parse_config(before);
  const SortedJson new_config = parse_config(now);
  const SortedJson changes = SortedJson::diff(old_config, new_config);
  if (changes.empty()) return std::nullopt;
  std::string path = changes.front().at("path");
  if (path.ends_with("/-")) path.resize(path.size() - 2);  // the end of an array that has grown
  const auto show = [pointer = SortedJson::json_pointer(path)](const SortedJson& config) {
    return config.contains(pointer) ? config.at(pointer).dump() : "unset";
  };
  return fmt::format("{} was {} and is now {}", path, show(old_config), show(new_config));
}

}  // namespace gradwire::train
