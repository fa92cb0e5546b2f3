#include "cluster/carriers.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/fail.hpp"
#include "transport/user_module.hpp"

namespace gradwire {
namespace {

constexpr std::array<std::string_view, 6> choices{"auto", "rdma", "shm", "tcp", "verbs", "ucx"};

// Loading UCX changes the whole process, so that happens only on request.
bool allows(std::string_view choice, std::string_view transport) {
  if (choice == "auto") return transport != "ucx";
  if (choice == "rdma") return transport == "shm" || transport == "verbs";
  return choice == transport;
}

Carrier open(std::string_view name, const TransportSetup& setup, bool carries_payloads) {
  std::unique_ptr<Transport> transport = open_transport(name, setup);
  std::unique_ptr<Listener> listener = transport->listen();
  return {std::move(transport), std::move(listener), carries_payloads};
}

}  // namespace

void check_transport_name(std::string_view choice) {
  if (std::ranges::count(choices, choice) == 0 && !is_module_path(choice)) {
    fail("there is no transport \"{}\"; choose from {}, or give a module's path, with a / in it", choice,
         fmt::join(choices, ", "));
  }
}

std::vector<Carrier> open_carriers(std::string_view choice, const TransportSetup& setup,
                                   std::vector<Omission>& omissions) {
  std::vector<Carrier> carriers;
  std::vector<std::string_view> names(transport_names.begin(), transport_names.end());
  if (is_module_path(choice)) names = {choice};
  for (const std::string_view name : names) {
    if (name == "tcp" || !allows(choice, name)) continue;
    try {
      carriers.push_back(open(name, setup, true));
    } catch (const InvalidArgument&) {
      throw;
    } catch (const Error& error) {
      if (choice == name)
        fail<Error>("the transport {} was named, but cannot be used: {}", name, error.what());
      const bool absent = dynamic_cast<const Absent*>(&error) != nullptr && !setup.rdma.hca;
      omissions.push_back({std::string(name), error.what(), absent});
    }
  }
  carriers.push_back(open("tcp", setup, allows(choice, "tcp")));
  return carriers;
}

}  // namespace gradwire
