#include <cstdlib>
#include <memory>
#include <string>
#include <vector>

#include "base/algorithm.hpp"
#include "benchmarks/collective_report.hpp"
#include "benchmarks/csv.hpp"
#include "benchmarks/p2p.hpp"
#include "benchmarks/pushpull.hpp"
#include "benchmarks/train.hpp"
#include "cli/checks.hpp"

namespace gradwire::bench {
namespace {

using cli::between;
using cli::one_of;

CLI::Validator one_or_all(const auto& table) {
  std::vector<std::string> names;
  names.reserve(table.size() + 1);
  for (const auto& entry : table) names.emplace_back(entry.first);
  names.emplace_back("all");
  return one_of(names);
}

void add_size(CLI::App& parser, const std::string& names, std::size_t& bytes, const std::string& help) {
  cli::as_bytes(parser.add_option(names, bytes, help), std::uint64_t{1} << 40U);
}

void add_sweep(CLI::App& parser, SweepOptions& options) {
  constexpr int most_calls = 100'000'000;
  parser.option_defaults()->always_capture_default();
  add_size(parser, "-b,--minbytes", options.min_bytes, "The first size");
  add_size(parser, "-e,--maxbytes", options.max_bytes, "The last size");
  add_size(parser, "-i,--stepbytes", options.step_bytes, "Added from size to size");
  parser.add_option("-f,--stepfactor", options.step_factor, "Above 1, multiplies sizes instead")
      ->transform(between(1, 1 << 20));
  parser.add_option("-n,--iters", options.iterations, "Timed calls a size; 0 picks a number for each")
      ->transform(between(0, most_calls));
  parser.add_option("-w,--warmup_iters", options.warmup_iterations, "Untimed calls before those")
      ->transform(between(0, most_calls));
  parser.add_option("-c,--check", options.check, "0 leaves the results unchecked")->type_name("0|1");
  parser.add_option("--memory", options.memory, "Ordinary memory, or such as Communicator::allocate gives")
      ->check(one_of({"user", "registered"}));
  parser.add_flag("--json", options.json, "Print a JSON line for each size");
}

/// nccl-tests' flags that have one meaningful value here, or none.
void add_foreign_flags(CLI::App& parser) {
  struct Flag {
    const char* names;
    std::string only;
    std::string reason;
  };
  const std::vector<Flag> flags{
      {"-g,--ngpus", "1", "a process is one rank; start one for each GPU"},
      {"-t,--nthreads", "1", "a process is one rank; start more processes"},
      {"-m,--agg_iters", "1", "calls are not grouped"},
      {"-z,--blocking", "1", "each call is waited for and timed by itself"},
      {"-G,--cudagraph", "0", "a CUDA graph cannot capture a collective"},
      {"-J,--output_file", "", "--json prints JSON to standard output"},
  };
  for (const Flag& flag : flags) {
    const std::string refusal =
        (flag.only.empty() ? "not supported" : "only " + flag.only) + ", since " + flag.reason;
    parser.add_option(flag.names)
        ->description(refusal)
        ->type_name(flag.only.empty() ? "FILE" : "INT")
        ->check(
            [only = flag.only, refusal](const std::string& value) { return value == only ? "" : refusal; })
        ->group("Flags of nccl-tests that change nothing");
  }
}

cli::Command add_collective_command(CLI::App& app, const CollectiveKind& kind) {
  auto options = std::make_shared<CollectiveOptions>();
  const std::string name(kind.name);
  CLI::App& parser = *app.add_subcommand(name, "Time " + name + ", with nccl-tests' flags and output");
  if (!kind.alias.empty()) parser.alias(std::string(kind.alias));
  add_sweep(parser, *options);
  parser.add_option("-d,--datatype", options->dtype, "The elements' type")->check(one_or_all(dtype_names));
  parser.add_option("-o,--op", options->op, "The reduction, if there is one")->check(one_or_all(op_names));
  parser.add_option("-r,--root", options->root, "The root, if there is one: a rank, or all");
  parser
      .add_option("-a,--average", options->average,
                  "Whose time: 0 rank 0's, 1 the mean, 2 the least, 3 the greatest (default with a root)")
      ->transform(between(0, 3));
  parser.add_option("-N,--run_cycles", options->cycles, "Times through all sizes")
      ->transform(between(1, 1'000'000));
  parser
      .add_option("-T,--timeout", options->timeout_seconds,
                  "Seconds that a call may stall; 0 is the setting's")
      ->transform(between(0, 1'000'000));
  parser.add_option("--device", options->device, "Where the buffers lie: auto, cpu, cuda or cuda:N");
  parser.add_option("--algorithm", options->algorithm, "As GRADWIRE_ALGORITHM, which it overrides")
      ->check(one_of({algorithm_names.begin(), algorithm_names.end()}));
  add_foreign_flags(parser);
  return {&parser, [options, &kind] {
            report_collective(kind, *options);
            return EXIT_SUCCESS;
          }};
}

cli::Command add_p2p_command(CLI::App& app) {
  auto options = std::make_shared<P2pOptions>();
  CLI::App& parser = *app.add_subcommand("p2p", "Latency and bandwidth of each transport between two ranks");
  add_sweep(parser, *options);
  parser.add_option("--window", options->window, "Transfers in flight while bandwidth is measured")
      ->transform(between(1, 4096));
  return {&parser, [options, &parser] {
            if (parser.count("-i") > 0 && parser.count("-f") == 0) options->step_factor = 1;
            run_p2p(*options);
            return EXIT_SUCCESS;
          }};
}

cli::Command add_pushpull_command(CLI::App& app) {
  auto options = std::make_shared<PushpullOptions>();
  CLI::App& parser = *app.add_subcommand("pushpull", "Time a parameter server's dense or sparse tables");
  add_sweep(parser, *options);
  CLI::Option* device =
      parser.add_option("--device", options->device, "Where the buffers lie: auto, cpu, cuda or cuda:N");
  CLI::Option* sparse =
      parser.add_flag("--sparse", options->sparse, "Measure a sparse table instead")->excludes(device);
  for (const char* size : {"-b", "-e", "-i", "-f", "-w"}) sparse->excludes(size);
  const auto add_count = [&](const char* name, std::int64_t& value, const char* help, std::int64_t most) {
    parser.add_option(name, value, help)->transform(between(std::int64_t{1}, most))->needs(sparse);
  };
  add_count("--width", options->width, "Floats in a row", 4096);
  add_count("--rows", options->rows, "Rows in the table", std::int64_t{1} << 32U);
  add_count("--keys", options->keys, "Keys in a request", std::int64_t{1} << 24U);
  add_count("--window", options->window, "Requests that are started at once", 4096);
  parser.add_option("--optimizer", options->optimizer, "The table's rule")
      ->check(one_of({"sgd", "adagrad", "adam", "ftrl"}))
      ->needs(sparse);
  return {&parser, [options] { return run_pushpull(*options); }};
}

cli::Command add_train_command(CLI::App& app) {
  constexpr double longest = 86'400;
  auto options = std::make_shared<TrainOptions>();
  CLI::App& parser = *app.add_subcommand("train", "Time training steps on random batches");
  parser.option_defaults()->always_capture_default();
  parser.add_option("--model", options->model, "The model to train")
      ->required()
      ->check(one_of({"mlp", "cnn", "resnet18", "gpt", "resnet50", "gpt2"}));
  parser.add_option("--seconds", options->seconds, "About how long to measure")
      ->transform(between(0.0, longest));
  parser.add_option("--threads", options->threads, "Threads a rank; 0 shares the cores among the ranks")
      ->transform(cli::at_least(0));
  parser.add_option("--device", options->device, "Where to compute: auto, cpu, cuda or cuda:N");
  cli::add_choice<Strategy>(parser, "--strategy", options->strategy, "Who updates the weights");
  cli::add_choice<Compression>(parser, "--compress", options->compression,
                               "How gradients travel between workers");
  cli::add_choice<Precision>(parser, "--precision", options->precision,
                             "What products and convolutions multiply");
  parser.add_flag("--recompute", options->recompute,
                  "Compute a ResNet's or GPT's blocks again in the backward pass");
  parser.add_flag("--reproducible", options->reproducible, "Train as `gradwire train --reproducible` does");
  parser.add_flag("--elastic", options->elastic,
                  "Train as `gradwire train --elastic` does, while nothing fails");
  parser.add_flag("--ceiling", options->ceiling, "Also time a large matrix product, on all ranks at once");
  parser.add_flag("--tf32", options->tf32, "Let a GPU's products and convolutions use TF32");
  parser.add_flag("--json", options->json, "Print the result as JSON");
  return {&parser, [options] {
            run_train(*options);
            return EXIT_SUCCESS;
          }};
}

cli::Command add_csv_command(CLI::App& app) {
  auto file = std::make_shared<std::string>();
  auto label = std::make_shared<std::string>();
  CLI::App& parser =
      *app.add_subcommand("csv", "Time the reading of a CSV file, on one core, and print JSON");
  parser.add_option("FILE", *file, "The CSV file")->required()->check(CLI::ExistingFile);
  parser.add_option("--label", *label, "The column to predict")->required()->type_name("COLUMN");
  return {&parser, [file, label] {
            run_csv(*file, *label);
            return EXIT_SUCCESS;
          }};
}

}  // namespace
}  // namespace gradwire::bench

int main(int argc, char** argv) {
  using namespace gradwire;
  CLI::App app{"Measures gradwire. Start it on every rank, for instance with gradwire run.",
               "gradwire-bench"};
  std::vector<cli::Command> commands;
  for (const bench::CollectiveKind& kind : bench::collective_kinds())
    commands.push_back(bench::add_collective_command(app, kind));
  for (const auto add : {bench::add_p2p_command, bench::add_pushpull_command, bench::add_train_command,
                         bench::add_csv_command})
    commands.push_back(add(app));
  return cli::dispatch(app, commands, argc, argv);
}
