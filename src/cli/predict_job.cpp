// Work goes in rounds: rank 0 deals out the next inputs, each worker answers its share with lines, and rank 0
// writes those in order. So no rank holds more than a round's samples.

#include "cli/predict_job.hpp"

#include <array>
#include <cstdio>
#include <cstdlib>

#include <gradwire/gradwire.hpp>

#include "accord/failure_relay.hpp"
#include "accord/texts.hpp"
#include "base/counted.hpp"
#include "base/fail.hpp"
#include "cli/predict_output.hpp"
#include "cli/predict_rounds.hpp"
#include "cli/xlearning.hpp"
#include "cli/xlearning_inputs.hpp"
#include "models/folders/config.hpp"
#include "train/setup/core_share.hpp"

namespace gradwire::cli {
namespace {

void require_out_is_no_input(const PredictArguments& arguments, const Rounds& rounds) {
  if (arguments.out == "-" || !storage::exists(arguments.out)) return;
  if (rounds.reads(arguments.out) || storage::are_same(arguments.labels, arguments.out))
    fail("--out would replace {}, which is to be read", arguments.out);
}

Texts whole_inputs(Communicator& world, const PredictArguments& arguments, Folders folders) {
  if (!xlearning_workers()) return arguments.inputs;
  Texts paths;
  for (const std::string& path : arguments.inputs) {
    const Texts files = input_files(world, path, folders);
    paths.insert(paths.end(), files.begin(), files.end());
  }
  return paths;
}

void report(std::int64_t answered, std::int64_t skipped, const Communicator& world) {
  const std::string rest = skipped > 0 ? fmt::format(", and skipped {} that cannot be read", skipped) : "";
  const std::string line = fmt::format("predicted {} with {}{}\n", counted(answered, "input"),
                                       counted(world.size(), "worker"), rest);
  std::fputs(line.c_str(), stderr);
}

}  // namespace

int run_prediction(PredictArguments arguments) {
  Communicator world = Communicator::connect();
  if (world.role() == Role::server) return serve(world);
  if (world.role() == Role::evaluator) {
    std::fputs("this process is an evaluator, and leaves predicting to the workers\n", stderr);
    return EXIT_SUCCESS;
  }
  refuse_lone_workers(world.size());
  arguments.model = whole_input(world, arguments.model);
  arguments.labels = whole_input(world, arguments.labels);
  const Device device = choose_device(world, arguments.device).device;
  const int fair_threads = train::share_cores(world);
  const int threads = arguments.threads > 0 ? arguments.threads : fair_threads;

  FailureRelay failures(world);
  std::optional<LoadedModel> model;
  std::unique_ptr<Rounds> rounds;
  std::optional<Output> output;  // on rank 0 alone
  failures.guard("setting up", [&] {
    set_threads(threads);
    model.emplace(arguments, device, threads);
    rounds = folders::is_tabular(model->config().name) ? rounds_of_rows(arguments, *model)
                                                       : rounds_of_samples(arguments, *model);
  });
  failures.settle();
  require_agreement(world, "predict",
                    {fmt::format("a model and labels with the digest {:016x}", model->digest()),
                     fmt::format("--top-k {}", arguments.top_k),
                     arguments.skip_unreadable ? "--skip-unreadable" : "no --skip-unreadable"});
  const Texts paths =
      whole_inputs(world, arguments, model->config().pictures ? Folders::keep : Folders::list);
  failures.guard("setting up", [&] {
    if (world.rank() != 0) return;
    rounds->list(paths);
    require_out_is_no_input(arguments, *rounds);
    output.emplace(arguments.out);
  });
  failures.settle();

  ProgressReporter reporter;
  std::array<std::int64_t, 2> counts{};
  auto& [answered, skipped] = counts;
  for (;;) {
    Round round;
    if (output) failures.guard("reading", [&] { round = rounds->deal(world.size()); });
    round.inputs = broadcast_texts(world, round.inputs);
    if (round.inputs.empty()) break;
    world.broadcast(std::span{&round.progress, 1});
    Answers own;
    failures.guard("predicting", [&] { own = rounds->answer(round.inputs, {world.rank(), world.size()}); });
    failures.settle();
    answered += own.answered;
    skipped += own.skipped;
    for (const Texts& lines : gather_texts(world, {own.lines})) {
      if (output) failures.guard("writing", [&] { output->write(lines.at(0)); });
    }
    reporter.report(round.progress);
  }
  world.allreduce(std::span<std::int64_t>{counts});
  if (output) failures.guard("writing", [&] { output->finish(); });
  failures.settle();
  reporter.report(1);
  if (output) report(answered, skipped, world);
  return EXIT_SUCCESS;
}

}  // namespace gradwire::cli
