#include "cli/command.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <exception>
#include <memory>
#include <string_view>
#include <utility>

namespace gradwire::cli {
namespace {

// Shows each default in brackets after the text, where those that depend on other flags are too.
class HelpFormatter final : public CLI::Formatter {
 public:
  explicit HelpFormatter(std::string operands) : operands_(std::move(operands)) {}

  std::string make_usage(const CLI::App* app, std::string name) const override {
    std::string line = CLI::Formatter::make_usage(app, std::move(name));
    return operands_.empty() ? line : line.insert(line.find_last_not_of('\n') + 1, " " + operands_);
  }

  std::string make_option(const CLI::Option* option, bool is_positional) const override {
    constexpr std::size_t column = 30;
    std::string name = "  " + option->get_name(is_positional, !is_positional);
    std::string text = option->get_description();
    for (const CLI::Option* other : option->get_needs()) text += "; needs " + other->get_name();
    if (option->get_required()) text += " [required]";
    if (const std::string type = option->get_type_name(); !type.empty() && !is_positional) {
      name += " " + type.substr(type.ends_with('}') ? type.find('{') : 0);  // choices, without "TEXT:"
      if (!option->get_default_str().empty()) text += " [" + option->get_default_str() + "]";
    }
    if (name.size() >= column) return fmt::format("{}\n{:{}}{}\n", name, "", column, text);
    return fmt::format("{:{}}{}\n", name, column, text);
  }

 private:
  std::string operands_;
};

void format_help(CLI::App& parser, const std::string& operands) {
  parser.formatter(std::make_shared<HelpFormatter>(operands));
  for (CLI::App* inner : parser.get_subcommands([](CLI::App*) { return true; }))
    format_help(*inner, operands);
}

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
  format_help(app, "");
  for (const Command& command : commands) format_help(*command.parser, command.operands);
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
