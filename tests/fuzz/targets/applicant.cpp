// What rank 0 says to a rank at the rendezvous.

#include "cluster/applicant.hpp"
#include "fuzz/conversation.hpp"
#include "fuzz/pipe.hpp"
#include "fuzz/target.hpp"

namespace gradwire::fuzz {
namespace {

void run(std::string_view input) {
  const JobConfig config{.identity = {.rank = 1, .size = 2}, .peer_timeout = std::chrono::seconds{4}};
  Port port;
  Applicant applicant(config,
                      {.dial = [&](wire::Join&) { return port.dial(); },
                       .listen = [](const std::string&) { return Member{}; }},
                      start);
  applicant.progress(start);
  std::unique_ptr<Channel> registrar =
      shake({port.listen()->accept(), {.size = 2}, Instant::max()}, [&] { applicant.progress(start); });
  for (const Turn& turn : turns_in(input)) {
    turn.play(registrar);
    applicant.progress(start);
  }

  if (applicant.fault()) applicant.fault()->raise("connect");
  expect(applicant.rank() >= 0 && applicant.rank() < 2, "the rank is one of the job's");
  if (const auto& invitation = applicant.invitation())
    expect(!invitation->view().seats().empty(), "a running job has a member");
  if (!applicant.has_roster()) return;
  const Roster roster = applicant.take_roster();
  expect(roster.size() == 2, "the roster has the job's size");
  expect(roster.ranks_on_a_core(0) > 0 && (roster.all_share_memory() == roster.share_memory(1, 0)),
         "the roster can be asked");
}

const Named target("applicant", run);

}  // namespace
}  // namespace gradwire::fuzz
