#include "fuzz/target.hpp"

#include <fmt/core.h>

#include <cstdlib>
#include <map>

#include "support/scratch.hpp"

namespace gradwire::fuzz {
namespace {

std::map<std::string_view, Target>& targets() {
  static std::map<std::string_view, Target> all;
  return all;
}

}  // namespace

Named::Named(std::string_view name, Target target) { targets().emplace(name, target); }

Target target_named(std::string_view name) {
  if (const auto found = targets().find(name); found != targets().end()) return found->second;
  fmt::print(stderr, "name one of these targets:\n");
  for (const auto& entry : targets()) fmt::print(stderr, "  {}\n", entry.first);
  std::exit(2);
}

void expect(bool holds, const char* property) {
  if (holds) return;
  fmt::print(stderr, "this does not hold: {}\n", property);
  std::abort();
}

std::uint8_t take_byte(std::string_view& input) {
  if (input.empty()) return 0;
  const std::uint8_t byte = input.front();
  input.remove_prefix(1);
  return byte;
}

std::vector<std::string_view> split(std::string_view input, std::string_view mark) {
  std::vector<std::string_view> parts;
  for (std::size_t end = input.find(mark); end != std::string_view::npos; end = input.find(mark)) {
    parts.push_back(input.substr(0, end));
    input.remove_prefix(end + mark.size());
  }
  parts.push_back(input);
  return parts;
}

std::filesystem::path file_with(std::string_view content, const std::filesystem::path& name) {
  static const Scratch scratch;
  if (name.has_parent_path()) std::filesystem::create_directories(scratch / name.parent_path());
  return scratch.write(name, std::string(content));
}

}  // namespace gradwire::fuzz
