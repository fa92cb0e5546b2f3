#include <memory>

#include "cli/command.hpp"
#include "cli/flags.hpp"
#include "cli/predict_job.hpp"

namespace gradwire::cli {

Command add_predict_command(CLI::App& app) {
  auto arguments = std::make_shared<PredictArguments>();
  PredictArguments& to = *arguments;
  CLI::App* parser = app.add_subcommand(
      "predict", "Print a model's likeliest classes or its value, a JSON line for each input");
  parser->option_defaults()->take_last();
  parser->add_option("--model", to.model, "A model folder: timm's, Transformers' or gradwire's")
      ->required()
      ->type_name("DIR")
      ->check(path());
  parser->add_option("--top-k", to.top_k, "How many classes a line has")
      ->capture_default_str()
      ->transform(at_least<std::int64_t>(1));
  parser
      ->add_option("--out", to.out,
                   "A new file or earlier predictions; it appears whole or not at all [-, standard output]")
      ->type_name("FILE")
      ->check(path());
  parser->add_option("--labels", to.labels, "The classes' names, one a line [the model's, else the indices]")
      ->type_name("FILE")
      ->check(path());
  parser->add_flag("--skip-unreadable", to.skip_unreadable,
                   "Give an input that cannot be read a line with the error, and go on");
  parser->add_option("--micro-batch", to.micro_batch, "The most inputs that a worker runs at once [by model]")
      ->transform(between(1, 1 << 16));
  add_machine_flags(*parser, to);
  parser->option_defaults()->group("For CSV files");
  add_csv_format_flags(*parser, to.format);
  // Not a positional option, which would take the file "[a,b]" for a list of two.
  parser->allow_extras();
  parser->footer(
      "An INPUT is a CSV file, a picture, a folder of either, a .npy or IDX array, or for a GPT a text or\n"
      "token file. Inputs may also precede the options.\n"
      "For example: gradwire predict --model run photos/ --out answers.jsonl");

  const auto run = [parser, arguments] {
    std::vector<std::string> inputs = parser->remaining();
    for (const std::string& word : inputs) {
      if (word.starts_with('-')) throw CLI::ExtrasError(std::vector{word});
    }
    inputs.insert(inputs.end(), arguments->inputs.begin(), arguments->inputs.end());
    if (inputs.empty()) throw CLI::RequiredError("An input");
    arguments->inputs = inputs;
    arguments->given = given_flags(*parser);
    return run_prediction(*arguments);
  };
  return {parser, run, &to.inputs, "INPUT..."};
}

}  // namespace gradwire::cli
