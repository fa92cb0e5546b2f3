// The promises of gradwire/transport.hpp, checked on the transport that support/candidate.hpp gives.

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <future>
#include <random>
#include <thread>

#include "base/mapping.hpp"
#include "support/candidate.hpp"
#include "support/catch.hpp"
#include "support/conduits.hpp"
#include "support/expect.hpp"
#include "support/links.hpp"
#include "transport/catalogue.hpp"
#include "transport/handle.hpp"
#include "transport/rdma/options.hpp"

namespace gradwire::testing {
namespace {

using Bytes = std::vector<std::byte>;
using enum Transfer::State;

// More than any transport holds in buffers of its own.
constexpr std::size_t huge = std::size_t{24} << 20;

Bytes pattern(std::size_t size, std::size_t seed) {
  Bytes bytes(size);
  for (std::size_t i = 0; i < size; i += 1 + i / 4096) bytes[i] = static_cast<std::byte>(i * 31 + seed + 1);
  return bytes;
}

Envelope envelope_for(std::size_t seed) {
  Envelope envelope{};
  std::ranges::copy(pattern(envelope.size(), seed), envelope.begin());
  return envelope;
}

/// The transport of one end. GW_TEST_HOST replaces 127.0.0.1, and GW_TEST_CONDUIT puts its links into
/// conduits.
std::unique_ptr<Transport> open_candidate(int end) {
  const auto host = environment("GW_TEST_HOST");
  try {
    if (host) tcp_on(host->c_str())->listen();
  } catch (const Error& error) {
    std::fprintf(stderr, "skipped: %s\n", error.what());
    std::_Exit(77);
  }
  std::unique_ptr<Transport> transport = open_transport(
      candidate_transports().front(),
      {Address::resolve({host.value_or("127.0.0.1")}).front(), rdma::complete({.hca = candidate_hca(end)})});
  if (environment("GW_TEST_CONDUIT")) return std::make_unique<ConduitTransport>(std::move(transport));
  return transport;
}

/// A link that has carried a message each way, with the transports of its ends.
struct OpenLink : LinkPair {
  OpenLink() : OpenLink(open_candidate(0), open_candidate(1)) {}

  OpenLink(std::unique_ptr<Transport> dialling, std::unique_ptr<Transport> accepting)
      : LinkPair(*dialling, *accepting), dialling(std::move(dialling)), accepting(std::move(accepting)) {
    for (const auto& [from, to] : {std::pair{&dialler, &acceptor}, std::pair{&acceptor, &dialler}}) {
      Transfer send;
      Transfer receive;
      (*from)->send(send);
      (*to)->receive(receive);
      finish({&send, &receive});
      INFO(dialler->failure() << " / " << acceptor->failure());
      REQUIRE((send.state == done && receive.state == done));
    }
  }

  std::unique_ptr<Transport> dialling;
  std::unique_ptr<Transport> accepting;
};

/// Drives one link as its real owner does: it sleeps whenever there is no progress.
void sleep_until_ended(Link& link, const Transfer& transfer) {
  const Instant deadline = Clock::now() + std::chrono::seconds(60);
  WaitSet reasons;
  while (transfer.state == pending) {
    if (link.progress()) continue;
    link.watch(reasons);
    reasons.wake_at(deadline);
    reasons.sleep();
    EXPECT(Clock::now() < deadline);
  }
}

struct Registered {
  Registered(Transport& transport, const Bytes& content)
      : file(make_memory_file(content.size())),
        mapping(file, Mapping::Access::write),
        registration(transport.register_memory({mapping.bytes(), file.get()})) {
    std::ranges::copy(content, mapping.bytes().begin());
  }

