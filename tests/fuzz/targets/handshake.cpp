// What a stranger says to the end that has accepted, as peer 0, or to the end that has dialled.

#include "cluster/contexts.hpp"
#include "fuzz/conversation.hpp"
#include "fuzz/pipe.hpp"
#include "fuzz/target.hpp"

namespace gradwire::fuzz {
namespace {

void run(std::string_view input) {
  const Identity self{.rank = 0, .size = 2, .job = "job", .secret = "secret"};
  const std::vector<Turn> turns = turns_in(input);
  const Instant deadline = start + std::chrono::seconds{5};
  auto [near, far] = Pipe::make();
  auto stranger = std::make_unique<Channel>(std::move(far));
  Handshake handshake = turns.front().peer == 0
                            ? Handshake(std::move(near), self, deadline)
                            : Handshake(std::move(near), self, deadline, 1, control_context);
  for (const Turn& turn : turns) {
    turn.play(stranger);
    expect(handshake.progress(start + turn.pause) != Handshake::State::accepted,
           "nobody passes without the secret");
  }
  expect(handshake.progress(deadline) != Handshake::State::running, "a handshake ends by its deadline");
}

const Named target("handshake", run);

}  // namespace
}  // namespace gradwire::fuzz
