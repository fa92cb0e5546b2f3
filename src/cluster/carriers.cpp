#include "cluster/carriers.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/fail.hpp"
#include "base/log.hpp"
#include "transport/shm/shm_transport.hpp"
#include "transport/tcp/tcp_transport.hpp"

namespace gradwire {
namespace {

constexpr std::array<std::string_view, 3> choices{"auto", "shm", "tcp"};

Carrier open(std::unique_ptr<Transport> transport, std::string_view choice) {
  auto listener = transport->listen();
  const bool chosen = choice == "auto" || choice == transport->name();
  return {std::move(transport), std::move(listener), chosen};
}

}  // namespace

void check_transport_name(std::string_view choice) {
  if (std::ranges::count(choices, choice) == 0) {
    fail("there is no transport \"{}\"; choose from {}", choice, fmt::join(choices, ", "));
  }
}

std::vector<Carrier> open_carriers(std::string_view choice, const Address& local) {
  std::vector<Carrier> carriers;
  for (const auto make_transport : {make_shm_transport}) {
    std::unique_ptr<Transport> transport = make_transport();
    const std::string name(transport->name());
    if (choice != "auto" && choice != name) continue;
    try {
      carriers.push_back(open(std::move(transport), choice));
    } catch (const Error& error) {
      if (choice == name)
        fail<Error>("the transport {} was named, but cannot be used: {}", name, error.what());
      log(LogLevel::warning, "going on without the transport {}: {}", name, error.what());
    }
  }
  carriers.push_back(open(make_tcp_transport(local), choice));
  return carriers;
}

}  // namespace gradwire
