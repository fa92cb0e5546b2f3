#include "transport/tcp/address.hpp"

#include <gradwire/error.hpp>

#include "support/catch.hpp"

namespace gradwire {
namespace {

TEST_CASE("host and port are read as they are written") {
  for (const char* text : {"node-7.example:1", "127.0.0.1:29500", "[::1]:65535"}) {
    CHECK(HostPort::parse(text).text() == text);
  }
  CHECK(HostPort::parse("[::1]:80").host == "::1");
  for (const char* text :
       {"", "node", "node:", ":80", "node:0", "node:65536", "node:-1", "node:80x", "::1:80", "[::1]"}) {
    CAPTURE(text);
    CHECK_THROWS_AS(HostPort::parse(text), InvalidArgument);
  }
}

TEST_CASE("all of 127.0.0.0/8 is loopback") {
  CHECK(Address::numeric({"127.0.1.1"})->is_loopback());
  CHECK(Address::numeric({"::1"})->is_loopback());
  CHECK(!Address::numeric({"198.51.100.1"})->is_loopback());
  CHECK(!Address::numeric({"localhost"}));
  CHECK(Address::of_interface("lo", AF_INET).is_loopback());
}

}  // namespace
}  // namespace gradwire
