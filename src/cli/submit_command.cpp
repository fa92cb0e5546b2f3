#include <cmath>
#include <cstdio>
#include <map>
#include <memory>
#include <string>

#include "base/fail.hpp"
#include "cli/checks.hpp"
#include "submit/submission.hpp"

namespace gradwire::cli {
namespace {

struct SubmitArguments {
  submit::YarnJob job;
  std::vector<std::string> variables;
  bool is_dry_run = false;
};

// Not fmt::print, which throws if the terminal has gone.
void tell(std::string_view message) {
  std::fputs(fmt::format("gradwire submit: {}\n", message).c_str(), stderr);
}

// Turns a number and its unit into a count that fits in an int, as Hadoop's client needs it.
CLI::Validator quantity(const std::map<std::string, double, std::less<>>& units, const char* expected) {
  const auto convert = [units, expected](std::string& text) -> std::string {
    double amount = 0;
    const char* end = text.data() + text.size();
    const auto unit = units.find(std::string_view(std::from_chars(text.data(), end, amount).ptr, end));
    const double count = unit == units.end() ? 0 : std::ceil(amount * unit->second);
    if (!(count >= 1 && count <= std::numeric_limits<int>::max()))
      return fmt::format("'{}' is not {}", text, expected);
    text = std::to_string(static_cast<int>(count));
    return {};
  };
  return {convert, ""};
}

// Each word is kept as it is. For a vector, CLI11 would take "[a,b]" for a list.
template <class List>
CLI::Option* add_list(CLI::App& parser, const std::string& flag, List& to, const std::string& help) {
  const auto store = [&to](const CLI::results_t& words) {
    to.assign(words.begin(), words.end());
    return true;
  };
  return parser.add_option(flag, CLI::callback_t(store), help)->take_all();
}

void add_container_flags(CLI::App& parser, submit::YarnJob& job) {
  parser.add_option("-n,--workers", job.workers, "Workers, each in a container")
      ->required()
      ->transform(at_least(1));
  parser.add_option("--servers", job.servers, "Parameter servers, each in a container like a worker's")
      ->capture_default_str()
      ->transform(at_least(0));
  parser.add_option("--memory", job.memory_mib, "Memory for each container, such as 512M or 8G")
      ->type_name("SIZE")
      ->default_str("4G")
      ->transform(quantity({{"M", 1}, {"m", 1}, {"G", 1024}, {"g", 1024}}, "a size such as 512M or 8G"));
  parser.add_option("--cores", job.cores, "Cores for each container")
      ->capture_default_str()
      ->transform(at_least(1));
  parser.add_option("--gpus", job.gpus, "GPUs for each container, as yarn.io/gpu")
      ->capture_default_str()
      ->transform(at_least(0));
}

void add_yarn_flags(CLI::App& parser, SubmitArguments& to) {
  submit::YarnJob& job = to.job;
  const auto add_text = [&parser](const char* flag, std::optional<std::string>& text, const char* help) {
    return parser.add_option_function<std::string>(
        flag, [&text](const std::string& word) { text = word; }, help);
  };
  add_container_flags(parser, job);
  add_text("--queue", job.queue, "The scheduler's queue");
  add_text("--node-label", job.node_label, "Run only on nodes with this label");
  add_text("--image", job.image, "Run in this Docker image");
  add_list(parser, "--file", job.files, "A file or folder for the containers' working directory; repeatable")
      ->type_name("PATH");
  add_list(parser, "--env", to.variables, "A variable, by default with its value here; repeatable")
      ->type_name("NAME[=VALUE]");
  parser.add_option("--retries", job.retries, "How often each container runs a failed command again")
      ->capture_default_str()
      ->transform(at_least(0));
  parser.add_option("--name", job.name, "The application's name, before a random suffix")
      ->capture_default_str();
  parser
      .add_option_function<int>(
          "--time-limit", [&job](int count) { job.time_limit = std::chrono::milliseconds(count); },
          "When to kill the job, time in the queue included")
      ->type_name("TIME")
      ->default_str("24.8d")
      ->transform(quantity({{"s", 1e3}, {"min", 60e3}, {"h", 3600e3}, {"d", 86400e3}},
                           "a time such as 90s, 30min, 12h or 7d, of at most 24.8d"));
  add_text("--rendezvous", job.rendezvous, "Where the containers meet [the job's folder on HDFS]")
      ->type_name("FOLDER");
  add_text("--jar", job.jar, "Hadoop's distributed shell [the installed one]")->type_name("FILE");
  parser.add_flag("--dry-run", to.is_dry_run,
                  "Print the commands and the containers' script, and run nothing");
}

void warn_of_lost_output(const std::vector<std::string>& command) {
  const auto flag = std::ranges::find(command, "--out");
  if (command.end() - flag < 2 || flag[1].starts_with('/') || flag[1].find("://") != std::string::npos)
    return;
  tell(fmt::format("warning: --out {} lies in a container's working directory, which YARN deletes at the end",
                   flag[1]));
}

}  // namespace

Command add_submit_command(CLI::App& app) {
  auto arguments = std::make_shared<SubmitArguments>();
  CLI::App* parser = app.add_subcommand("submit", "Run a job on a cluster");
  CLI::App* yarn = parser->add_subcommand("yarn", "Run a job on Hadoop YARN, and wait for its end");
  add_yarn_flags(*yarn, *arguments);
  yarn->footer("For example: gradwire submit yarn -n 2 --file train -- ./train --epochs 3");
  parser->prefix_command();
  yarn->prefix_command();

  const auto run = [arguments, parser, yarn] {
    if (!yarn->parsed() || parser->remaining_size() > 0)
      fail("name the cluster first: gradwire submit yarn ...");
    if (yarn->remaining_size() > 0)
      fail("'{}' is not an option; the command follows --", yarn->remaining().front());
    submit::YarnJob& job = arguments->job;
    for (const std::string& text : arguments->variables)
      job.variables.push_back(submit::Variable::parse(text));
    warn_of_lost_output(job.command);
    if (arguments->is_dry_run) {
      fmt::print("{}", submit::describe_submission(job));
      return 0;
    }
    const launch::Verdict verdict = submit::run_on_yarn(job, tell);
    if (!verdict.message.empty()) tell(verdict.message);
    return verdict.status;
  };
  return {parser, run, &arguments->job.command, "-- COMMAND..."};
}

}  // namespace gradwire::cli
