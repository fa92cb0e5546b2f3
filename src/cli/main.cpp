#include "cli/command.hpp"

int main(int argc, char** argv) {
  using namespace gradwire::cli;
  CLI::App app{"Trains one model on many workers.", "gradwire"};
  std::vector<Command> commands;
  return dispatch(app, commands, argc, argv);
}
