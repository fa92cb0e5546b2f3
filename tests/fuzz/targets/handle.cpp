// What a listener is reached by.

#include "fuzz/target.hpp"
#include "transport/tcp/address.hpp"

namespace gradwire::fuzz {
namespace {

void run(std::string_view input) {
  const HostPort place = HostPort::parse(input);
  expect(!place.host.empty() && place.port > 0, "there is a host and a port");
  if (const std::optional<Address> address = Address::numeric(place))
    expect(HostPort::parse(address->text()).port == place.port, "an address survives being written");
}

const Named target("handle", run);

}  // namespace
}  // namespace gradwire::fuzz
