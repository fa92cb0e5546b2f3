// What ranks say to rank 0 at the rendezvous. One that has hung up dials again.

#include <array>

#include "cluster/contexts.hpp"
#include "cluster/registrar.hpp"
#include "fuzz/conversation.hpp"
#include "fuzz/pipe.hpp"
#include "fuzz/target.hpp"

namespace gradwire::fuzz {
namespace {

void run(std::string_view input) {
  const JobConfig config{.identity = {.size = 3, .servers = 1}, .peer_timeout = std::chrono::seconds{4}};
  Port port;
  Instant now = start;
  Registrar registrar(port.listen(), config, now);
  std::array<std::unique_ptr<Channel>, 4> ranks;

  for (const Turn& turn : turns_in(input)) {
    std::unique_ptr<Channel>& channel = ranks[turn.peer];
    if (!channel) {
      const Identity self{.rank = turn.peer, .size = 3};
      channel =
          shake({port.dial(), self, Instant::max(), 0, control_context}, [&] { registrar.progress(now); });
    }
    turn.play(channel);
    registrar.progress(now += turn.pause);
    if (registrar.finished()) return;
  }
}

const Named target("registrar", run);

}  // namespace
}  // namespace gradwire::fuzz
