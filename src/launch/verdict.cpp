#include "launch/verdict.hpp"

#include <fmt/core.h>
#include <sys/wait.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <csignal>
#include <cstring>
#include <iterator>
#include <optional>
#include <set>
#include <string_view>
#include <vector>

namespace gradwire::launch {
namespace {

using Pressure = Ending::Pressure;

constexpr std::string_view lost_worker = "lost rank ";
constexpr std::string_view lost_server = "lost server ";

std::string signal_name(int number) {
  const char* name = ::sigabbrev_np(number);
  return name != nullptr ? fmt::format("SIG{}", name) : fmt::format("signal {}", number);
}

std::size_t find_accusation(std::string_view text) {
  return std::min(text.find(lost_worker), text.find(lost_server));
}

bool reports_error(std::string line) {
  std::ranges::transform(line, line.begin(), [](unsigned char c) { return std::tolower(c); });
  return line.find("error") != std::string::npos || find_accusation(line) != std::string::npos;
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

// The other process whose loss this one reported, which makes it a witness and not the cause.
std::optional<Seat> accused_by(const Ending& ending) {
  const std::string_view words = last_words(ending);
  const std::size_t found = find_accusation(words);
  if (found == std::string_view::npos) return std::nullopt;
  Seat seat{.is_server = words.substr(found).starts_with(lost_server)};
  const char* number = words.begin() + found + (seat.is_server ? lost_server : lost_worker).size();
  const bool has_number = std::from_chars(number, words.end(), seat.rank).ec == std::errc{};
  return has_number && seat.name() != ending.seat.name() ? std::optional(seat) : std::nullopt;
}

std::string name(const Ending& ending) { return fmt::format("{} (pid {})", ending.seat.name(), ending.pid); }

Verdict blame(const Ending& cause) { return {shell_status(cause.wait_status), describe(cause)}; }

// The lost process is on another machine, or fell silent, or left early with status 0.
Verdict quote(const Ending& witness, const Seat& accused) {
  return {shell_status(witness.wait_status),
          fmt::format("{} was lost; {} reports: {}", accused.name(), name(witness), last_words(witness))};
}

// A job may have outlived a server by hours. So one counts only if a worker has failed for the loss of it, or
// if it is among the last of them, and those did not just follow a worker.
std::vector<Ending> without_outlived_servers(std::span<const Ending> endings, bool lost_all_servers) {
  std::set<std::string> missed;
  Instant last_server_ended{};
  for (const Ending& ending : endings) {
    if (ending.seat.is_server) {
      last_server_ended = ending.time;
    } else if (const std::optional<Seat> accused = accused_by(ending); accused && ending.wait_status != 0) {
      missed.insert(accused->name());
    }
  }
  const auto is_among_last = [&](const Ending& e) {
    return lost_all_servers && e.seat.is_server && last_server_ended - e.time <= time_to_notice;
  };
  const auto blames_worker = [](const Ending& e) { return !accused_by(e).value_or(e.seat).is_server; };
  const bool followed_worker =
      std::ranges::any_of(endings, [&](const Ending& e) { return is_among_last(e) && blames_worker(e); });
  std::vector<Ending> kept;
  std::ranges::copy_if(endings, std::back_inserter(kept), [&](const Ending& e) {
    return !e.seat.is_server || missed.contains(e.seat.name()) ||
           (is_among_last(e) && (!followed_worker || blames_worker(e)));
  });
  return kept;
}

Verdict find_cause(std::span<const Ending> endings, int interruption) {
  const auto first_failure = [&](auto matches) -> const Ending* {
    const auto found =
        std::ranges::find_if(endings, [&](const Ending& e) { return e.wait_status != 0 && matches(e); });
    return found != endings.end() ? &*found : nullptr;
  };
  const auto unprovoked = [](const Ending& e) { return e.pressure == Pressure::none; };
  const auto obeyed = [&](const Ending& e) {
    return interruption != 0 && shell_status(e.wait_status) == signal_base + interruption;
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

}  // namespace

std::string describe(const Ending& ending) {
  std::string message = name(ending);
  if (ending.was_expelled) {
    message += " was killed, since the job had gone on without it";
  } else if (ending.pressure == Pressure::killed) {
    message += " did not stop in time and was killed";
  } else if (WIFEXITED(ending.wait_status)) {
    message += fmt::format(" exited with status {}", shell_status(ending.wait_status));
  } else {
    message += " was killed by " + signal_name(WTERMSIG(ending.wait_status));
    if (WTERMSIG(ending.wait_status) == SIGKILL) message += ", by someone or for lack of memory";
  }
  if (const std::string_view words = last_words(ending); !words.empty())
    message += fmt::format(": {}", words);
  return message;
}

bool was_killed(const Ending& ending) { return shell_status(ending.wait_status) == signal_base + SIGKILL; }

bool have_stopped(std::span<const Ending> endings) {
  const auto has_stopped = [](const Ending& e) {
    const int number = shell_status(e.wait_status) - signal_base;
    return e.seat.is_server || number == SIGTERM || number == SIGINT;
  };
  // The launcher hurries those that take longer than the first.
  const auto is_unhurried = [](const Ending& e) { return !e.seat.is_server && e.pressure == Pressure::none; };
  return std::ranges::all_of(endings, has_stopped) && std::ranges::any_of(endings, is_unhurried);
}

Verdict judge(std::span<const Ending> endings, int interruption, bool lost_all_servers) {
  // A worker that we stopped for want of servers has not done its job, whatever its status.
  const auto is_content = [&](const Ending& e) {
    return e.seat.is_server || (e.wait_status == 0 && (e.pressure == Pressure::none || interruption != 0));
  };
  if (std::ranges::all_of(endings, is_content)) return {};
  return find_cause(without_outlived_servers(endings, lost_all_servers), interruption);
}

}  // namespace gradwire::launch
