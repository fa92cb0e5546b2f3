// Over real sockets: one process that misbehaves, or comes at a bad moment, costs a job no more than itself.

#include <atomic>
#include <chrono>
#include <future>
#include <latch>
#include <thread>
#include <vector>

#include "cluster/council/chamber.hpp"
#include "cluster/council/steady_listener.hpp"
#include "cluster/rendezvous.hpp"
#include "cluster/session.hpp"
#include "collective/backstage.hpp"
#include "support/catch.hpp"
#include "support/errors.hpp"
#include "support/ranks.hpp"
#include "support/wait_until.hpp"

namespace gradwire {
namespace {

using namespace std::chrono_literals;
using testing::run_ranks;
using testing::run_unlike_ranks;
using testing::wait_until;

void await_failure(const Communicator& world) {
  wait_until([&] { return Backstage::session(world)->has_failed(); });
}

TEST_CASE("a communicator that is closed refuses to be duplicated") {
  Communicator world = Communicator::connect({.rank = 0, .size = 1});
  world.close();
  CHECK_THAT(error_of<Cancelled>([&] { (void)world.duplicate(); }), has_text("closed"));
}

TEST_CASE("a rank that dies between the rendezvous and its first heartbeat is lost without a timeout") {
  const testing::ReservedPort port;
  const auto options = [&](int rank) {
    return ConnectOptions{.rank = rank, .size = 2, .rendezvous = port.address(), .peer_timeout = 1min};
  };
  auto doomed = std::async(std::launch::async, [&] {
    JobConfig config = JobConfig::from(options(1));
    meet(config);
  });
  Communicator world = Communicator::connect(options(0));
  doomed.get();
  CHECK_THAT(error_of<PeerLost>([&] { world.barrier(); }), has_text("cannot reach it"));
}

TEST_CASE("a rank that gives up a gathering tells the others of a loss") {
  int remaining = 0;
  Fault heard;
  run_ranks(2, [&](Communicator& world) {
    if (world.rank() == 0) {
      remaining = world.shrink().size();
      return;
    }
    // Half of shrink(), so that this rank can leave the council and still listen.
    std::shared_ptr<Chamber> chamber = Backstage::session(world)->hand_over_chamber();
    const JobConfig config = chamber->regroup(Chamber::Wish::shrink, {}, "shrink", Clock::now() + 60s).config;
    const auto session = std::make_shared<Session>(config, meet_again(config, nullptr), nullptr);
    const Communicator next = Backstage::open(session);
    session->await_neighbours("shrink");
    chamber.reset();
    await_failure(next);
    heard = session->fault();
  });
  CHECK(heard.kind == Fault::Kind::lost);
  CHECK(heard.rank == 1);
  CHECK(remaining == 1);
}

TEST_CASE("a majority goes on without a rank that never calls, also if that is rank 0") {
  const int late = GENERATE(0, 2);
  std::vector<std::string> outcomes(3);
  std::latch gone_on(2);
  run_ranks(3,
            [&](Communicator& world) {
              if (world.rank() == late) gone_on.wait();
              outcomes[world.rank()] = error_of<Error>([&] { world.shrink().barrier(); });
              if (world.rank() != late) gone_on.count_down();
            },
            {.join_timeout = 4s});
  CHECK_THAT(outcomes[late], has_text("gone on without this process"));
  CHECK(outcomes[1] == "no error");
  CHECK(outcomes[2 - late] == "no error");
}

TEST_CASE("nobody waits for a rank that has given up, though its process lives on") {
  const std::string way = GENERATE("abort", "interrupted barrier", "interrupted shrink");
  CAPTURE(way);
  std::atomic<bool> is_interrupted = false;
  std::latch given_up(1);
  std::latch gone_on(1);
  std::string own;
  std::string other;
  const auto body = [&](Communicator& world) {
    if (world.rank() == 0) {
      given_up.wait();
      other = error_of<Error>([&] {
        if (error_of<PeerLost>([&] { world.barrier(); }) == "no error") throw Error("no loss");
        world.shrink().barrier();
      });
      return gone_on.count_down();
    }
    if (way == "abort") world.abort("enough");
    is_interrupted = way != "abort";
    own = error_of<Cancelled>([&] { way == "interrupted shrink" ? (void)world.shrink() : world.barrier(); });
    given_up.count_down();
    gone_on.wait();
  };
  run_unlike_ranks(2, body, [&](int rank) {
    return ConnectOptions{.join_timeout = 10s, .stall_timeout = 10s, .interrupted = [&, rank] {
                            return rank == 1 && is_interrupted;
                          }};
  });
  CHECK(own != "no error");
  CHECK(other == "no error");
}

TEST_CASE("a seat's listener outlasts a lack of descriptors") {
  struct Exhausted final : Listener {
    [[nodiscard]] Handle handle() const override { return "here"; }
    std::unique_ptr<Link> accept() override { throw Error("too many open files"); }
    void watch(WaitSet& /*reasons*/) override {}
  };
  CHECK(make_steady(std::make_unique<Exhausted>())->accept() == nullptr);
}

/// As when this rank's fabric is dead: it dials, and so it is the one that notices.
void accuse_until_left_out(Communicator& world) {
  while (world.size() > 1) {
    Backstage::session(world)->report_broken_link(0, "the fabric is dead");
    await_failure(world);
    world = world.shrink();
  }
}

int size_once_calm(Communicator& world) {
  while (error_of<PeerLost>([&] { world.barrier(); }) != "no error") world = world.shrink();
  return world.size();
}

TEST_CASE("a rank that can reach nobody has one other left out, and then itself") {
  std::vector<std::string> errors(4);
  std::vector<int> sizes(4);
  run_ranks(4, [&](Communicator& world) {
    const int first_rank = world.rank();
    errors[first_rank] = error_of<Error>([&] {
      if (first_rank == 3) return accuse_until_left_out(world);
      sizes[first_rank] = size_once_calm(world);
    });
  });
  CHECK(sizes == std::vector{0, 2, 2, 0});
  CHECK_THAT(errors[3], has_text("gone on without this process"));
}

/// The processes of elastic jobs at one port.
class Site {
 public:
  explicit Site(int founders) : founders_(founders) {}

