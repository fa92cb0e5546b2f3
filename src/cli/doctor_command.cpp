#include <fmt/core.h>

#include <cstdio>
#include <cstdlib>
#include <memory>

#include <gradwire/tensor.hpp>

#include "cli/command.hpp"
#include "cli/doctor_text.hpp"
#include "diagnose/doctor.hpp"
#include "diagnose/json.hpp"

namespace gradwire::cli {
namespace {

// The first op on a GPU compares all kinds of its kernels with the CPU.
void check_gpu(Device device) { (void)Tensor::zeros({1}, DType::float32, device).to(Device::cpu()); }

}  // namespace

Command add_doctor_command(CLI::App& app) {
  struct Options {
    bool all = false;
    bool json = false;
  };
  auto options = std::make_shared<Options>();
  CLI::App* parser =
      app.add_subcommand("doctor", "Check this host, or under a launcher all hosts and their links");
  parser->add_flag("--all", options->all, "List every host and link, however many there are");
  parser->add_flag("--json", options->json, "Print everything as one JSON object");
  parser->footer("The exit status is 1 if there is a fault.");

  const auto publish = [options](const diagnose::Report& report) {
    fmt::print(
        "{}", options->json ? diagnose::report_as_json(report) + "\n" : report_as_text(report, options->all));
    std::fflush(stdout);
  };
  return {parser,
          [publish] { return diagnose::run_doctor(check_gpu, publish) ? EXIT_SUCCESS : EXIT_FAILURE; }};
}

}  // namespace gradwire::cli
