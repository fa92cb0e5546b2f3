#include "diagnose/mesh.hpp"

#include <algorithm>
#include <bit>
#include <list>
#include <random>
#include <utility>

#include "base/fail.hpp"

namespace gradwire::diagnose {
namespace {

using State = Transfer::State;

// Beyond the lines that are expected, this many callers can wait. One more displaces the oldest.
constexpr std::size_t max_strangers = 64;
// The end of a barrier wakes nobody who does not wait for it.
constexpr std::chrono::milliseconds barrier_poll_interval{2};

/// The envelope of the empty message that each end sends first.
struct Greeting {
  Mesh::Token token;
  std::int32_t rank;
};

/// A link until its ends have greeted each other. The dialler speaks first.
struct Call {
  [[nodiscard]] bool failed() const { return said.state > State::done || heard.state > State::done; }
  [[nodiscard]] bool greeted() const { return said.state == State::done && heard.state == State::done; }

  std::string_view transport;
  /// Null while the caller is unknown.
  Line* line = nullptr;
  Transfer said;
  Transfer heard;
  std::unique_ptr<Link> link;  // last, so that it is drained before its transfers go
};

/// A letter for its reach, its name, a space and its handle.
std::string offer_of(const Carrier& carrier) {
  return fmt::format("{}{} {}", carrier.transport->capabilities().same_host_only ? 'h' : 'n',
                     carrier.transport->name(), carrier.listener->handle());
}

}  // namespace

/// The work of one Mesh::connect.
class Mesh::Operator {
 public:
  Operator(Mesh& mesh, std::vector<Line>& lines) : mesh_(mesh), lines_(lines), rank_(mesh.team_.rank()) {
    for (Line& line : lines) {
      if (line.peer < rank_) dial(line);
    }
  }

  [[nodiscard]] bool is_dialling() const {
    return std::ranges::any_of(dialled_, [](const Call& call) { return !call.failed() && !call.greeted(); });
  }

  /// Does what there is to do, or else sleeps until there is something, but not beyond `deadline`.
  void serve(Instant deadline) {
    bool moved = accept();
    for (Call& call : dialled_) moved = (!call.failed() && call.link->progress()) || moved;
    for (Call& call : accepted_) {
      moved = (!call.failed() && call.link->progress()) || moved;
      if (call.line == nullptr && call.heard.state == State::done) answer(call);
    }
    if (moved) return;
    for (const Carrier& carrier : mesh_.carriers_) carrier.listener->watch(reasons_);
    for (auto* calls : {&dialled_, &accepted_}) {
      for (Call& call : *calls) {
        if (!call.failed()) call.link->watch(reasons_);
      }
    }
    reasons_.wake_at(deadline);
    reasons_.sleep();
  }

  void hand_over(Duration patience) {
    for (Call& call : dialled_) {
      if (call.greeted()) {
        call.line->link = std::move(call.link);
      } else {
        call.line->failure = call.failed() ? call.link->failure()
                                           : fmt::format("no answer came in {:g} s", to_seconds(patience));
      }
    }
    for (Call& call : accepted_) {
      if (call.greeted()) call.line->link = std::move(call.link);
    }
  }

  /// The dialler can hear an answer before this end knows that it has gone out.
  [[nodiscard]] bool is_answering() const {
    return std::ranges::any_of(accepted_, [](const Call& call) { return call.said.state == State::pending; });
  }

 private:
  void dial(Line& line) {
    try {
      auto link =
          mesh_.transport(line.transport).connect(mesh_.offers_of(line.transport).at(line.peer).handle);
      Call& call = dialled_.emplace_back(Call{line.transport, &line, {}, {}, std::move(link)});
      call.link->receive(call.heard);
      greet(call);
    } catch (const Error& error) {
      line.failure = error.what();
    }
  }

  void greet(Call& call) const {
    call.said.envelope = std::bit_cast<Envelope>(Greeting{mesh_.tokens_[call.line->peer], rank_});
    call.link->send(call.said);
  }

