#include "launch/verdict.hpp"

#include <fmt/core.h>
#include <sys/wait.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <csignal>
#include <cstring>
#include <optional>
#include <string_view>

namespace gradwire::launch {
namespace {

using Pressure = Ending::Pressure;

constexpr std::string_view accusation = "lost rank ";
constexpr int signal_base = 128;

int shell_status(const Ending& ending) {
  return WIFSIGNALED(ending.wait_status) ? signal_base + WTERMSIG(ending.wait_status)
                                         : WEXITSTATUS(ending.wait_status);
}

std::string signal_name(int number) {
  const char* name = ::sigabbrev_np(number);
  return name != nullptr ? fmt::format("SIG{}", name) : fmt::format("signal {}", number);
}

bool reports_error(std::string line) {
  std::ranges::transform(line, line.begin(), [](unsigned char c) { return std::tolower(c); });
  return line.find("error") != std::string::npos || line.find(accusation) != std::string::npos;
}

// The last line, and those before it back to the start of an error message, if one is near.
std::string_view last_words(const Ending& ending) {
  constexpr int longest_message = 6;  // lines
  // A process that is struck down says nothing about it, unless it aborted itself.
  if (WIFSIGNALED(ending.wait_status) && WTERMSIG(ending.wait_status) != SIGABRT) return {};
  std::string_view text = ending.last_output;
  text = text.substr(0, text.find_last_not_of(" \r\n") + 1);

  std::string_view before = text;
  for (int lines = 0; lines < longest_message && !before.empty(); ++lines) {
    const std::size_t start = before.find_last_of("\r\n") + 1;
    if (reports_error(std::string(before.substr(start)))) return text.substr(start);
    before = before.substr(0, std::max<std::size_t>(start, 1) - 1);
  }
  return text.substr(text.find_last_of("\r\n") + 1);
}

// The other rank whose loss this one reported, which makes it a witness and not the cause.
std::optional<int> accused_by(const Ending& ending) {
  const std::string_view words = last_words(ending);
  const std::size_t found = words.find(accusation);
  if (found == std::string_view::npos) return std::nullopt;
  int rank = ending.rank;
  std::from_chars(words.begin() + found + accusation.size(), words.end(), rank);
  return rank != ending.rank ? std::optional(rank) : std::nullopt;
}

std::string name(const Ending& ending) { return fmt::format("rank {} (pid {})", ending.rank, ending.pid); }

Verdict blame(const Ending& cause) {
  std::string message = name(cause);
  if (cause.pressure == Pressure::killed) {
    message += " did not stop in time and was killed";
  } else if (WIFEXITED(cause.wait_status)) {
    message += fmt::format(" exited with status {}", shell_status(cause));
  } else {
    message += " was killed by " + signal_name(WTERMSIG(cause.wait_status));
    if (WTERMSIG(cause.wait_status) == SIGKILL) message += ", by someone or for lack of memory";
  }
  if (const std::string_view words = last_words(cause); !words.empty()) message += fmt::format(": {}", words);
  return {shell_status(cause), message};
}

// The lost rank is on another machine, or fell silent, or left early with status 0.
Verdict quote(const Ending& witness, int accused) {
  return {shell_status(witness),
          fmt::format("rank {} was lost; {} reports: {}", accused, name(witness), last_words(witness))};
}

}  // namespace

Verdict judge(std::span<const Ending> endings, int interruption) {
  const auto first_failure = [&](auto matches) -> const Ending* {
    const auto found =
        std::ranges::find_if(endings, [&](const Ending& e) { return e.wait_status != 0 && matches(e); });
    return found != endings.end() ? &*found : nullptr;
  };
  const auto unprovoked = [](const Ending& e) { return e.pressure == Pressure::none; };
  const auto obeyed = [&](const Ending& e) {
    return interruption != 0 && shell_status(e) == signal_base + interruption;
  };

  if (const Ending* cause =
          first_failure([&](const Ending& e) { return unprovoked(e) && !accused_by(e) && !obeyed(e); })) {
    return blame(*cause);
  }
  if (const Ending* witness = first_failure([&](const Ending& e) { return unprovoked(e) && !obeyed(e); })) {
    return quote(*witness, accused_by(*witness).value());
  }
  // All went well until the job was told to stop. Stopping can fail too, as when a last checkpoint does not
  // fit.
  if (const Ending* cause = first_failure([&](const Ending& e) { return !accused_by(e) && !obeyed(e); })) {
    return blame(*cause);
  }
  if (first_failure([](const Ending&) { return true; }) == nullptr) return {};
  return {signal_base + interruption, "stopped by " + signal_name(interruption)};
}

}  // namespace gradwire::launch
