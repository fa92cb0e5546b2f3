// replay TARGET FILE...: runs a target in any build, and prints for each file whether it was accepted.

#include <fmt/core.h>

#include <span>

#include <gradwire/error.hpp>

#include "base/storage.hpp"
#include "fuzz/target.hpp"

int main(int argc, char** argv) {
  const gradwire::fuzz::Target target = gradwire::fuzz::target_named(argc > 1 ? argv[1] : "");
  for (const char* file : std::span(argv + 2, argv + argc)) {
    const std::string input = gradwire::storage::read_file(file, 1 << 30);
    try {
      target(input);
      fmt::print("accepted\n");
    } catch (const gradwire::Error& error) {
      fmt::print("refused: {:.500}\n", error.what());
    }
  }
}
