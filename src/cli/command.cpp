#include "cli/command.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <exception>
#include <string_view>

namespace gradwire::cli {
namespace {

// Hands a command its verbatim words, and returns how many are left for the parser.
int split_off_verbatim(const std::vector<Command>& commands, int argc, char** argv) {
  char** const end = argv + argc;
  char** const mark = std::find(argv, end, std::string_view("--"));
  for (const Command& command : commands) {
    if (mark == end || command.verbatim == nullptr || command.parser->get_name() != argv[1]) continue;
    command.verbatim->assign(mark + 1, end);
    return static_cast<int>(mark - argv);
  }
  return argc;
}

}  // namespace

int dispatch(CLI::App& app, const std::vector<Command>& commands, int argc, char** argv) {
  constexpr int usage_status = 2;
  app.set_version_flag("--version", app.get_name() + " " GRADWIRE_VERSION);
  app.require_subcommand(0, 1);  // with (1), a misspelt command would be reported as a missing one
  try {
    app.parse(split_off_verbatim(commands, argc, argv), argv);
    const auto chosen = std::ranges::find_if(commands, [](const Command& c) { return c.parser->parsed(); });
    if (chosen != commands.end()) return chosen->run();
    fmt::print(stderr, "{}", app.help());
    return usage_status;
  } catch (const CLI::Success& request) {  // --help or --version
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    fmt::print(stderr, "{}: error: {}\nRun with --help for more information.\n", app.get_name(),
               error.what());
    return usage_status;
  } catch (const std::exception& error) {
    fmt::print(stderr, "{}: error: {}\n", app.get_name(), error.what());
    return EXIT_FAILURE;
  }
}

}  // namespace gradwire::cli
