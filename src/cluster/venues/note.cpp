#include "cluster/venues/note.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <span>
#include <sstream>
#include <utility>

#include "base/host.hpp"
#include "cluster/handshake.hpp"
#include "transport/tcp/tcp_transport.hpp"

namespace gradwire {
namespace {

// A note is "HEADING TOKEN SECRET PORT ADDRESS,ADDRESS,... AUTHOR".
constexpr std::string_view heading = "gradwire-rendezvous-1";
constexpr std::string_view no_secret = "-";
// A node of Kubernetes can have thousands. Its own come first.
constexpr std::size_t most_addresses = 16;

struct Whereabouts {
  Address listening;
  std::vector<Address> candidates;
};

Whereabouts choose_addresses(const JobConfig& config) {
  if (config.exposure.advertised) return {Address::any(0), {*config.exposure.advertised}};
  if (!config.network_interface.empty()) {
    const Address named = Address::of_interface(config.network_interface, AF_INET);
    return {named, {named}};
  }
  if (config.venue.is_on_one_host) return {Address::loopback(), {Address::loopback()}};
  std::vector<Address> candidates = Address::of_this_host();
  candidates.insert(candidates.begin(), Address::loopback());
  while (candidates.size() > most_addresses) candidates.pop_back();
  return {Address::any(0), std::move(candidates)};
}

}  // namespace

std::optional<Note> Note::parse(std::string_view text) {
  Note note;
  std::istringstream words{std::string(text)};
  std::string first;
  std::string hosts;
  words >> first >> note.token >> note.secret >> note.port >> hosts >> std::ws;
  if (!std::getline(words, note.author) || first != heading || note.port == 0) return std::nullopt;
  if (note.secret == no_secret) note.secret.clear();
  std::istringstream list(hosts);
  for (std::string host; std::getline(list, host, ',');) {
    const std::optional<Address> address = Address::numeric({host});
    if (!address || note.addresses.size() == most_addresses) return std::nullopt;
    note.addresses.push_back(*address);
  }
  return note;
}

std::string Note::text() const {
  std::vector<std::string> hosts;
  hosts.reserve(addresses.size());
  for (const Address& address : addresses) hosts.push_back(address.host_port().host);
  std::string line = fmt::format("{} {} {} {} {} {}", heading, token, secret.empty() ? no_secret : secret,
                                 port, fmt::join(hosts, ","), author);
  std::ranges::replace_if(
      line, [](char letter) { return letter < ' ' || letter > '~'; }, '?');
  return line;
}

Identity Note::credentials(Identity self) const {
  self.job = token + self.job;
  if (self.secret.empty()) self.secret = secret;
  return self;
}

Appointment host_meeting(const JobConfig& config, std::string secret) {
  auto [listening, candidates] = choose_addresses(config);
  std::unique_ptr<Listener> listener = make_tcp_transport(listening, config.exposure)->listen();
  const std::uint16_t port = HostPort::parse(listener->handle()).port;
  const Address own = listening.is_unspecified() ? Address::loopback() : listening;
  return {{to_hex(make_nonce()), std::move(secret), port, std::move(candidates), describe_this_process()},
          {own.host_port().host, port},
          std::move(listener)};
}

std::string secret_to_share(const JobConfig& config) {
  return config.identity.secret.empty() ? to_hex(make_nonce() + make_nonce()) : "";
}

std::string to_hex(std::string_view bytes) {
  return fmt::format("{:02x}", fmt::join(std::as_bytes(std::span{bytes}), ""));
}

}  // namespace gradwire
