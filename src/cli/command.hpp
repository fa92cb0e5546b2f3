#pragma once

#include <CLI/CLI.hpp>

#include <functional>
#include <string>
#include <vector>

namespace gradwire::cli {

/// A subcommand: the parser that fills its arguments, and what to do with them.
struct Command {
  CLI::App* parser;
  /// Returns the exit status. It may throw instead: the message is printed and the status is 1.
  std::function<int()> run;
  /// If set, it gets the words after `--` exactly as they are. CLI11 would take "[a,b]" for a list.
  std::vector<std::string>* verbatim = nullptr;
  /// What follows the options in its usage line.
  std::string operands;
};

/// Parses the arguments, runs the command that they name, and returns the program's exit status.
int dispatch(CLI::App& app, const std::vector<Command>& commands, int argc, char** argv);

}  // namespace gradwire::cli