  bool accept() {
    bool any = false;
    for (const Carrier& carrier : mesh_.carriers_) {
      std::unique_ptr<Link> link = carrier.listener->accept();
      if (!link) continue;
      any = true;
      Call& call = accepted_.emplace_back(Call{carrier.transport->name(), nullptr, {}, {}, std::move(link)});
      call.link->receive(call.heard);
      if (accepted_.size() > lines_.size() + max_strangers) {
        accepted_.erase(std::ranges::find(accepted_, nullptr, &Call::line));
      }
    }
    return any;
  }

  void answer(Call& call) {
    const auto greeting = std::bit_cast<Greeting>(call.heard.envelope);
    const auto line = std::ranges::find_if(lines_, [&](const Line& each) {
      return each.transport == call.transport && each.peer == greeting.rank && each.peer > rank_;
    });
    if (greeting.token != mesh_.tokens_[rank_] || line == lines_.end() ||
        std::ranges::count(accepted_, &*line, &Call::line) > 0) {
      call.heard.state = State::failed;
      return;
    }
    call.line = &*line;
    greet(call);
  }

  Mesh& mesh_;
  std::vector<Line>& lines_;
  int rank_;
  WaitSet reasons_;
  std::list<Call> dialled_;
  /// One that has failed stays open, so that its dialler finds the cause and not a closed link.
  std::list<Call> accepted_;
};

Mesh::Mesh(Team& team, std::vector<Carrier> carriers)
    : team_(team), carriers_(std::move(carriers)), tokens_(team.size()) {
  std::erase_if(carriers_, [](const Carrier& carrier) { return !carrier.carries_payloads; });
  std::random_device random;
  std::ranges::generate(tokens_[team.rank()], std::ref(random));
  team.world().allgather({tokens_.data(), tokens_.size() * sizeof(Token), DType::uint8});

  // No rank has more carriers than gradwire has transports.
  for (std::size_t index = 0; index < transport_names.size(); ++index) {
    const std::string own = index < carriers_.size() ? offer_of(carriers_[index]) : "";
    for (int rank = 0; const std::string& offer : team.exchange(own)) {
      if (const std::size_t space = offer.find(' '); space != std::string::npos)
        offers_[offer.substr(1, space - 1)][rank] = {offer.substr(space + 1), offer.front() == 'h'};
      ++rank;
    }
  }
}

std::vector<std::string_view> Mesh::transports() const {
  std::vector<std::string_view> names;
  names.reserve(offers_.size());
  for (const auto& entry : offers_) names.emplace_back(entry.first);
  return names;
}

bool Mesh::stays_on_host(std::string_view transport) const {
  return offers_of(transport).begin()->second.same_host_only;
}

bool Mesh::joins(std::string_view transport, int rank, int peer) const {
  if (!offers_.contains(transport)) return false;
  const Offers& offers = offers_of(transport);
  if (!offers.contains(rank) || !offers.contains(peer)) return false;
  return !offers.at(peer).same_host_only || team_.roster()[rank].host_id == team_.roster()[peer].host_id;
}

Transport& Mesh::transport(std::string_view name) const {
  const auto name_of = [](const Carrier& carrier) { return carrier.transport->name(); };
  return *std::ranges::find(carriers_, name, name_of)->transport;
}

// A rank waits for its own calls alone, and answers others until the barrier shows that none is left.
void Mesh::connect(std::vector<Line>& lines, Duration patience) {
  team_.world().barrier();
  Operator calls(*this, lines);
  const Instant deadline = Clock::now() + patience;
  while (calls.is_dialling() && Clock::now() < deadline) calls.serve(deadline);
  Work all_have_dialled = team_.world().barrier_async();
  while (!all_have_dialled.done() || (calls.is_answering() && Clock::now() < deadline)) {
    calls.serve(Clock::now() + barrier_poll_interval);
  }
  all_have_dialled.wait();
  calls.hand_over(patience);
}

}  // namespace gradwire::diagnose
