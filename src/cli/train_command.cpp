#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <iterator>
#include <memory>
#include <string>
#include <vector>

#include <gradwire/models.hpp>

#include "base/fail.hpp"
#include "base/storage.hpp"
#include "cli/command.hpp"
#include "cli/flags.hpp"
#include "cli/train_flags.hpp"
#include "cli/train_job.hpp"
#include "models/folders/config.hpp"

namespace gradwire::cli {
namespace {

constexpr const char* click_group = "For lr and dlrm, and their sparse table";

/// A number is a fraction, and anything else a path.
Validation validation_of(const std::string& text) {
  double fraction = 0;
  const char* const end = text.data() + text.size();
  if (std::from_chars(text.data(), end, fraction).ptr != end) return {.path = text};
  if (!(fraction > 0 && fraction < 1)) {
    throw CLI::ValidationError("--val",
                               fmt::format("a fraction lies between 0 and 1; a path is spelt ./{}", text));
  }
  return {.fraction = fraction};
}

/// Between commas, empty ones too.
std::vector<std::string> words_of(const std::string& list) {
  std::vector<std::string> words;
  for (std::size_t begin = 0; begin <= list.size(); begin += words.back().size() + 1)
    words.push_back(list.substr(begin, list.find(',', begin) - begin));
  return words;
}

Augmentation augmentation_of(const std::string& list) {
  Augmentation chosen{.crop = false, .flip = false};
  if (list == "none") return chosen;
  for (const std::string& word : words_of(list)) {
    if (word != "crop" && word != "flip") {
      throw CLI::ValidationError(
          "--augmentation",
          fmt::format("'{}' is not available; give crop, flip, both with a comma, or none", word));
    }
    (word == "crop" ? chosen.crop : chosen.flip) = true;
  }
  return chosen;
}

std::vector<std::int64_t> widths_of(const std::string& list) {
  std::vector<std::int64_t> widths;
  if (list == "none") return widths;
  for (std::string word : words_of(list)) {
    if (const std::string why = at_least<std::int64_t>(1)(word); !why.empty())
      throw CLI::ValidationError("--hidden", why + "; give widths with commas between, or none");
    widths.push_back(std::stoll(word));
  }
  return widths;
}

void add_file_flags(CLI::App& parser, TrainArguments& to) {
  std::vector<std::string> models = model_names();
  models.insert(models.end(), {"gpt", "gpt2", folders::tabular_name});
  std::ranges::copy(click_model_names(), std::back_inserter(models));
  parser.add_option("--model", to.model, "A built-in model, with fresh weights [tabular, for CSV files]")
      ->check(one_of(models));
  parser.add_option("--init", to.init, "Fine-tune this folder's model: timm's, Transformers' or gradwire's")
      ->type_name("DIR")
      ->check(path());
  const auto store_data = [&to](const std::vector<std::string>& paths) {
    to.repeats_data = !to.data_paths.empty();
    to.data_paths = paths;
  };
  as_list(parser.add_option_function<std::vector<std::string>>(
              "--data", store_data,
              "CSV files or folders of them; a folder of pictures by class, or of IDX or .npy files; for a "
              "GPT, text or token files; for lr and dlrm, libsvm or tab-separated files"))
      ->trigger_on_parse()
      ->required()
      ->type_name("PATH...")
      ->check(path());
  parser
      .add_option_function<std::string>(
          "--val", [&to](const std::string& text) { to.validation = validation_of(text); },
          "Data to validate on, or the share of --data to hold out [the val or test set in --data]")
      ->type_name("PATH|FRACTION")
      ->check(path());
  parser.add_option("--out", to.out, "The folder for weights, metrics and the checkpoint")
      ->required()
      ->type_name("DIR")
      ->check(path());
  parser.add_flag("--resume", to.resume, "Go on from the checkpoint in --out, if there is one");
  parser.add_option("--checkpoint-every", to.checkpoint_every, "Save at this interval, besides every epoch")
      ->type_name("STEPS")
      ->transform(at_least<std::int64_t>(0));
  parser
      .add_option("--kept-checkpoints", to.kept_checkpoints,
                  "How many checkpoints to keep; older ones are removed")
      ->capture_default_str()
      ->transform(at_least(1));
}

void add_step_flags(CLI::App& parser, TrainArguments& to) {
  CLI::Option* epochs =
      parser.add_option("--epochs", to.epochs, "Passes over the training set [1; tabular: by its rows]")
          ->transform(at_least<std::int64_t>(1));
  parser.add_option("--steps", to.steps, "End at this step, in place of --epochs")
      ->transform(at_least<std::int64_t>(0))
      ->excludes(epochs);
  parser.add_option("--batch", to.batch, "Samples in a step, over all workers [8 to 1024, by model]")
      ->transform(at_least<std::int64_t>(1));
  parser
      .add_option(
          "--micro-batch", to.micro_batch,
          "The most samples that a worker runs at once; 0 for all, or with --reproducible for 32 [by model]")
      ->transform(at_least<std::int64_t>(0));
  parser.add_option("--seed", to.seed, "Decides the first weights and the order of the data")
      ->capture_default_str()
      ->transform(at_least<std::uint64_t>(0));
  parser
      .add_option("--freeze", to.freeze, "Do not train the parameters that match, such as '0.*'; repeatable")
      ->type_name("GLOB...");
}

void add_model_flags(CLI::App& parser, TrainArguments& to) {
  parser
      .add_option("--width", to.width,
                  "The width of a GPT [gpt: 256; gpt2: 768], or of a row of dlrm's table [16]")
      ->transform(at_least<std::int64_t>(1));
  parser
      .add_option("--dropout", to.dropout,
                  "A probability, for gpt, gpt2 and tabular [that of --init, else 0]")
      ->transform(between(0.0, 1.0));
  parser.add_flag("--recompute", to.recompute,
                  "Save memory by computing each block of a ResNet or GPT twice");
  parser.add_flag("--sync-batch-norm", to.sync_batch_norm, "Take a ResNet's statistics over all workers");
}

void add_optimizer_flags(CLI::App& parser, TrainArguments& to) {
  parser
      .add_option("--optimizer", to.optimizer,
                  "The update rule [adamw]. The last three are for lr and dlrm [adagrad for the table, adam "
                  "for the rest]")
      ->check(one_of({"adamw", "sgd", "adam", "adagrad", "ftrl"}));
  parser.add_option("--lr", to.lr, "The peak learning rate [by model, and lower with --init]")
      ->transform(at_least(0.0));
  parser.add_option("--momentum", to.momentum, "The momentum of sgd [0.9; lr, dlrm: 0]")
      ->transform(at_least(0.0));
  parser.add_option("--weight-decay", to.weight_decay, "The weight decay of adamw [by model] and of sgd [0]")
      ->transform(at_least(0.0));
  parser
      .add_option("--warmup-steps", to.warmup_steps,
                  "Steps in which the rate rises to its peak [if cosine, 10% of all; fresh mlp, cnn: 30%; "
                  "lr, dlrm: 0]")
      ->type_name("STEPS")
      ->transform(at_least<std::int64_t>(0));
  add_choice<Schedule::Decay>(parser, "--decay", to.decay,
                              "How the rate falls after the warm-up [cosine; lr, dlrm: none]");
  parser
      .add_option("--clip-norm", to.clip_norm,
                  "Scale a longer gradient down to this norm; 0 for never [GPTs, tabular: 1]")
      ->type_name("NORM")
      ->transform(at_least(0.0));
}

void add_tabular_flags(CLI::App& parser, TrainArguments::Tabular& to) {
  parser.add_option("--label", to.csv.label, "The column to predict")->type_name("COLUMN");
  as_list(parser.add_option("--text", to.csv.text, "Columns to read as categories, or a label as classes"))
      ->type_name("COLUMN...");
  as_list(parser.add_option("--numbers", to.csv.numbers, "Columns to read as quantities"))
      ->type_name("COLUMN...");
  as_list(parser.add_option("--ignored", to.csv.ignored, "Columns not to learn from"))
      ->type_name("COLUMN...");
  add_csv_format_flags(parser, to.csv.format);
  parser
      .add_option_function<std::string>(
          "--hidden", [&to](const std::string& list) { to.hidden = widths_of(list); },
          "The hidden layers' widths, or none [256,128]")
      ->type_name("LIST");
}

void add_picture_flags(CLI::App& parser, TrainArguments::Pictures& to) {
  parser.add_option("--picture-size", to.size, "Pixels a side [that of --init; ResNets: 224; mlp, cnn: 64]")
      ->transform(at_least<std::int64_t>(1));
  parser
      .add_option_function<std::string>(
          "--augmentation", [&to](const std::string& list) { to.augmentation = augmentation_of(list); },
          "What varies at random in a training picture, or none [crop,flip]")
      ->type_name("LIST");
  parser.add_flag("--skip-unreadable", to.skip_unreadable,
                  "Leave out, and name, pictures that cannot be read");
}

void add_gpt_flags(CLI::App& parser, TrainArguments::Gpt& to) {
  parser.add_option("--length", to.length, "Tokens in a sample [gpt: 128; gpt2: 1024; --init: at most 256]")
      ->transform(at_least<std::int64_t>(1));
  parser.add_option("--layers", to.layers, "Transformer blocks [gpt: 4; gpt2: 12]")->transform(at_least(1));
  parser.add_option("--heads", to.heads, "Heads of attention [gpt: 4; gpt2: 12]")->transform(at_least(1));
  parser
      .add_option("--vocabulary", to.vocabulary,
                  "Distinct tokens [text: 256; gpt: as the data needs; gpt2: 50257]")
      ->transform(at_least<std::int64_t>(1));
}

void add_exchange_flags(CLI::App& parser, TrainArguments& to) {
  add_choice<Strategy>(parser, "--strategy", to.strategy,
                       "Who updates the dense weights [ps with servers and no --compress, else allreduce]");
  add_choice<Compression>(parser, "--compress", to.compression,
                          "How gradients travel between workers, for slow links");
  CLI::Option* staleness =
      parser.add_option("--staleness", to.staleness, "How far a worker may run ahead of the slowest [0]")
          ->type_name("STEPS")
          ->transform(at_least<std::int64_t>(0));
  parser
      .add_flag_callback(
          "--async", [&to] { to.staleness = unbounded_staleness; },
          "Let workers run ahead without limit, in place of --staleness")
      ->excludes(staleness);
  parser.add_option("--replicas", to.replicas, "Servers that hold each shard: 1, or 2 to survive a loss [1]")
      ->transform(at_least(1));
}

void add_failure_flags(CLI::App& parser, TrainArguments& to) {
  CLI::Option* elastic =
      parser.add_flag("--elastic", to.elastic, "Go on when workers are lost, and take in new ones");
  parser.add_option("--min-workers", to.min_workers, "With fewer workers, save and wait for new ones")
      ->capture_default_str()
      ->transform(at_least(1))
      ->needs(elastic);
  parser.add_flag("--reproducible", to.reproducible,
                  "Write the same model file, whatever the workers, failures and resumes");
  parser.add_flag("--balance", to.balance, "Give a persistently slow worker a smaller share of the batch");
}

void add_watching_flags(CLI::App& parser, TrainArguments& to) {
  CLI::Option* trace =
      parser.add_option("--trace", to.trace, "Write a timeline of all workers, for Perfetto")
          ->type_name("FILE")
          ->check(path());
  parser.add_option("--trace-steps", to.trace_steps, "Steps in that timeline, from the first")
      ->capture_default_str()
      ->transform(at_least<std::int64_t>(1))
      ->needs(trace);
  parser.add_flag_callback(
      "--no-tensorboard", [&to] { to.tensorboard = false; }, "Write no event files for TensorBoard");
}

void add_click_flags(CLI::App& parser, TrainArguments::Clicks& to) {
  parser
      .add_option("--numeric-columns", to.numeric_columns,
                  "The numbers in a tab-separated line, after the label [13 of 39]")
      ->transform(at_least<std::int64_t>(0));
  parser.add_option("--table-optimizer", to.table_optimizer, "The table's rule, if not that of --optimizer")
      ->check(one_of({"sgd", "adagrad", "adam", "ftrl"}));
  parser.add_option("--table-lr", to.table_lr, "The table's rate, if not that of --lr")
      ->transform(at_least(0.0));
  parser.add_option("--l1", to.l1, "For ftrl: makes weak weights zero [0]")->transform(at_least(0.0));
  parser.add_option("--l2", to.l2, "For ftrl: shrinks all weights [0]")->transform(at_least(0.0));
  parser.add_option("--admit-at", to.admit_at, "A key gets a row once it has been in this many steps")
      ->capture_default_str()
      ->transform(at_least<std::int64_t>(1));
  parser.add_option("--max-age", to.max_age, "Forget a key that has been absent for longer [never]")
      ->type_name("STEPS")
      ->transform(at_least<std::int64_t>(0));
  as_bytes(parser.add_option("--max-shard-bytes", to.max_shard_bytes,
                             "The most that one shard of the table may take [what is free]"),
           std::uint64_t{1} << 60U);
}

bool names_csv_files(const TrainArguments& arguments) {
  return arguments.given.contains("--label") ||
         (storage::exists(arguments.data()) && kind_of_data(arguments.data()) == DataKind::csv);
}

/// Refuses the flags that would have no effect.
TaskLoader plan(const CLI::App& parser, TrainArguments& arguments) {
  arguments.given = given_flags(parser);
  if (arguments.model.empty() && arguments.init.empty()) {
    if (!names_csv_files(arguments)) throw CLI::RequiredError("--model or --init, or for CSV files --label,");
    arguments.model = folders::tabular_name;
  }
  if (arguments.momentum && arguments.optimizer != "sgd") fail("--momentum applies to --optimizer sgd alone");
  if (arguments.staleness && arguments.strategy.value_or(Strategy::ps) != Strategy::ps)
    fail("--staleness and --async apply to --strategy ps alone");
  if (arguments.compression != Compression::none &&
      (arguments.staleness || arguments.strategy.value_or(Strategy::allreduce) != Strategy::allreduce))
    fail("--compress applies to --strategy allreduce alone");

  const bool takes_clicks = std::ranges::count(click_model_names(), arguments.model) > 0;
  for (const std::string& flag : arguments.given) {
    if (parser.get_option(flag)->get_group() == click_group && !takes_clicks)
      fail("{} applies to lr and dlrm alone", flag);
  }
  arguments.validation.seed = arguments.seed;
  if (!arguments.model.empty()) check_flags_for(arguments.model, arguments);
  return takes_clicks ? plan_click_model(arguments) : plan_dense_model(arguments);
}

}  // namespace

Command add_train_command(CLI::App& app) {
  auto arguments = std::make_shared<TrainArguments>();
  CLI::App* parser =
      app.add_subcommand("train", "Train or fine-tune a model, alone or as one process of a job");
  // As in most programs, a flag that is given again overrides itself.
  parser->option_defaults()->take_last();
  add_file_flags(*parser, *arguments);
  add_step_flags(*parser, *arguments);
  add_model_flags(*parser, *arguments);
  add_optimizer_flags(*parser, *arguments);
  add_machine_flags(*parser, *arguments);
  add_exchange_flags(*parser, *arguments);
  add_watching_flags(*parser, *arguments);
  parser->option_defaults()->group("For failures");
  add_failure_flags(*parser, *arguments);
  parser->option_defaults()->group("For CSV files");
  add_tabular_flags(*parser, arguments->tabular);
  parser->option_defaults()->group("For pictures");
  add_picture_flags(*parser, arguments->pictures);
  parser->option_defaults()->group("For gpt and gpt2");
  add_gpt_flags(*parser, arguments->gpt);
  parser->option_defaults()->group(click_group);
  add_click_flags(*parser, arguments->clicks);
  parser->get_option("--freeze")->take_all();
  parser->footer(
      "On a CSV file:  gradwire train --data flats.csv --label price --val 0.2 --out run\n"
      "On two workers: gradwire run -n 2 -- gradwire train --model cnn --data DATA --out run\n"
      "Fine-tuning:    gradwire train --init resnet18.a1_in1k --data flowers --val 0.1 --out run\n"
      "With servers:   gradwire run -n 2 --servers 2 -- gradwire train --model dlrm --data LOG --out run");
  return {parser, [parser, arguments] { return run_training(*arguments, plan(*parser, *arguments)); }};
}

}  // namespace gradwire::cli
