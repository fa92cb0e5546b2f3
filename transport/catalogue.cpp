#include "transport/catalogue.hpp"

#include "transport/shm/shm_transport.hpp"
#include "transport/tcp/tcp_transport.hpp"
#include "transport/user_module.hpp"

namespace gradwire {

const TransportModule& load_transport_module(std::string_view name) {
  using Entry = const TransportModule* (*)();
  return *reinterpret_cast<Entry>(load_module(name, "gradwire_transport_module"))();
}

std::unique_ptr<Transport> open_transport(std::string_view name, const TransportSetup& setup) {
  if (name == "shm") return make_shm_transport();
  if (name == "tcp") return make_tcp_transport(setup.local, setup.exposure);
  if (is_module_path(name)) return open_user_transport(name, setup);
  return load_transport_module(name).open(setup);
}

}  // namespace gradwire
