#include "train/storage/run_tag.hpp"

#include <zlib.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
#include <fstream>
#include <random>
#include <string_view>

#include "base/storage.hpp"
#include "cluster/launchers/scheduler.hpp"

namespace gradwire::train {
namespace {

using Json = nlohmann::json;

constexpr const char* tag_name = ".gradwire-run.json";
constexpr const char* version_key = "gradwire_run";
constexpr int version = 1;
constexpr std::uint64_t max_tag_bytes = 1 << 16;
constexpr std::array<std::string_view, 3> state_names{"running", "stopped", "finished"};

std::uint64_t digest_of_command_line() {
  std::string words;
  std::ifstream file("/proc/self/cmdline");
  for (std::string word; std::getline(file, word, '\0');) words += word + '\0';
  return crc32_z(0, reinterpret_cast<const Bytef*>(words.data()), words.size());
}

/// A process id will not do: in containers, each attempt has the same.
std::uint64_t token_of_process() {
  static const std::uint64_t token = [] {
    std::random_device random;
    return std::uint64_t{random()} << 32U | random();
  }();
  return token;
}

RunTag parse(const std::string& text) {
  const Json fields = Json::parse(text);
  if (fields.at(version_key) != version) return {};
  RunTag tag;
  const auto* state = std::ranges::find(state_names, fields.at("state").get<std::string>());
  if (state != state_names.end()) tag.state = static_cast<RunTag::State>(state - state_names.begin());
  if (!fields.contains("attempts")) return tag;
  Owner owner;
  if (fields.at("command").is_number_float() || fields.at("process").is_number_float()) return {};
  for (const auto& entry : fields.at("attempts").items()) {
    if (entry.value().is_number_float()) return {};
    owner.attempts[entry.key()] =
        entry.value().is_null() ? std::nullopt : std::optional(entry.value().get<int>());
  }
  fields.at("command").get_to(owner.command);
  fields.at("process").get_to(owner.process);
  tag.owner = owner;
  return tag;
}

}  // namespace

std::optional<Owner> Owner::of_this_process() {
  Owner owner;
  try {
    for (const Launch& launch : {read_launcher(), read_scheduler()}) {
      // YARN, which deals seats, retries a container's command within the same attempt.
      if (launch.submission)
        owner.attempts[*launch.submission] = launch.seats_are_dealt ? std::nullopt : launch.attempt;
    }
  } catch (const InvalidArgument&) {  // the program has connected by options of its own
  }
  if (owner.attempts.empty()) return std::nullopt;
  owner.command = digest_of_command_line();
  owner.process = token_of_process();
  return owner;
}

bool Owner::is_rerun_of(const Owner& earlier) const {
  return process != earlier.process && std::ranges::any_of(attempts, [&](const auto& own) {
           const auto then = earlier.attempts.find(own.first);
           if (then == earlier.attempts.end()) return false;
           return own.second && then->second ? own.second > then->second : command == earlier.command;
         });
}

bool Owner::shares_submission_with(const Owner& other) const {
  return std::ranges::any_of(attempts, [&](const auto& own) { return other.attempts.contains(own.first); });
}

RunTag RunTag::read(const std::filesystem::path& run) {
  const std::filesystem::path file = run / tag_name;
  for (int tries_left = 2;; --tries_left) {
    try {
      if (!storage::is_folder(run) || !storage::exists(file)) return {};
      return parse(storage::read_file(file, max_tag_bytes));
    } catch (const storage::Unavailable&) {  // it may just have been replaced or removed
      if (tries_left == 0) throw;
    } catch (const IoError&) {
      if (tries_left == 0) return {};
    } catch (const Json::exception&) {
      return {};
    }
  }
}

void RunTag::write(const WriterFolder& writer) const {
  if (*this == RunTag{}) {
    if (storage::exists(writer.run() / tag_name)) writer.remove(tag_name);
    return;
  }
  Json fields{{version_key, version}, {"state", state_names.at(static_cast<std::size_t>(state))}};
  if (owner) {
    for (const auto& [submission, attempt] : owner->attempts)
      fields["attempts"][submission] = attempt ? Json(*attempt) : Json();
    fields["command"] = owner->command;
    fields["process"] = owner->process;
  }
  const std::string text = fields.dump(-1, ' ', false, Json::error_handler_t::replace) + '\n';
  writer.write(tag_name, [&](const std::filesystem::path& draft) { storage::write_file(draft, text); });
}

bool is_rerun_in(const std::filesystem::path& run) {
  const std::optional<Owner> self = Owner::of_this_process();
  if (!self) return false;
  const std::optional<Owner> earlier = RunTag::read(run).owner;
  return earlier && self->is_rerun_of(*earlier);
}

}  // namespace gradwire::train
