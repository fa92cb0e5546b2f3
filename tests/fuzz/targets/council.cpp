// A byte that chooses this process's seat and wish, and what the others say in the council.

#include <array>

#include "cluster/contexts.hpp"
#include "cluster/council/council.hpp"
#include "fuzz/conversation.hpp"
#include "fuzz/pipe.hpp"
#include "fuzz/target.hpp"

namespace gradwire::fuzz {
namespace {

using namespace std::chrono_literals;

void run(std::string_view input) {
  const std::uint8_t choice = take_byte(input);
  const int self = choice % 4;  // the last is a newcomer
  wire::View view;
  for (int id = 0; id < 3; ++id) {
    wire::Seat& seat = *view.add_seats();
    seat.set_id(id);
    seat.set_handle("seat");
  }
  Port port;
  Instant now = start;
  const auto refuse = [](const Handle&) -> std::unique_ptr<Link> { throw Error("refused"); };
  Council council({port.listen(), refuse, "refused"}, {.rank = self}, view, {4s, 8s}, now);
  if (choice / 4 % 3 != 0) council.wish(static_cast<Council::Wish>(choice / 4 % 3), std::nullopt, now);

  std::array<std::unique_ptr<Channel>, 4> others;
  for (const Turn& turn : turns_in(input)) {
    if (turn.peer == self) continue;
    std::unique_ptr<Channel>& channel = others[turn.peer];
    if (!channel)
      channel = shake({port.dial(), {.rank = turn.peer}, Instant::max(), self, control_context},
                      [&] { council.progress(now); });
    const std::uint32_t era = council.view().era();
    turn.play(channel);
    council.progress(now += turn.pause);
    expect(council.view().era() >= era, "eras only rise");
    std::ignore = std::tuple(council.is_hopeless(now), council.is_settled(), council.applicants());
  }
}

const Named target("council", run);

}  // namespace
}  // namespace gradwire::fuzz
