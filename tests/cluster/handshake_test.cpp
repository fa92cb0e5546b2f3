#include "cluster/handshake.hpp"

#include <cstring>

#include "support/catch.hpp"
#include "support/links.hpp"

namespace gradwire::testing {
namespace {

using enum Handshake::State;

const Identity host{.rank = 0, .size = 2, .job = "job", .secret = "secret"};
const Identity guest{.rank = 1, .size = 2, .job = "job", .secret = "secret"};
constexpr Instant start{};
constexpr Instant deadline = start + std::chrono::seconds(1);

wire::Message next_message(Channel& channel, Handshake& other_end) {
  std::optional<wire::Message> message;
  repeat_until([&] { return other_end.progress(start), (message = channel.receive()).has_value(); });
  return *message;
}

std::string outcome_for(const Identity& dialling, int to_rank) {
  LinkPair pair(*tcp_on("127.0.0.1"));
  Handshake dialler(std::move(pair.dialler), dialling, deadline, to_rank, 7);
  Handshake acceptor(std::move(pair.acceptor), host, deadline);
  repeat_until([&] { return acceptor.progress(start), dialler.progress(start) != running; });
  CHECK(acceptor.progress(start) == dialler.progress(start));
  return dialler.progress(start) == accepted ? "accepted" : dialler.failure();
}

TEST_CASE("a handshake needs the right job, rank and secret") {
  CHECK(outcome_for(guest, 0) == "accepted");
  CHECK_THAT(outcome_for(guest, 1), has_text("another rank"));
  CHECK_THAT(outcome_for({1, 2, "other job", "secret"}, 0), has_text("different jobs"));
  CHECK_THAT(outcome_for({1, 2, "job", "guess"}, 0), has_text("different secrets"));
  CHECK_THAT(outcome_for({1, 2, "job", ""}, 0), has_text("different secrets"));
}

TEST_CASE("a listener that only echoes the dialler's proof is refused") {
  LinkPair pair(*tcp_on("127.0.0.1"));
  Handshake dialler(std::move(pair.dialler), guest, deadline, 0, control_context);
  Channel listener(std::move(pair.acceptor));
  REQUIRE(next_message(listener, dialler).has_hello());
  wire::Message reply;
  reply.set_challenge(make_nonce());
  listener.send(reply);
  reply.set_welcome(next_message(listener, dialler).proof());
  listener.send(reply);
  repeat_until([&] { return dialler.progress(start) != running; });
  CHECK(dialler.progress(start) == refused);
}

TEST_CASE("a silent link is given up at the deadline") {
  LinkPair pair(*tcp_on("127.0.0.1"));
  Handshake acceptor(std::move(pair.acceptor), host, deadline);
  CHECK(acceptor.progress(start) == running);
  CHECK(acceptor.progress(deadline) == broken);
}

TEST_CASE("control messages of another version, too long or damaged are rejected by name") {
  const auto complaint_about = [](std::uint32_t version, std::size_t bytes) {
    std::vector<std::byte> payload(bytes, std::byte{0xff});
    Transfer transfer{.bytes = payload};
    std::memcpy(transfer.envelope.data(), "gradwire control", 16);
    std::memcpy(&transfer.envelope[20], &version, sizeof version);
    LinkPair pair(*tcp_on("127.0.0.1"));
    Channel channel(std::move(pair.acceptor));
    pair.dialler->send(transfer);
    repeat_until([&] { return pair.dialler->progress(), channel.receive() || !channel.failure().empty(); });
    return channel.failure();
  };
  CHECK_THAT(complaint_about(99, 0), has_text("version 99") && has_text("version 6"));
  CHECK_THAT(complaint_about(6, max_control_bytes + 1), has_text("65537 bytes; the limit is 65536"));
  CHECK_THAT(complaint_about(6, 10), has_text("damaged"));
}

}  // namespace
}  // namespace gradwire::testing
