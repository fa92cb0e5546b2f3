#include "cluster/applicant.hpp"

#include <algorithm>
#include <climits>
#include <utility>

#include "base/fail.hpp"

namespace gradwire {
namespace {

using namespace std::chrono_literals;

constexpr Duration longest_pause = 200ms;
// Another job holds the port only while its ranks join, so a refusal need not be final.
constexpr Duration patience_with_refusals = 5s;

std::string pack(const std::vector<bool>& bits) {
  std::string bytes((bits.size() + CHAR_BIT - 1) / CHAR_BIT, '\0');
  for (std::size_t i = 0; i < bits.size(); ++i) {
    if (bits[i]) bytes[i / CHAR_BIT] = static_cast<char>(bytes[i / CHAR_BIT] | 1 << i % CHAR_BIT);
  }
  return bytes.erase(bytes.find_last_not_of('\0') + 1);
}

std::vector<bool> unpack(const std::string& bytes) {
  std::vector<bool> bits(bytes.size() * CHAR_BIT);
  for (std::size_t i = 0; i < bits.size(); ++i) bits[i] = (bytes[i / CHAR_BIT] >> i % CHAR_BIT & 1) != 0;
  return bits;
}

wire::Card to_card(const Member& member) {
  wire::Card card;
  card.set_process(member.process);
  card.set_host_id(member.host_id);
  card.set_kernel_id(member.kernel_id);
  card.set_cores(pack(member.cores));
  card.set_council_handle(member.council_handle);
  card.set_control_handle(member.control_handle);
  for (const auto& [transport, handle, same_host_only] : member.endpoints) {
    wire::Endpoint& endpoint = *card.add_endpoints();
    endpoint.set_transport(transport);
    endpoint.set_handle(handle);
    endpoint.set_same_host_only(same_host_only);
  }
  for (const auto& [transport, reason, absent] : member.omissions) {
    wire::Omission& omission = *card.add_omissions();
    omission.set_transport(transport);
    omission.set_reason(reason.substr(0, max_fault_bytes));
    omission.set_absent(absent);
  }
  return card;
}

Member to_member(const wire::Card& card) {
  Member member{card.process(), card.host_id(), card.kernel_id(), unpack(card.cores()),
                card.control_handle()};
  member.council_handle = card.council_handle();
  for (const wire::Endpoint& endpoint : card.endpoints()) {
    member.endpoints.push_back({endpoint.transport(), endpoint.handle(), endpoint.same_host_only()});
  }
  for (const wire::Omission& omission : card.omissions()) {
    member.omissions.push_back({omission.transport(), omission.reason(), omission.absent()});
  }
  return member;
}

wire::Join::Wish wish_of(const JobConfig& config) {
  if (config.dealt == Dealt::nothing) return wire::Join::AS_IN_HELLO;
  if (config.dealt == Dealt::rank_and_role) return wire::Join::ANY;
  return config.identity.is_server() ? wire::Join::ANY_SERVER : wire::Join::ANY_WORKER;
}

}  // namespace

Applicant::Applicant(const JobConfig& config, Surroundings surroundings, Instant now)
    : config_(config),
      surroundings_(std::move(surroundings)),
      rank_(config.identity.rank),
      next_attempt_(now) {
  roster_.servers = config.identity.servers;
  roster_.replicas = config.replicas;
  roster_.vacant_shards = config.vacant_shards;
  join_.mutable_join()->set_servers(roster_.servers);
  join_.mutable_join()->set_replicas(roster_.replicas);
  join_.mutable_join()->set_wish(wish_of(config));
}

void Applicant::progress(Instant now) {
  if (has_ended()) return;
  if (!channel_ && !handshake_ && now >= next_attempt_) dial(now);
  if (handshake_) greet(now);
  if (!channel_) return;
  while (!has_ended()) {
    const std::optional<wire::Message> message = channel_->receive();
    if (message) {
      read(*message);
    } else if (channel_->failure().empty()) {
      return;
    } else {
      fault_ = lost_rank(0, fmt::format("rank 0 ({})", config_.rendezvous.text()),
                         fmt::format("it left while this {} waited for {}",
                                     config_.identity.is_server() ? "server" : "rank", awaited_));
    }
  }
}

void Applicant::watch(WaitSet& reasons) {
  if (has_ended()) return;
  if (channel_) {
    channel_->watch(reasons);
  } else if (handshake_) {
    handshake_->watch(reasons);
  } else {
    reasons.wake_at(next_attempt_);
  }
}

void Applicant::dial(Instant now) {
  try {
    handshake_.emplace(surroundings_.dial(*join_.mutable_join()), config_.identity,
                       now + config_.peer_timeout, 0, control_context);
  } catch (const Error& error) {
    try_again(error.what(), now);
  }
}

void Applicant::greet(Instant now) {
  const Handshake::State state = handshake_->progress(now);
  if (state == Handshake::State::running) return;
  if (state == Handshake::State::accepted) {
    channel_ = handshake_->take_channel();
    channel_->send(join_);
    awaited_ = "the other ranks";
  } else {
    if (state == Handshake::State::refused) {
      refusal_ = handshake_->failure();
      refused_until_ = std::min(refused_until_, now + patience_with_refusals);
    }
    try_again(handshake_->failure(), now);
  }
  handshake_.reset();
}

void Applicant::try_again(const std::string& obstacle, Instant now) {
  const std::string where = config_.rendezvous.text();
  awaited_ = fmt::format("rank 0 at {} ({})", where, refusal_.empty() ? obstacle : "refused: " + refusal_);
  if (now >= refused_until_) {
    fault_ =
        Fault{.message = fmt::format("refused at {}: {}. Give each job a port of its own", where, refusal_)};
  }
  next_attempt_ = now + pause_;
  pause_ = std::min(2 * pause_, longest_pause);
}

bool Applicant::fits_job(const wire::Message& message) const {
  const int size = config_.identity.size;
  return message.dealt_rank() >= 0 && message.dealt_rank() < size &&
         message.roster_page().cards_size() <= size - roster_.size() &&
         (!message.has_invitation() || !message.invitation().view().seats().empty());
}

void Applicant::read(const wire::Message& message) {
  if (!fits_job(message)) {
    fault_ = Fault{.message = fmt::format("rank 0 at {} has sent a message that does not fit this job",
                                          config_.rendezvous.text())};
  } else if (message.has_missing()) {
    awaited_ = message.missing();
  } else if (message.has_dealt_rank()) {
    rank_ = message.dealt_rank();
  } else if (message.has_assembled()) {
    awaited_ = "the other ranks' addresses";
    send_card(message.assembled());
  } else if (message.has_roster_page()) {
    roster_.session = message.roster_page().session();
    for (const wire::Card& card : message.roster_page().cards()) roster_.members.push_back(to_member(card));
  } else if (message.has_invitation()) {
    invitation_ = message.invitation();
  } else if (message.has_fault()) {
    fault_ = to_fault(message.fault());
  }
}

void Applicant::send_card(const std::string& rank_0_host) {
  try {
    wire::Message message;
    *message.mutable_card() = to_card(surroundings_.listen(rank_0_host));
    channel_->send(message);
  } catch (const Error& error) {
    // The registrar tells everybody, this rank included.
    channel_->send(
        Fault{.message = fmt::format("on {} ({}), {}", name_of_rank(rank_, config_.identity.workers()),
                                     join_.join().process(), error.what())});
  }
}

}  // namespace gradwire
