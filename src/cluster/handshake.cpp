#include "cluster/handshake.hpp"

#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <openssl/hmac.h>
#include <openssl/rand.h>

#include <utility>

#include "base/fail.hpp"
#include "base/log.hpp"
#include "base/openssl.hpp"

namespace gradwire {
namespace {

constexpr int nonce_bytes = 16;
constexpr int sha256_bytes = 32;
// Beyond the job's own ranks, this many can wait in a lobby. One more displaces the oldest.
constexpr std::size_t max_strangers = 64;
// At once: for control, for a collective and its side, and for messages.
constexpr std::size_t links_from_one_rank = 4;

unsigned char* as_unsigned(std::string& text) { return reinterpret_cast<unsigned char*>(text.data()); }

std::string hmac(const std::string& key, std::string text) {
  keep_openssl_through_exit();
  std::string digest(sha256_bytes, '\0');
  if (HMAC(EVP_sha256(), key.data(), static_cast<int>(key.size()), as_unsigned(text), text.size(),
           as_unsigned(digest), nullptr) == nullptr) {
    fail<Error>("OpenSSL cannot compute an HMAC-SHA256");
  }
  return digest;
}

bool equal_in_constant_time(const std::string& left, const std::string& right) {
  return left.size() == right.size() && CRYPTO_memcmp(left.data(), right.data(), left.size()) == 0;
}

}  // namespace

std::string make_nonce() {
  keep_openssl_through_exit();
  std::string nonce(nonce_bytes, '\0');
  if (RAND_bytes(as_unsigned(nonce), nonce_bytes) != 1) fail<Error>("OpenSSL has no random bytes");
  return nonce;
}

std::string derive_key(const std::string& key, std::string purpose) { return hmac(key, std::move(purpose)); }

Handshake::Handshake(std::unique_ptr<Link> link, Identity self, Instant deadline)
    : channel_(std::make_unique<Channel>(std::move(link))), self_(std::move(self)), deadline_(deadline) {}

Handshake::Handshake(std::unique_ptr<Link> link, const Identity& self, Instant deadline, int to_rank,
                     std::uint64_t context, const wire::Leg& leg)
    : Handshake(std::move(link), self, deadline) {
  hello_.set_job(self.job);
  hello_.set_rank(self.rank);
  hello_.set_size(self.size);
  hello_.set_to_rank(to_rank);
  hello_.set_context(context);
  *hello_.mutable_leg() = leg;
  hello_.set_nonce(make_nonce());
  wire::Message message;
  *message.mutable_hello() = hello_;
  channel_->send(message);
  expected_ = wire::Message::kChallenge;
}

Handshake::State Handshake::progress(Instant now) {
  while (state_ == State::running && expected_ != wire::Message::BODY_NOT_SET) {
    const std::optional<wire::Message> message = channel_->receive();
    if (!message) break;
    read(*message);
  }
  if (state_ != State::running) return state_;
  if (expected_ == wire::Message::BODY_NOT_SET && channel_->flush()) {
    state_ = State::accepted;
  } else if (!channel_->failure().empty()) {
    // A build with another version of the protocol learns ours from the envelope of this refusal.
    if (expected_ == wire::Message::kHello) refuse(channel_->failure());
    end(State::broken, channel_->failure());
  } else if (now >= deadline_) {
    end(State::broken, "no answer came");
  }
  return state_;
}

void Handshake::watch(WaitSet& reasons) {
  channel_->watch(reasons);
  reasons.wake_at(deadline_);
}

void Handshake::read(const wire::Message& message) {
  if (message.has_refusal()) return end(State::refused, message.refusal());
  if (message.body_case() != expected_) return end(State::broken, "a message came out of turn");
  expected_ = wire::Message::BODY_NOT_SET;
  if (message.has_hello()) {
    hello_ = message.hello();
    answer_hello();
  } else if (message.has_challenge()) {
    challenge_ = message.challenge();
    answer_challenge();
  } else if (message.has_proof()) {
    answer_proof(message.proof());
  } else if (!equal_in_constant_time(message.welcome(), proof_by("acceptor"))) {
    end(State::refused, "the listener does not know the secret");
  }
}

void Handshake::answer_hello() {
  if (hello_.job() != self_.job) return refuse("the two processes belong to different jobs");
  if (hello_.to_rank() != self_.rank) return refuse("another rank listens at this address");
  challenge_ = make_nonce();
  wire::Message message;
  message.set_challenge(challenge_);
  channel_->send(message);
  expected_ = wire::Message::kProof;
}

void Handshake::answer_challenge() {
  wire::Message message;
  message.set_proof(proof_by("dialler"));
  channel_->send(message);
  expected_ = wire::Message::kWelcome;
}

void Handshake::answer_proof(const std::string& proof) {
  if (!equal_in_constant_time(proof, proof_by("dialler"))) {
    return refuse("the two processes have different secrets (GRADWIRE_SECRET)");
  }
  wire::Message message;
  message.set_welcome(proof_by("acceptor"));
  channel_->send(message);
}

void Handshake::refuse(const std::string& reason) {
  wire::Message message;
  message.set_refusal(reason);
  channel_->send(message);
  end(State::refused, reason);
}

void Handshake::end(State state, std::string reason) {
  state_ = state;
  failure_ = std::move(reason);
}

std::string Handshake::proof_by(std::string_view role) const {
  return hmac(self_.secret, fmt::format("{} {} {} {} {} {} {} {}{}{}", role, hello_.rank(), hello_.size(),
                                        hello_.to_rank(), hello_.context(), hello_.job().size(),
                                        hello_.nonce().size(), hello_.job(), hello_.nonce(), challenge_));
}

Lobby::Lobby(std::unique_ptr<Listener> listener, Identity self, Duration patience)
    : listener_(std::move(listener)),
      self_(std::move(self)),
      patience_(patience),
      expected_(links_from_one_rank * static_cast<std::size_t>(self_.size)) {}

std::vector<Lobby::Guest> Lobby::progress(Instant now) {
  // Only so many at a time: each gets its turn below before it can be displaced.
  const std::size_t room = max_strangers + expected_;
  for (std::size_t taken = 0; taken < max_strangers; ++taken) {
    std::unique_ptr<Link> link = listener_->accept();
    if (!link) break;
    if (waiting_.size() >= room) waiting_.pop_front();
    waiting_.emplace_back(std::move(link), self_, now + patience_);
  }
  std::vector<Guest> guests;
  waiting_.remove_if([&](Handshake& handshake) {
    const Handshake::State state = handshake.progress(now);
    if (state == Handshake::State::accepted) {
      guests.push_back({handshake.hello(), handshake.take_channel()});
    } else if (state != Handshake::State::running) {
      log(LogLevel::info, "{} dropped a connection: {}", self_.name(), handshake.failure());
    }
    return state != Handshake::State::running;
  });
  return guests;
}

void Lobby::watch(WaitSet& reasons) {
  listener_->watch(reasons);
  for (Handshake& handshake : waiting_) handshake.watch(reasons);
}

}  // namespace gradwire
