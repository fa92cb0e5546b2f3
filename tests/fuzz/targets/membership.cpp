// A byte that chooses this process's role, and what its neighbours say while it waits in a call.

#include <array>

#include "cluster/membership.hpp"
#include "fuzz/conversation.hpp"
#include "fuzz/pipe.hpp"
#include "fuzz/target.hpp"

namespace gradwire::fuzz {
namespace {

using namespace std::chrono_literals;

struct Waiting final : MessageEnd {
  [[nodiscard]] Activity activity() const override {
    return {.started = 3, .finished = 2, .last_call = "call"};
  }
  void wake() override {}
  void note_departure(const Fault& /*fault*/) override {}
};

void run(std::string_view input) {
  const std::uint8_t choice = take_byte(input);
  const int self = choice % 2 == 0 ? 0 : 3;
  const Roster roster{.members = std::vector<Member>(5), .servers = 2, .replicas = 1 + choice / 2 % 2};
  const JobConfig config{
      .identity = {.rank = self, .size = 5, .servers = 2}, .peer_timeout = 4s, .stall_timeout = 12s};
  const Group group = Group::of_all_workers(roster, self);
  Waiting call;
  Instant now = start;
  Membership membership(config, roster, now);
  membership.open(1, call, group, now);

  std::array<std::unique_ptr<Channel>, 4> neighbours;
  int peer = 0;
  for (const int rank : membership.take_newcomers()) {
    auto [near, far] = Pipe::make();
    membership.attach(rank, std::make_unique<Channel>(std::move(near)), now);
    neighbours.at(peer++) = std::make_unique<Channel>(std::move(far));
  }
  if (self == 0) membership.correspondence().open(7, 1, call);

  for (const Turn& turn : turns_in(input)) {
    turn.play(neighbours[turn.peer]);
    // In steps, or the process would think that it had been stopped.
    for (const Instant end = now + turn.pause; now <= end && !membership.fault(); now += 400ms)
      membership.progress(now);
  }
}

const Named target("membership", run);

}  // namespace
}  // namespace gradwire::fuzz
