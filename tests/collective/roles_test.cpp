// Jobs with servers, and communicators of some of the workers, with ranks as threads.

#include <latch>
#include <numeric>
#include <semaphore>

#include "cluster/session.hpp"
#include "collective/backstage.hpp"
#include "support/catch.hpp"
#include "support/expect.hpp"
#include "support/outcomes.hpp"

namespace gradwire::testing {
namespace {

using namespace std::chrono_literals;

void stand_by(Communicator& world) { Backstage::stand_by_if_server(world); }

int sum_of(Communicator& world, int value) {
  world.allreduce(std::span(&value, 1));
  return value;
}

/// A context that makes no calls, as the parameter server's are.
class Bystander final : Participant {
 public:
  Bystander(Communicator& world, std::uint64_t context)
      : session(*Backstage::session(world)), context_(context) {
    session.open(context, *this);
  }
  ~Bystander() override { session.close(context_); }

  /// Asks again only when woken.
  void await(const std::function<bool()>& condition) {
    while (!condition()) EXPECT(woken_.try_acquire_for(60s));
  }

  void await_link(std::uint64_t context, int peer) {
    await([&] { return session.take_connection(context, peer).has_value(); });
  }

  Session& session;

 private:
  [[nodiscard]] Activity activity() const override { return {}; }
  void wake() override { woken_.release(); }