  [[nodiscard]] Communicator connect(int rank, ConnectOptions options = {.transport = "tcp"}) const {
    options.rank = rank;
    options.size = founders_;
    options.rendezvous = port_.address();
    options.join_timeout = 20s;
    options.elastic = true;
    return Communicator::connect(options);
  }

  /// Returns once all founders have connected. Each then runs `body` on a thread of its own.
  std::vector<std::future<int>> found(const std::function<int(Communicator&)>& body) const {
    std::vector<std::future<Communicator>> worlds;
    std::vector<std::future<int>> results;
    worlds.reserve(founders_);
    results.reserve(founders_);
    for (int rank = 0; rank < founders_; ++rank)
      worlds.push_back(std::async(std::launch::async, [this, rank] { return connect(rank); }));
    for (std::future<Communicator>& world : worlds)
      results.push_back(std::async(
          std::launch::async, [body](Communicator own) { return body(own); }, world.get()));
    return results;
  }

 private:
  testing::ReservedPort port_;
  int founders_;
};

void admit(Communicator& world) {
  for (int waiting = 0; waiting == 0; std::this_thread::sleep_for(5ms)) {
    waiting = world.newcomers();
    world.broadcast(std::span{&waiting, 1});
  }
  world = world.grow();
}

TEST_CASE("a newcomer with other settings fails alone, and the next one joins") {
  const auto [options, cause] = GENERATE(table<ConnectOptions, std::string>({
      {{.transport = "verbs", .rdma = {.hca = "no_such_adapter"}}, "connect: the transport verbs was named"},
      {{.transport = "shm"}, "no transport joins"},
      {{.transport = "tcp", .algorithm = "ring"}, "ring"},
  }));
  const Site site(2);
  auto sizes = site.found([](Communicator& world) {
    while (world.size() == 2) admit(world);
    return size_once_calm(world);
  });
  const ConnectOptions& unfit = options;
  // The members may be quicker to leave it out than it is to read the cause.
  CHECK_THAT(error_of<Error>([&] { (void)site.connect(1, unfit).grow(); }),
             has_text(cause) || has_text("gone on without"));
  Communicator world = site.connect(1).grow();
  CHECK(size_once_calm(world) == 3);
  for (std::future<int>& size : sizes) CHECK(size.get() == 3);
}

TEST_CASE("a newcomer that can reach nobody has no member left out") {
  const Site site(2);
  std::latch admitted(2);
  auto sizes = site.found([&](Communicator& world) {
    admit(world);
    admitted.count_down();
    return size_once_calm(world);
  });
  Communicator world = site.connect(1).grow();
  admitted.wait();
  CHECK_THAT(error_of<Error>([&] { accuse_until_left_out(world); }), has_text("gone on without"));
  for (std::future<int>& size : sizes) CHECK(size.get() == 2);
}

TEST_CASE("the only founder of a job that has grown is a newcomer when it starts again") {
  const Site site(1);
  auto founder = site.found([](Communicator& world) {
    admit(world);
    const int size = size_once_calm(world);
    world.close();
    return size;
  });
  Communicator heir = site.connect(0).grow();
  heir.barrier();
  REQUIRE(founder[0].get() == 2);
  CHECK(site.connect(0).is_newcomer());
}

TEST_CASE("ranks that close and connect again start a new job, though one of them is slow") {
  const int slow = GENERATE(0, 1, 2);
  const Site site(3);
  auto sizes = site.found([&](Communicator& world) {
    const int rank = world.rank();
    world.barrier();
    if (rank == slow) std::this_thread::sleep_for(500ms);
    world.close();
    return site.connect(rank).size();
  });
  for (std::future<int>& size : sizes) CHECK(size.get() == 3);
}

}  // namespace
}  // namespace gradwire