  Descriptor file;
  Mapping mapping;
  std::unique_ptr<Registration> registration;
};

TEST_CASE(
    "messages of any size arrive whole and in order, both ways at once, with their length and envelope") {
  struct Message {
    Bytes sent, received;
    Transfer send, receive;
  };
  std::vector<std::size_t> sizes{0, 1, 24, 25, 0, 8159, 8160, 8161, 32768, 32769, 3'000'001};
  std::mt19937 random(1);
  while (sizes.size() < 80) sizes.push_back(random() % (1 << random() % 18));
  std::deque<Message> messages;
  const OpenLink pair;
  for (const std::size_t size : sizes) {
    for (const bool forward : {true, false}) {
      Message& message = messages.emplace_back(Message{pattern(size, messages.size()), Bytes(size + 5)});
      message.send = {.bytes = message.sent, .envelope = envelope_for(size)};
      message.receive = {.bytes = message.received};
      (forward ? pair.dialler : pair.acceptor)->send(message.send);
      (forward ? pair.acceptor : pair.dialler)->receive(message.receive);
    }
  }
  for (Message& message : messages) {
    pair.finish({&message.send, &message.receive});
    REQUIRE((message.send.state == done && message.receive.state == done));
    REQUIRE(message.receive.length == message.sent.size());
    REQUIRE((message.receive.envelope == message.send.envelope));
    message.sent.resize(message.received.size());
    REQUIRE((message.received == message.sent));
  }
}

TEST_CASE("a message that is too long is reported with its envelope, and overwrites nothing") {
  Bytes sent = pattern(101, 0);
  Bytes room(100);
  Transfer send{.bytes = sent, .envelope = envelope_for(7)};
  Transfer receive{.bytes = room};
  Transfer later{.bytes = room};
  const OpenLink pair;
  pair.dialler->send(send);
  pair.acceptor->receive(receive);
  pair.acceptor->receive(later);
  pair.finish({&receive, &later});
  CHECK((receive.state == too_long && later.state == failed));
  CHECK((receive.length == 101 && receive.envelope == send.envelope));
  CHECK((room == Bytes(100)));
}

TEST_CASE("what was sent before a link closed still arrives, and then transfers fail") {
  Bytes sent = pattern(1000, 0);
  Bytes room(huge);
  Transfer send{.bytes = sent};
  OpenLink pair;
  pair.dialler->send(send);
  sleep_until_ended(*pair.dialler, send);
  pair.dialler.reset();

  Transfer first{.bytes = room};
  Transfer second{.bytes = room};
  Transfer reply{.bytes = room};
  pair.acceptor->receive(first);
  pair.acceptor->receive(second);
  sleep_until_ended(*pair.acceptor, second);
  pair.acceptor->send(reply);
  sleep_until_ended(*pair.acceptor, reply);
  CHECK((first.state == done && std::ranges::equal(sent, std::span(room).first(1000))));
  CHECK((second.state == failed && reply.state == failed));
  CHECK(!pair.acceptor->failure().empty());
}

TEST_CASE("a cancelled send never arrives as if it were whole, even if its buffer is reused") {
  OpenLink pair;
  const Registered memory(*pair.dialling, pattern(huge, 0));
  Bytes room(huge);
  Transfer send{.bytes = memory.mapping.bytes(), .registration = memory.registration.get()};
  Transfer receive{.bytes = room};
  pair.dialler->send(send);
  pair.dialler->progress();
  REQUIRE(send.state == pending);
  pair.dialler.reset();
  std::ranges::fill(memory.mapping.bytes(), std::byte{0xff});
  pair.acceptor->receive(receive);
  sleep_until_ended(*pair.acceptor, receive);
  CHECK(receive.state == failed);
}

TEST_CASE(
    "memory that the transport registers is sent without staging, from any offset, region after region") {
  const OpenLink pair;
  for (std::size_t round = 0; round < 40; ++round) {
    const Bytes content = pattern(70'000, round);
    const Registered memory(*pair.accepting, content);
    Bytes room(content.size() - round);
    Transfer send{.bytes = memory.mapping.bytes().subspan(round), .registration = memory.registration.get()};
    Transfer receive{.bytes = room};
    pair.acceptor->send(send);
    pair.dialler->receive(receive);
    pair.finish({&send, &receive});
    REQUIRE((send.state == done && !(send.staged && memory.registration)));
    REQUIRE(std::ranges::equal(room, std::span(content).subspan(round)));
  }
}

TEST_CASE("registered and plain memory meet in every combination, and nothing is written beyond a message") {
  constexpr std::size_t margin = 100;
  const OpenLink pair;
  const Bytes content = pattern(9'000'001, 3);
  const Registered source(*pair.dialling, content);
  const Registered target(*pair.accepting, Bytes(content.size() + 2 * margin));
  for (const std::size_t size : {0, 1, 16'384, 16'385, 131'072, 300'007, 9'000'001}) {
    for (const int registered : {0b01, 0b10, 0b11}) {
      CAPTURE(size, registered);
      const std::span<std::byte> room = target.mapping.bytes().first(size + 2 * margin);
      std::ranges::fill(room, std::byte{0xee});
      Transfer send{.bytes = source.mapping.bytes().first(size),
                    .registration = (registered & 1) != 0 ? source.registration.get() : nullptr};
      Transfer receive{.bytes = room.subspan(margin),
                       .registration = (registered & 2) != 0 ? target.registration.get() : nullptr};
      pair.acceptor->receive(receive);
      pair.dialler->send(send);
      pair.finish({&send, &receive});
      REQUIRE((send.state == done && receive.state == done && receive.length == size));
      REQUIRE(std::memcmp(room.data() + margin, content.data(), size) == 0);
      CHECK(std::ranges::count(room.first(margin), std::byte{0xee}) == margin);
      CHECK(std::ranges::count(room.last(margin), std::byte{0xee}) == margin);
      if (send.registration != nullptr && receive.registration != nullptr && size > 100'000)
        CHECK((!send.staged && !receive.staged));
    }
  }
}

TEST_CASE("a cancelled receive is never written to afterwards") {
  OpenLink pair;
  const Registered source(*pair.dialling, pattern(huge, 0));
  const Registered target(*pair.accepting, Bytes(huge));
  Transfer send{.bytes = source.mapping.bytes(), .registration = source.registration.get()};
  Transfer receive{.bytes = target.mapping.bytes(), .registration = target.registration.get()};
  pair.acceptor->receive(receive);
  pair.dialler->send(send);
  repeat_until([&] {
    pair.dialler->progress();
    pair.acceptor->progress();
    return receive.bytes[0] != std::byte{0};
  });
  pair.acceptor.reset();
  std::ranges::fill(receive.bytes, std::byte{0});
  sleep_until_ended(*pair.dialler, send);
  CHECK(std::memcmp(receive.bytes.data(), Bytes(huge).data(), huge) == 0);
}

TEST_CASE("messages that wait for their receives do not hold up the other direction") {
  std::deque<Transfer> early(200);
  Bytes small = pattern(3000, 1);
  Bytes sent = pattern(500'000, 2);
  Bytes room(sent.size());
  Transfer send{.bytes = sent};
  Transfer receive{.bytes = room};
  const OpenLink pair;
  for (Transfer& transfer : early) pair.dialler->send(transfer = {.bytes = small});
  for (int round = 0; round < 20; ++round) {
    pair.dialler->receive(receive);
    pair.acceptor->send(send);
    pair.finish({&send, &receive});
    REQUIRE((receive.state == done && room == sent));
  }
  for (const Transfer& transfer : early) {
    pair.acceptor->receive(receive);
    pair.finish({&transfer, &receive});
    REQUIRE((transfer.state == done && receive.length == small.size()));
  }
}

TEST_CASE("a transport that says so shows a reader each byte once, and writes none") {
  if (!open_candidate(0)->capabilities().shows_in_place) return;
  struct Collector final : PieceReader {  // NOLINT(*-virtual-class-destructor): it is final
    void read(std::size_t offset, std::span<const std::byte> piece) override {
      if (offset == seen.size() && offset % 64 == 0) seen.insert(seen.end(), piece.begin(), piece.end());
    }
    Bytes seen;
  } collector;
  Bytes sent(100'000, std::byte{9});
  Transfer send{.bytes = sent};
  Transfer receive{.bytes = {static_cast<std::byte*>(nullptr), sent.size()}, .reader = &collector};
  const OpenLink pair;
  pair.dialler->send(send);
  pair.acceptor->receive(receive);
  pair.finish({&send, &receive});
  CHECK((collector.seen == sent));
}

TEST_CASE("two threads that sleep at every chance never miss a wake-up") {
  const OpenLink pair;
  const auto rally = [](Link& link, int serves_on) {
    Bytes ball(std::size_t{2} << 20);
    for (int stroke = 0; stroke < 1000; ++stroke) {
      Transfer transfer{.bytes = std::span(ball).first(stroke % 101 == 0 ? ball.size() : 8)};
      stroke % 2 == serves_on ? link.send(transfer) : link.receive(transfer);
      sleep_until_ended(link, transfer);
      EXPECT(transfer.state == done);
    }
  };
  auto other = std::async(std::launch::async, rally, std::ref(*pair.acceptor), 0);
  CHECK_NOTHROW(rally(*pair.dialler, 1));
  CHECK_NOTHROW(other.get());
}

TEST_CASE("where a handle holds a secret, nothing passes without it") {
  const std::unique_ptr<Transport> transport = open_candidate(0);
  const std::unique_ptr<Listener> listener = transport->listen();
  Handle handle = listener->handle();
  if (printable_part(handle) == handle) return;
  handle.back() ^= 1;
  const std::unique_ptr<Link> stranger = transport->connect(handle);
  std::unique_ptr<Link> host;
  repeat_until([&] { return (host = listener->accept()) != nullptr; });
  Transfer send;
  Transfer receive;
  stranger->send(send);
  host->receive(receive);
  repeat_until([&] {
    stranger->progress();
    host->progress();
    return receive.state != pending;
  });
  CHECK(receive.state == failed);
  host.reset();
  sleep_until_ended(*stranger, send);
  CHECK(send.state == failed);
  CHECK_THAT(stranger->failure(), !has_text("protocol"));  // it was sent nothing, not even the right ticket
}

TEST_CASE("a listener wakes whoever sleeps on it, and all that a transport has made outlives it") {
  Bytes room(100'000);
  std::unique_ptr<Transport> dialling = open_candidate(0);
  const Registered memory(*dialling, pattern(room.size(), 0));
  const std::unique_ptr<Listener> listener = open_candidate(1)->listen();
  const std::unique_ptr<Link> dialler = std::exchange(dialling, nullptr)->connect(listener->handle());
  Transfer send{.bytes = memory.mapping.bytes(), .registration = memory.registration.get()};
  Transfer receive{.bytes = room};
  dialler->send(send);
  auto sender = std::async(std::launch::async, [&] { sleep_until_ended(*dialler, send); });

  const Instant deadline = Clock::now() + std::chrono::seconds(60);
  std::unique_ptr<Link> acceptor;
  for (WaitSet reasons; !acceptor && Clock::now() < deadline; acceptor = listener->accept()) {
    listener->watch(reasons);
    reasons.wake_at(deadline);
    reasons.sleep();
  }
  REQUIRE(Clock::now() < deadline);
  acceptor->receive(receive);
  sleep_until_ended(*acceptor, receive);
  sender.get();
  CHECK((send.state == done && std::ranges::equal(room, memory.mapping.bytes())));
}

TEST_CASE("a handle is short, and a link that is never accepted fails") {
  const std::unique_ptr<Transport> transport = open_candidate(0);
  const std::unique_ptr<Listener> listener = transport->listen();
  CHECK(listener->handle().size() <= max_handle_bytes);
  CHECK(listener->accept() == nullptr);

  std::unique_ptr<Listener> doomed = transport->listen();
  const std::unique_ptr<Link> link = transport->connect(doomed->handle());
  doomed.reset();
  Transfer receive;
  link->receive(receive);
  sleep_until_ended(*link, receive);
  CHECK(receive.state == failed);
}

TEST_CASE("either end may go at any stage of setting a link up") {
  constexpr int most_turns = 24;
  const std::unique_ptr<Transport> dialling = open_candidate(0);
  const std::unique_ptr<Transport> accepting = open_candidate(1);
  for (int turns = 0; turns < most_turns; ++turns) {
    for (const bool dialler_goes : {false, true}) {
      Transfer receive;
      LinkPair pair(*dialling, *accepting);
      for (int turn = 0; turn < turns; ++turn) {
        (turn % 2 == 0 ? pair.dialler : pair.acceptor)->progress();
        std::this_thread::sleep_for(std::chrono::milliseconds{2});
      }
      (dialler_goes ? pair.dialler : pair.acceptor).reset();
      Link& survivor = dialler_goes ? *pair.acceptor : *pair.dialler;
      survivor.receive(receive);
      sleep_until_ended(survivor, receive);
      CHECK(receive.state == failed);
    }
  }
}

}  // namespace
}  // namespace gradwire::testing
