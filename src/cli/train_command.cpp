#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <iterator>
#include <limits>
#include <memory>
#include <string>
#include <vector>

#include <gradwire/models.hpp>

#include "base/fail.hpp"
#include "cli/command.hpp"
#include "cli/compress_flag.hpp"
#include "cli/train_job.hpp"

namespace gradwire::cli {
namespace {

CLI::Validator one_of(const std::vector<std::string>& names) {
  const auto check = [names](const std::string& value) -> std::string {
    if (std::ranges::count(names, value) > 0) return {};
    return fmt::format("'{}' is not available; this gradwire has: {}", value, fmt::join(names, ", "));
  };
  return {check, fmt::format("{{{}}}", fmt::join(names, "|"))};
}

/// CLI11's own conversion would take 010 for 8, and wrap a negative or oversized value around.
template <class Number>
CLI::Validator at_least(Number least) {
  const auto check = [least](std::string& text) -> std::string {
    Number value{};
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
    const bool in_range = value >= least && value <= std::numeric_limits<Number>::max();
    if (error != std::errc{} || end != text.data() + text.size() || !in_range) {
      return fmt::format("'{}' is not a {}number of at least {}", text, std::integral<Number> ? "whole " : "",
                         least);
    }
    text = fmt::to_string(value);
    return {};
  };
  return {check, ""};
}

const CLI::Validator& path() {
  static const CLI::Validator check{
      [](const std::string& text) { return text.empty() ? "the path is empty" : ""; }, ""};
  return check;
}

constexpr const char* click_group = "For lr and dlrm";

void add_file_flags(CLI::App& parser, TrainArguments& to) {
  std::vector<std::string> models = model_names();
  std::ranges::copy(click_model_names(), std::back_inserter(models));
  parser.add_option("--model", to.model, "A built-in model")->required()->check(one_of(models));
  parser
      .add_option("--data", to.data,
                  "A folder of IDX or .npy files; for lr and dlrm, a libsvm or tab-separated file, or a "
                  "folder of such")
      ->required()
      ->type_name("PATH")
      ->check(path());
  parser.add_option("--out", to.out, "The folder for weights, metrics and the checkpoint")
      ->required()
      ->type_name("DIR")
      ->check(path());
  parser.add_flag("--resume", to.resume, "Go on from the checkpoint in --out, if there is one");
  parser.add_option("--checkpoint-every", to.checkpoint_every, "Save at this interval, besides every epoch")
      ->type_name("STEPS")
      ->transform(at_least<std::int64_t>(0));
}

void add_step_flags(CLI::App& parser, TrainArguments& to) {
  CLI::Option* epochs = parser.add_option("--epochs", to.epochs, "Passes over the training set")
                            ->capture_default_str()
                            ->transform(at_least<std::int64_t>(1));
  parser.add_option("--steps", to.steps, "End at this step instead")
      ->transform(at_least<std::int64_t>(0))
      ->excludes(epochs);
  parser.add_option("--batch", to.batch, "Samples in a step, over all workers [128; lr, dlrm: 256]")
      ->transform(at_least<std::int64_t>(1));
  parser.add_option("--micro-batch", to.micro_batch, "The most samples that a worker runs at once")
      ->transform(at_least<std::int64_t>(0));
  parser.add_option("--seed", to.seed, "Decides the first weights and the order of the data")
      ->capture_default_str()
      ->transform(at_least<std::uint64_t>(0));
  parser
      .add_option("--freeze", to.freeze, "Do not train the parameters that match, such as '0.*'; repeatable")
      ->type_name("GLOB");
}

void add_optimizer_flags(CLI::App& parser, TrainArguments& to) {
  parser
      .add_option("--optimizer", to.optimizer,
                  "The update rule [adamw]. The last three are for lr and dlrm [adagrad for the table, adam "
                  "for the rest]")
      ->check(one_of({"adamw", "sgd", "adam", "adagrad", "ftrl"}));
  parser.add_option("--lr", to.lr, "The peak learning rate [mlp, cnn: 0.005 for adamw, 0.05 for sgd]")
      ->transform(at_least(0.0));
  parser.add_option("--momentum", to.momentum, "For sgd [0.9; lr, dlrm: 0]")->transform(at_least(0.0));
  parser.add_option("--weight-decay", to.weight_decay, "For adamw [0.05; lr, dlrm: 0.01] and sgd [0]")
      ->transform(at_least(0.0));
  parser
      .add_option("--warmup", to.warmup,
                  "Steps in which the rate rises to its peak [mlp, cnn: 30% of all if cosine; else 0]")
      ->type_name("STEPS")
      ->transform(at_least<std::int64_t>(0));
  parser.add_option("--schedule", to.schedule, "The rate after the warm-up [cosine; lr, dlrm: constant]")
      ->check(one_of({"cosine", "constant"}));
  parser.add_option("--clip", to.clip, "Scale a longer gradient down to this norm")
      ->type_name("NORM")
      ->transform(at_least(0.0));
}

void add_machine_flags(CLI::App& parser, TrainArguments& to) {
  parser.add_option("--threads", to.threads, "For each worker [the host's cores, shared fairly]")
      ->transform(at_least(0));
  parser.add_option("--device", to.device, "Where to compute: auto, cpu, cuda or cuda:N")
      ->capture_default_str();
  parser.add_flag_callback(
      "--tf32", [&to] { to.tf32 = true; }, "Let a GPU's products and convolutions use TF32");
  // Every value that these accept means the same.
  parser.add_option("--precision", "The type of the arithmetic")
      ->type_name("TEXT")
      ->default_str("fp32")
      ->check(one_of({"fp32"}));
  add_compress_flag(parser, to.compression);
}

void add_server_flags(CLI::App& parser, TrainArguments& to) {
  parser
      .add_option("--strategy", to.strategy,
                  "Who updates the dense weights [ps if the job has servers and no --compress]")
      ->check(one_of({"allreduce", "ps"}));
  CLI::Option* staleness =
      parser.add_option("--staleness", to.staleness, "How far a worker may run ahead of the slowest [0]")
          ->type_name("STEPS")
          ->transform(at_least<std::int64_t>(0));
  parser
      .add_flag_callback(
          "--async", [&to] { to.staleness = unbounded_staleness; }, "Let workers run ahead without limit")
      ->excludes(staleness);
  parser.add_option("--replicas", to.replicas, "Copies of each shard; with 2, the job outlives a server [1]")
      ->transform(at_least(1));
}

void add_click_flags(CLI::App& parser, TrainArguments::Clicks& to) {
  parser.add_option("--test", to.test, "A file or folder to evaluate on [test* in the folder of --data]")
      ->type_name("PATH")
      ->check(path());
  parser
      .add_option("--numeric-columns", to.numeric_columns,
                  "Of a tab-separated file, after the label [13 of 39]")
      ->transform(at_least<std::int64_t>(0));
  parser.add_option("--table-optimizer", to.table_optimizer, "The table's rule, if not that of --optimizer")
      ->check(one_of({"sgd", "adagrad", "adam", "ftrl"}));
  parser.add_option("--table-lr", to.table_lr, "The table's rate, if not that of --lr")
      ->transform(at_least(0.0));
  parser.add_option("--l1", to.l1, "For ftrl: makes weak weights zero [0]")->transform(at_least(0.0));
  parser.add_option("--l2", to.l2, "For ftrl: shrinks all weights [0]")->transform(at_least(0.0));
  parser.add_option("--width", to.width, "Floats in a row of dlrm's table [16]")
      ->transform(at_least<std::int64_t>(1));
  parser.add_option("--admit-at", to.admit_at, "A key gets a row once it has been in this many steps")
      ->capture_default_str()
      ->transform(at_least<std::int64_t>(1));
  parser.add_option("--max-age", to.max_age, "Forget a key that has been absent for longer [never]")
      ->type_name("STEPS")
      ->transform(at_least<std::int64_t>(0));
  parser
      .add_option("--max-shard-bytes", to.max_shard_bytes,
                  "The most that one shard of the table may take [what is free]")
      ->transform(CLI::AsSizeValue(/*kb_is_1000=*/false).description(""))
      ->check(CLI::Range(std::uint64_t{0}, std::uint64_t{1} << 60U).description(""))  // a negative one wraps
      ->type_name("BYTES[K|M|G]");
}

/// Refuses the flags that would have no effect.
TaskLoader plan(const CLI::App& parser, const TrainArguments& arguments) {
  if (arguments.momentum && arguments.optimizer != "sgd") fail("--momentum applies to --optimizer sgd alone");
  if (arguments.staleness && arguments.strategy == "allreduce")
    fail("--staleness and --async apply to --strategy ps alone");
  if (arguments.compression != Compression::none && (arguments.staleness || arguments.strategy == "ps"))
    fail("--compress applies to --strategy allreduce alone");
  if (std::ranges::count(click_model_names(), arguments.model) > 0) return plan_click_model(arguments);
  for (const CLI::Option* flag : parser.get_options()) {
    if (flag->get_group() == click_group && flag->count() > 0)
      fail("{} applies to lr and dlrm alone", flag->get_name());
  }
  return plan_classifier(arguments);
}

}  // namespace

Command add_train_command(CLI::App& app) {
  auto arguments = std::make_shared<TrainArguments>();
  CLI::App* parser = app.add_subcommand("train", "Train a built-in model, alone or as one process of a job");
  // As in most programs, a flag that is given again overrides itself.
  parser->option_defaults()->take_last();
  add_file_flags(*parser, *arguments);
  add_step_flags(*parser, *arguments);
  add_optimizer_flags(*parser, *arguments);
  add_machine_flags(*parser, *arguments);
  add_server_flags(*parser, *arguments);
  parser->option_defaults()->group(click_group);
  add_click_flags(*parser, arguments->clicks);
  parser->get_option("--freeze")->take_all();
  parser->footer(
      "On two workers: gradwire run -n 2 -- gradwire train --model cnn --data DATA --out run\n"
      "With servers:   gradwire run -n 2 --servers 2 -- gradwire train --model dlrm --data LOG --out run");
  return {parser, [parser, arguments] { return run_training(*arguments, plan(*parser, *arguments)); }};
}

}  // namespace gradwire::cli
