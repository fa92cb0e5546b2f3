#pragma once

#include <array>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <string>

/// Runs a hidden test case of this program in a process of its own, for what leaves a process or its GPU
/// unusable. Returns what it printed, and then "succeeded" or "did not succeed".
inline std::string run_alone(const std::string& test_case) {
  setenv("GW_TEST_PROGRAM", std::filesystem::read_symlink("/proc/self/exe").c_str(), 1);
  setenv("GW_TEST_CASE", test_case.c_str(), 1);
  // NOLINTNEXTLINE(bugprone-command-processor): the command is a constant
  std::FILE* process = popen(R"(ulimit -c 0; exec "$GW_TEST_PROGRAM" "$GW_TEST_CASE" 2>&1)", "r");
  if (process == nullptr) return "did not start";
  std::string output;
  for (std::array<char, 256> line{}; std::fgets(line.data(), line.size(), process) != nullptr;)
    output += line.data();
  return output + (pclose(process) == 0 ? "succeeded" : "did not succeed");
}
