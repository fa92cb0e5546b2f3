#include <cstdio>
#include <fstream>
#include <memory>
#include <string>

#include "base/fail.hpp"
#include "base/settings.hpp"
#include "cli/checks.hpp"
#include "launch/launch.hpp"

namespace gradwire::cli {
namespace {

void tell_cause(const std::string& message, const std::string& path) {
  if (!path.empty() && std::ofstream(path) << message << '\n' << std::flush) return;
  // Not fmt::print, which throws if the terminal has gone.
  std::fprintf(stderr, "gradwire run: %s\n", message.c_str());
}

}  // namespace

Command add_run_command(CLI::App& app) {
  auto options = std::make_shared<launch::LaunchOptions>();
  CLI::App* parser = app.add_subcommand("run", "Start this machine's workers and servers of a job");
  parser->add_option("-n,--workers", options->workers, "Workers on this machine")->required();
  CLI::Option* servers =
      parser->add_option("--servers", options->servers, "Parameter servers on this machine")
          ->capture_default_str();
  parser
      ->add_option("--replicas", options->replicas,
                   "Servers that hold each shard: 1, or 2 to survive a loss [1]")
      ->needs(servers);
  CLI::Option* nodes =
      parser->add_option("--nnodes", options->nodes, "Machines in the job")->capture_default_str();
  parser->add_option("--node-rank", options->node_rank, "This machine's number, from 0")
      ->capture_default_str()
      ->needs(nodes);
  parser
      ->add_option(
          "--rendezvous", options->rendezvous,
          "Where rank 0 listens [GRADWIRE_RENDEZVOUS if that is no folder, else a free port on loopback]")
      ->type_name("HOST:PORT");
  // A folder is meant for the launchers that give no address.
  if (const std::string place = read_setting(Setting::rendezvous);
      !place.starts_with('.') && place.find('/') == std::string::npos)
    options->rendezvous = place;
  parser
      ->add_option("--job", options->job,
                   "The job's name, the same on all machines [random; with --nnodes: gradwire]")
      ->type_name("NAME");
  parser->add_option("--grace", options->grace, "Time between a signal to stop and SIGKILL")
      ->type_name("SECONDS")
      ->default_str("30");
  parser
      ->add_option("--max-restarts", options->max_restarts,
                   "How often to replace an elastic job's worker, or start a failed job again")
      ->capture_default_str();
  auto cause_path = std::make_shared<std::string>();
  parser->add_option("--cause", *cause_path, "Where a failure's first cause goes [standard error]")
      ->type_name("FILE");
  for (const char* flag :
       {"--workers", "--servers", "--replicas", "--nnodes", "--node-rank", "--max-restarts"})
    parser->get_option(flag)->transform(any_int());
  parser->footer("For example: gradwire run -n 2 -- ./train --epochs 3");

  parser->prefix_command();

  const auto run = [options, cause_path, parser] {
    if (parser->remaining_size() > 0)
      fail("'{}' is not an option; the command follows --", parser->remaining().front());
    const launch::Verdict verdict = launch::run_job(*options);
    if (!verdict.message.empty()) tell_cause(verdict.message, *cause_path);
    return verdict.status;
  };
  return {parser, run, &options->command, "-- COMMAND..."};
}

}  // namespace gradwire::cli
