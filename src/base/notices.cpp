#include "base/notices.hpp"

#include <fmt/core.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <cstddef>
#include <functional>
#include <string>

#include "base/descriptor.hpp"
#include "base/log.hpp"
#include "base/settings.hpp"
#include "base/storage.hpp"

namespace gradwire::notices {
namespace {

void send(std::string_view word, std::uint64_t number) {
  const std::string launcher = read_setting(Setting::launcher);
  const std::size_t colon = launcher.find(':');
  if (colon == std::string::npos) return;
  sockaddr_un address{.sun_family = AF_UNIX};
  const std::size_t name_size =
      launcher.substr(0, colon).copy(&address.sun_path[1], sizeof address.sun_path - 1);
  const std::string text = fmt::format("{} {} {}", launcher.substr(colon + 1), word, number);
  const Descriptor socket = Descriptor::open([] { return ::socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0); });
  if (socket && ::sendto(socket.get(), text.data(), text.size(), MSG_DONTWAIT | MSG_NOSIGNAL,
                         reinterpret_cast<const sockaddr*>(&address),
                         offsetof(sockaddr_un, sun_path) + 1 + name_size) >= 0) {
    return;
  }
  log(LogLevel::warning, "cannot tell `gradwire run` of this job's {}, which it needs after a failure: {}",
      word, errno_text());
}

std::uint64_t fingerprint(const std::filesystem::path& folder) {
  if (storage::is_remote(folder)) return std::hash<std::string>{}(folder.native());
  std::error_code no_working_directory;
  return std::hash<std::string>{}(std::filesystem::absolute(folder, no_working_directory).native());
}

}  // namespace

void announce_summons(std::int64_t era) { send(summons_word, era); }

void announce_era(std::int64_t era, bool is_rank_0) { send(is_rank_0 ? lead_word : era_word, era); }

void announce_timeout() { send(timeout_word, 0); }

void announce_folder(const std::filesystem::path& folder) { send(folder_word, fingerprint(folder)); }

bool is_own_folder(const std::filesystem::path& folder) {
  const std::string all = fmt::format(",{},", read_setting(Setting::resume));
  return !folder.empty() && all.find(fmt::format(",{},", fingerprint(folder))) != std::string::npos;
}

}  // namespace gradwire::notices
