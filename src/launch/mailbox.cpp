#include "launch/mailbox.hpp"

#include <fmt/core.h>
#include <openssl/crypto.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <array>
#include <charconv>
#include <cstddef>
#include <utility>

#include "base/notices.hpp"

namespace gradwire::launch {
namespace {

// More than the kernel queues, and few enough that a stranger's flood does not keep a keeper from its work.
constexpr int most_reads = 1024;

constexpr std::array<std::pair<std::string_view, Report::Kind>, 5> kinds{{
    {notices::summons_word, Report::Kind::summons},
    {notices::era_word, Report::Kind::era},
    {notices::lead_word, Report::Kind::lead},
    {notices::timeout_word, Report::Kind::timeout},
    {notices::folder_word, Report::Kind::folder},
}};

}  // namespace

Mailbox::Mailbox() : name_("gradwire-" + random_hex(8)), key_(random_hex(16)) {
  constexpr std::string_view action = "open a socket for a worker's notices";
  socket_ = OwnedFd(checked(::socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0), action));
  sockaddr_un address{.sun_family = AF_UNIX};
  const std::size_t size =
      offsetof(sockaddr_un, sun_path) + 1 + name_.copy(&address.sun_path[1], name_.size());
  checked(::bind(fd(), reinterpret_cast<sockaddr*>(&address), size), action);
}

void Mailbox::move_to(int fd) {
  if (fd != socket_.get()) socket_ = OwnedFd(::dup2(socket_.get(), fd));
}

std::optional<Report> Mailbox::receive() {
  std::array<char, 128> notice{};
  for (int reads = 0; reads < most_reads; ++reads) {
    const ssize_t size = ::recv(fd(), notice.data(), notice.size(), 0);
    if (size < 0) break;
    if (const auto report = parse({notice.data(), static_cast<std::size_t>(size)})) return report;
  }
  return std::nullopt;
}

std::optional<Report> Mailbox::parse(std::string_view notice) const {
  if (notice.size() < key_.size() || CRYPTO_memcmp(notice.data(), key_.data(), key_.size()) != 0) return {};
  notice.remove_prefix(key_.size());
  for (const auto& [name, kind] : kinds) {
    const std::string word = fmt::format(" {} ", name);
    if (!notice.starts_with(word)) continue;
    Report report{kind};
    const auto [rest, error] = std::from_chars(notice.begin() + word.size(), notice.end(), report.value);
    if (error == std::errc{} && rest == notice.end()) return report;
  }
  return {};
}

}  // namespace gradwire::launch
