#include "ps/client.hpp"

#include <algorithm>
#include <utility>
#include <vector>

#include "base/fail.hpp"
#include "base/log.hpp"
#include "base/nap.hpp"
#include "base/settings.hpp"
#include "ps/connect.hpp"

namespace gradwire::ps {
namespace {

using namespace std::chrono_literals;

constexpr Duration longest_sleep = 250ms;

}  // namespace

Client::Client(std::shared_ptr<Session> session, std::shared_ptr<Allocator> allocator, std::uint64_t context,
               std::vector<int> workers, std::optional<std::uint64_t> lasting_id)
    : session_(std::move(session)),
      allocator_(std::move(allocator)),
      context_(context),
      workers_(std::move(workers)),
      id_((std::hash<std::string>{}(session_->roster().session) ^ context) % lasting_bit),
      is_heir_(lasting_id.value_or(0) != 0),
      pump_(*session_, *this) {
  if (lasting_id) id_ = is_heir_ ? *lasting_id : id_ | lasting_bit;
  for (int shard = 0; shard < session_->roster().shards(); ++shard)
    routes_.emplace_back(*session_, context, shard, lasting_id ? id_ : 0, first_number());
  if (routes_.empty()) {
    local_.emplace([this](std::size_t bytes) { return allocator_->allocate(bytes, *session_); });
  }
  session_->open(context_, *this);
  pump_.work_until(is_connected_);
}

// Each request holds the client, so none is open.
Client::~Client() { close(); }

void Client::close() {
  if (!origin_.is_this_process() || std::exchange(is_closed_, true)) return;
  drain();
  pump_.stop();
  {
    // Another thread may still be on its way out of a Work's wait.
    const std::scoped_lock lock(pump_.mutex());
    routes_.clear();
    local_.reset();
  }
  session_->close(context_);
}

Work Client::start(std::shared_ptr<Request> request) {
  if (Timeline* timeline = Timeline::current()) request->trace(*timeline);
  make_room(max_open_requests - 1, max_open_bytes);
  if (!local_) pump_.start_background();
  std::unique_lock lock(queue_mutex_);
  queue_.push_back(request.get());
  ++open_requests_;
  open_bytes_ += request->own_bytes_;
  const bool is_first = queue_.size() == 1;
  lock.unlock();
  if (local_) {
    pump_.work_until(request->ended_);
  } else if (is_first) {
    pump_.wake();
  }
  return Backstage::work_for(std::move(request));
}

Docks& Client::docks_for(Gpu& gpu) {
  pump_.hurry();
  return docks_.try_emplace(&gpu, gpu).first->second;
}

void Client::make_room(std::size_t requests, std::size_t bytes) {
  for (std::unique_lock lock(queue_mutex_); open_requests_ > requests || open_bytes_ > bytes; lock.lock()) {
    one_has_ended_ = false;
    lock.unlock();
    pump_.work_until(one_has_ended_);
  }
}

void Client::wake() {
  has_news_ = true;
  pump_.wake();
}

bool Client::is_busy() const {
  const std::scoped_lock lock(queue_mutex_);
  return open_requests_ > 0;
}

bool Client::advance(WaitSet* reasons_if_idle) {
  if (session_->has_failed() || given_up_) return end_all();
  bool moved = dispatch();
  // The count is read after the requests and before they leave. So none that was made after a takeover, as
  // far as any worker can tell, goes to the old primary.
  const std::uint32_t retired = session_->retired_servers();
  if (std::exchange(retired_servers_, retired) != retired || (has_news_ && has_news_.exchange(false))) {
    bool all_reached = true;
    for (Route& route : routes_) all_reached &= route.read_news();
    if (all_reached) is_connected_ = true;
    moved = true;
  }
  for (Route& route : routes_) {
    moved |= route.progress();
    while (const Exchange* exchange = route.line().take_finished()) note_finished(*exchange);
  }
  if (moved) {
    idle_at_.reset();
    waited_ = {};
  } else if (reasons_if_idle != nullptr) {
    watch(*reasons_if_idle);
  }
  return moved;
}

bool Client::dispatch() {
  for (bool any = false;; any = true) {
    std::unique_lock lock(queue_mutex_);
    if (queue_.empty() || !queue_.front()->can_start()) return any;
    Request& request = *queue_.front();
    dispatched_.insert(&request);
    queue_.pop_front();
    lock.unlock();
    if (request.passage_) request.passage_->start();
    if (request.exchanges_.empty()) {
      end(request);
    } else if (local_) {
      for (Exchange& exchange : std::span(request.exchanges_)) perform_here(exchange);
    } else {
      for (Exchange& exchange : request.exchanges_) routes_[exchange.shard].post(exchange);
    }
  }
}

void Client::perform_here(Exchange& exchange) {
  Header& order = exchange.header;
  order.payload_bytes = static_cast<std::uint32_t>(exchange.payload.bytes.size());
  order.result_bytes = static_cast<std::uint32_t>(exchange.result.bytes.size());
  std::span<const std::byte> payload = exchange.payload.bytes;
  Docks::Lease dock = exchange.docks != nullptr ? exchange.docks->take() : nullptr;
  if (dock && !payload.empty()) {
    dock->load(payload);
    dock->wait();
    payload = dock->first(payload.size());
  }
  Outcome outcome = local_->perform(order, payload, exchange.result);
  if (order.op == Op::read) {
    std::ranges::copy(outcome.result.bytes, (dock ? dock->first(0) : exchange.result.bytes).data());
    if (dock) {
      dock->unload(exchange.result.bytes.first(outcome.result.bytes.size()));
      dock->wait();
    }
  }
  exchange.answer = {.verdict = outcome.verdict, .number = outcome.number};
  exchange.result_length = outcome.result.bytes.size();
  exchange.reason = std::move(outcome.reason);
  dock.reset();
  note_finished(exchange);
}

void Client::note_finished(const Exchange& exchange) {
  const Header& order = exchange.header;
  if (!local_ && order.op != Op::declare) {
    sent_bytes_ += exchange.payload.bytes.size();
    received_bytes_ += exchange.result_length;
    staged_bytes_ += exchange.staged_bytes;
  }
  if (order.op == Op::stage && exchange.answer.verdict != Verdict::done)
    spoilt_rounds_[order.table] = order.round;
  const auto server = [&] {
    return session_->roster().describe(local_ ? workers_.front() : routes_[exchange.shard].server());
  };
  if (exchange.request->note_finished(exchange, server)) end(*exchange.request);
}

void Client::end(Request& request) {
  dispatched_.erase(&request);
  const std::size_t bytes = request.own_bytes_;
  request.end();
  const std::scoped_lock lock(queue_mutex_);
  --open_requests_;
  open_bytes_ -= bytes;
  one_has_ended_ = true;
}

bool Client::end_all() {
  is_connected_ = true;  // nobody is to wait for that any longer
  for (Route& route : routes_) route.cancel();
  std::unique_lock lock(queue_mutex_);
  std::vector<Request*> requests(queue_.begin(), queue_.end());
  queue_.clear();
  lock.unlock();
  requests.insert(requests.end(), dispatched_.begin(), dispatched_.end());
  for (Request* request : requests) {
    try {
      if (given_up_) fail<Timeout>("{}: {}, and has given up", request->name(), *given_up_);
      session_->fault().raise(request->name());
    } catch (const Error&) {
      request->error_ = std::current_exception();
    }
    end(*request);
  }
  return !requests.empty();
}

void Client::watch(WaitSet& reasons) {
  if (is_connected_ && !is_busy()) return;
  // Time in which this process was stopped is not the servers' fault.
  const Instant now = Clock::now();
  mind_the_wait(waited_ + std::min(now - idle_at_.value_or(now), 2 * longest_sleep));
  idle_at_ = now;
  std::unique_lock lock(queue_mutex_);
  bool must_ask = !queue_.empty();  // for a GPU or a collective
  lock.unlock();
  for (Route& route : routes_) {
    route.line().watch(reasons);
    must_ask = must_ask || route.line().awaits_gpu();
  }
  reasons.wake_at(now + (must_ask ? nap_after(waited_) : longest_sleep));
}

// A server that is dead is found by the heartbeats. This is for one that lives and does not answer.
void Client::mind_the_wait(Duration waited) {
  const JobConfig& config = session_->config();
  const Duration before = std::exchange(waited_, waited);
  const bool warns = before < 2 * config.peer_timeout && waited >= 2 * config.peer_timeout;
  if (!warns && waited < config.stall_timeout) return;
  const std::string message =
      fmt::format("rank {} has waited {:.1f} s for {}", config.identity.rank, to_seconds(waited), awaited());
  if (is_impatient_) given_up_ = message;
  if (is_impatient_ || waited < config.stall_timeout) return write_log(LogLevel::warning, message);
  session_->raise({.kind = Fault::Kind::timeout,
                   .message = fmt::format("{}. If that is to be expected, raise {}", message,
                                          name_of(Setting::stall_timeout))});
}

std::string Client::awaited() {
  if (!is_connected_) return "its links to the servers";
  for (Route& route : routes_) {
    if (route.line().is_idle()) continue;
    return session_->roster().describe(route.server()) +
           ", which is alive, but is busy or has not called serve()";
  }
  return "the work that was queued before a request to the servers";
}

std::shared_ptr<Client> connect(Communicator& world, std::optional<std::uint64_t> lasting_id) {
  const std::uint64_t context = Backstage::new_context(world);
  const std::shared_ptr<Session>& session = Backstage::session(world);
  if (world.servers() == 0 && world.size() > 1) {
    fail(
        "{} workers cannot share tables without a parameter server. Start the job with `gradwire run "
        "--servers S`",
        world.size());
  }
  std::shared_ptr<Client> client(
      new Client(session, Backstage::allocator(world), std::min(context, side_of(context)),
                 Backstage::members(world), lasting_id),
      [origin = Origin{}](const Client* made) {
        if (origin.is_this_process()) delete made;
      });
  if (session->has_failed()) session->fault().raise("connecting to the servers");
  // A shard drops a client's tables with its last link, so all workers must have theirs before any can leave.
  world.barrier();
  return client;
}

void release(const std::shared_ptr<Client>& client) {
  const auto request = std::make_shared<Request>(client, "release", "all tables");
  for (int shard = 0; shard < client->shards(); ++shard)
    request->add(shard, {.op = Op::release, .offset = client->workers().size(), .round = client->context()});
  client->set_impatient(true);
  client->start(request).wait();
  client->set_impatient(false);
}

bool is_heir(const Client& client) { return client.is_heir(); }
std::uint64_t first_round_of(const Client& client) { return client.first_number(); }
std::uint64_t id_of(const Client& client) { return client.id(); }
const std::vector<int>& workers_of(const Client& client) { return client.workers(); }
TrafficStats traffic_of(const Client& client) { return client.traffic(); }

}  // namespace gradwire::ps