  std::uint64_t context_;
  std::counting_semaphore<> woken_{0};
};

TEST_CASE("collectives cover the workers, and tell a server how to serve") {
  const int workers = GENERATE(1, 3);
  const auto work = [&](Communicator& world) {
    EXPECT(world.role() == Role::worker && world.size() == workers && world.servers() == 2);
    EXPECT(sum_of(world, 1) == workers);
    world.barrier_async().wait();
    EXPECT(world.describe(workers + 1).starts_with("server 1 ("));
    EXPECT(outcome_of([&] { (void)world.describe(workers + 2); }).starts_with("InvalidArgument"));
  };
  const auto serve = [&](Communicator& world) {
    EXPECT(world.role() == Role::server && world.rank() == -1 && world.size() == workers);
    for (const std::string& outcome :
         {outcome_of([&] { world.barrier(); }), outcome_of([&] { (void)world.duplicate(); }),
          outcome_of([&] { (void)world.split(0); }), outcome_of([&] { (void)world.allocate(8); })}) {
      EXPECT(outcome.ends_with("if (world.role() == gw::Role::server) return gw::serve(world);"));
    }
    stand_by(world);
  };
  run_job(workers, 2, work, serve);
}

TEST_CASE("a server gets the links that were made before it asked", "[each transport]") {
  constexpr std::uint64_t between_servers = 7;
  std::latch workers_have_dialled(2);
  std::latch server_has_dialled(1);
  std::latch server_has_all(1);
  const auto work = [&](Communicator& world) {
    const std::uint64_t context = Backstage::new_context(world);
    Bystander client(world, context);
    client.await_link(context, 2);
    client.await_link(side_of(context), 2);
    workers_have_dialled.count_down();
    server_has_all.wait();  // a link that is closed before its receipts' connection is made never arrives
  };
  const auto serve = [&](Communicator& world) {
    const int rank = Backstage::session(world)->config().identity.rank;
    if (rank == 2) server_has_dialled.wait();
    if (rank == 2) workers_have_dialled.wait();
    Bystander server(world, between_servers);
    server.await_link(between_servers, 5 - rank);
    if (rank == 3) server_has_dialled.count_down();
    std::multiset<int> peers;
    server.await([&] {
      for (const Session::Arrival& arrival : server.session.take_arrivals()) peers.insert(arrival.peer);
      return rank == 3 || peers.size() == 4;
    });
    if (rank == 2) server_has_all.count_down();
    EXPECT(rank == 3 || (peers.count(0) == 2 && peers.count(1) == 2));
    server.await([&] { return server.session.workers_have_left(); });
  };
  run_job(2, 2, work, serve, {.transport = GENERATE(from_range(candidate_transports()))});
}

TEST_CASE("a retirement wakes workers and servers, and the retired server fails alone") {
  std::string outcome;
  std::latch all_know(3);
  const auto await_retirement = [&](Communicator& world) {
    Bystander bystander(world, 7);
    bystander.await([&] { return bystander.session.retired_servers() == 1; });
    EXPECT(bystander.session.is_retired(3) && !bystander.session.is_retired(2) &&
           !bystander.session.is_retired(0));
    all_know.arrive_and_wait();
  };
  const auto work = [&](Communicator& world) {
    if (world.rank() == 1) Backstage::session(world)->report_broken_link(3, "a test says so");
    await_retirement(world);
    EXPECT(sum_of(world, 1) == 2);
  };
  const auto serve = [&](Communicator& world) {
    if (Backstage::session(world)->config().identity.rank == 2)
      return await_retirement(world), stand_by(world);
    outcome = outcome_of([&] { stand_by(world); });
  };
  run_job(2, 2, work, serve, {.replicas = 2});
  CHECK_THAT(outcome, has_text("PeerLost 3") && has_text("replaced, and the job goes on") &&
                          has_text("a test says so"));
}

TEST_CASE("options that describe no job are refused") {
  const auto outcome = [](const ConnectOptions& options) {
    return outcome_of([&] { Communicator::connect(options); });
  };
  CHECK_THAT(outcome({.role = Role::server}), has_text("the job has none"));
  CHECK_THAT(outcome({.role = Role::server, .servers = 2}), has_text("which is this one"));
  CHECK_THAT(outcome({.rank = 2, .size = 4, .role = Role::server, .servers = 2}),
             has_text("server 2 is outside"));
  CHECK_THAT(outcome({.servers = -1}), has_text("servers is -1"));
  CHECK_THAT(outcome({.servers = 3, .replicas = 3}), has_text("must be 1 or 2"));
  CHECK_THAT(outcome({.servers = 1, .replicas = 2}), has_text("needs at least two servers"));
}

TEST_CASE("split numbers the ranks by key, and its parts do all that a communicator does",
          "[each transport]") {
  const auto work = [](Communicator& world) {
    const int rank = world.rank();
    Communicator part = world.split(rank % 3 == 0 ? -5 : 8, rank < 3 ? 1 : 0);
    const std::vector<int> expected = rank % 3 == 0 ? std::vector{3, 6, 0} : std::vector{4, 5, 1, 2};
    EXPECT(Backstage::members(part) == expected && expected.at(part.rank()) == rank);
    EXPECT(part.describe(part.rank()) == world.describe(rank) && part.servers() == 1);

    std::vector<int> gathered(part.size());
    gathered[part.rank()] = rank;
    part.allgather(std::span(gathered));
    EXPECT(gathered == expected);
    int root = rank;
    part.duplicate().broadcast(std::span(&root, 1), 1);
    EXPECT(root == expected[1]);

    const RegisteredMemory memory = part.allocate(400'000);
    std::ranges::fill(memory.as<int>(), rank);
    Work sum = part.allreduce_async(memory.as<int>());
    EXPECT(sum_of(world, 1) == 7);
    sum.wait();
    EXPECT(std::ranges::count(memory.as<int>(), std::reduce(expected.begin(), expected.end())) == 100'000);

    Communicator pair = part.split(part.rank() / 2);
    part.close();
    world.close();
    EXPECT(sum_of(pair, rank) == std::array{0, 3, 3, 9, 9, 9, 9}.at(rank));
  };
  run_job(7, 1, work, stand_by, {.transport = GENERATE(from_range(candidate_transports()))});
}

TEST_CASE("errors in a part name ranks as the job does") {
  const Body other_call = [](Communicator& part) {
    part.rank() == 0 ? part.barrier() : void(sum_of(part, 1));
  };
  const Body closing = [](Communicator& part) { part.rank() == 0 ? part.barrier() : part.close(); };
  for (const auto& [body, text] :
       {std::pair(other_call, "rank 3 called barrier #1, but rank 6 called allreduce #1"),
        std::pair(closing, "PeerLost 6: barrier #1: lost rank 6")}) {
    // Ranks 3 and 6 of 8 are no neighbours in the job.
    const auto outcomes = outcomes_of(8, [&, body = body](Communicator& world) {
      Communicator part = world.split(world.rank() == 3 || world.rank() == 6 ? 1 : 0);
      world.barrier();
      if (part.size() == 2) body(part);
    });
    CHECK_THAT(outcomes[3], has_text(text));
  }
  const auto some_split = [](Communicator& world) {
    (void)(world.rank() == 0 ? world.split(0) : world.duplicate());
  };
  for (const std::string& outcome : outcomes_of(2, some_split))
    CHECK_THAT(outcome, has_text("Mismatch") && has_text("split #1") && has_text("duplicate #1"));
}

}  // namespace
}  // namespace gradwire::testing
