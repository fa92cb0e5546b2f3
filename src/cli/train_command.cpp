#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <limits>
#include <memory>
#include <string>
#include <vector>

#include <gradwire/models.hpp>

#include "cli/command.hpp"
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

void add_file_flags(CLI::App& parser, TrainArguments& to) {
  parser.add_option("--model", to.model, "A built-in classifier")->required()->check(one_of(model_names()));
  parser.add_option("--data", to.data, "A folder of IDX or .npy files")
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
  parser.add_option("--batch", to.batch, "Samples in a step, over all workers")
      ->capture_default_str()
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
  parser.add_option("--optimizer", to.optimizer, "The update rule")
      ->capture_default_str()
      ->check(one_of({"adamw", "sgd"}));
  parser.add_option("--lr", to.lr, "The peak learning rate [adamw: 0.005, sgd: 0.05]")
      ->transform(at_least(0.0));
  parser.add_option("--momentum", to.momentum, "For sgd [0.9]")->transform(at_least(0.0));
  parser.add_option("--weight-decay", to.weight_decay, "[adamw: 0.05, sgd: 0]")->transform(at_least(0.0));
  parser
      .add_option("--warmup", to.warmup,
                  "Steps in which the rate rises to its peak [cosine: 30% of all, constant: 0]")
      ->type_name("STEPS")
      ->transform(at_least<std::int64_t>(0));
  parser.add_option("--schedule", to.schedule, "The rate after the warm-up")
      ->capture_default_str()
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
  parser.add_option("--strategy", "How gradients are combined")
      ->type_name("TEXT")
      ->default_str("allreduce")
      ->check(one_of({"allreduce"}));
}

}  // namespace

Command add_train_command(CLI::App& app) {
  auto arguments = std::make_shared<TrainArguments>();
  CLI::App* parser = app.add_subcommand("train", "Train a built-in model, alone or as one worker of a job");
  // As in most programs, a flag that is given again overrides itself.
  parser->option_defaults()->take_last();
  add_file_flags(*parser, *arguments);
  add_step_flags(*parser, *arguments);
  add_optimizer_flags(*parser, *arguments);
  add_machine_flags(*parser, *arguments);
  parser->get_option("--freeze")->take_all();
  parser->footer("On two workers: gradwire run -n 2 -- gradwire train --model cnn --data DATA --out run");
  return {parser, [arguments] { return run_training(*arguments); }};
}

}  // namespace gradwire::cli
