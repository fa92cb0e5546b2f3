#include <gradwire/communicator.hpp>

#include <algorithm>
#include <numeric>
#include <utility>

#include "base/fail.hpp"
#include "base/origin.hpp"
#include "base/settings.hpp"
#include "cluster/protobuf_clash.hpp"
#include "cluster/session.hpp"
#include "collective/allocator.hpp"
#include "collective/backstage.hpp"
#include "collective/driver.hpp"
#include "collective/eras.hpp"
#include "collective/nccl/environment.hpp"
#include "collective/request.hpp"
#include "collective/work.hpp"

namespace gradwire {
namespace {

[[noreturn]] void refuse_in_this_role(const Session& session, std::string_view what) {
  fail("{}: this process is {}, and only workers may do that. After connect(), write\n    {}", what,
       session.config().own_name(),
       session.config().part == Part::evaluator
           ? "if (world.role() == gw::Role::evaluator) return gw::score_checkpoints(...);"
           : "if (world.role() == gw::Role::server) return gw::serve(world);");
}

/// What one rank passes to split().
struct Choice {
  std::int32_t color = 0;
  std::int32_t key = 0;
};

Group same_color(const Group& parent, std::span<const Choice> choices) {
  std::vector<int> ranks(choices.size());
  std::iota(ranks.begin(), ranks.end(), 0);
  std::erase_if(ranks, [&](int rank) { return choices[rank].color != choices[parent.rank].color; });
  std::ranges::sort(ranks, {}, [&](int rank) { return std::pair(choices[rank].key, rank); });
  const auto own = static_cast<int>(std::ranges::find(ranks, parent.rank) - ranks.begin());
  for (int& rank : ranks) rank = parent.job_rank(rank);
  return {std::move(ranks), own};
}

struct AsyncCall final : Backstage::Pending {
  [[nodiscard]] bool done() const override { return call.ended; }
  void wait() override { driver->wait(*lane, call); }
  void abandon() override {
    session->abandon(Fault::Kind::cancelled,
                     fmt::format("an exception was thrown during {}", lane->name_of(call)));
  }

  /// The driver keeps these two alive.
  Session* session = nullptr;
  Lane* lane = nullptr;
  std::shared_ptr<Driver> driver;
  Call call;
  std::vector<std::size_t> value_counts;
  std::vector<std::size_t> input_counts;
};

}  // namespace

class Communicator::Impl {
 public:
  Impl(std::shared_ptr<Session> session, std::shared_ptr<Allocator> allocator, std::uint64_t context,
       Group group)
      : session_(std::move(session)),
        allocator_(std::move(allocator)),
        context_(context),
        driver_(new Driver(session_, context, std::move(group)), [origin = origin_](const Driver* driver) {
          if (origin.is_this_process()) delete driver;
        }) {}
  Impl(const Impl&) = delete;
  Impl& operator=(const Impl&) = delete;
  ~Impl() { close(); }

  [[nodiscard]] const Session& session() const { return *session_; }
  [[nodiscard]] const Group& group() const { return driver_->group(); }
  [[nodiscard]] bool is_worker() const { return group().rank >= 0; }

  [[nodiscard]] TrafficStats traffic() const {
    origin_.check();
    return driver_->traffic();
  }

  [[nodiscard]] std::string transport(Device device) const {
    origin_.check();
    return driver_->way_to(device);
  }

  void run(const Request& request) {
    Call call;
    Lane& lane = prepare(call, request);
    if (Timeline* timeline = Timeline::current()) lane.trace(call, *timeline);
    driver_->run(lane, call);
  }

  Work start(Request request) {
    auto state = std::make_shared<AsyncCall>();
    request.values.counts =
        state->value_counts = {request.values.counts.begin(), request.values.counts.end()};
    request.input.counts = state->input_counts = {request.input.counts.begin(), request.input.counts.end()};
    state->session = session_.get();
    state->driver = driver_;
    state->lane = &prepare(state->call, request);
    if (Timeline* timeline = Timeline::current()) state->lane->trace(state->call, *timeline);
    driver_->start(*state->lane, state->call);
    return Backstage::work_for(std::move(state));
  }

  RegisteredMemory allocate(std::size_t bytes, Device device) {
    run({Collective::allocate, {nullptr, 0, DType::uint8, device}});
    if (bytes == 0) return {nullptr, 0, device};
    const std::shared_ptr<const Allocation> allocation =
        device.is_cpu() ? allocator_->allocate(bytes, *session_)
                        : allocator_->allocate(
                              bytes, *session_, gpu_of(device),
                              driver_->collectives().gpu()->uses_engine() || session_->roster().servers > 0);
    return {{allocation, allocation->bytes.data()}, bytes, device};
  }

  // The copy is open before the call, so no rank can hear of it before it knows it.
  std::shared_ptr<Impl> duplicate() {
    origin_.check();
    auto copy = std::make_shared<Impl>(session_, allocator_, derive_context(context_, sequence()), group());
    run({Collective::duplicate});
    return copy;
  }

  // The first call gathers the choices, by a sum. The second is as in duplicate().
  std::shared_ptr<Impl> split(Choice own) {
    if (!is_worker()) refuse_in_this_role(*session_, "split");
    std::vector<Choice> choices(group().members.size());
    choices[group().rank] = own;
    run({Collective::split, {choices.data(), std::span(choices).size_bytes(), DType::uint8}});
    const std::uint64_t context =
        derive_context(derive_context(context_, sequence() - 1), static_cast<std::uint32_t>(own.color));
    auto part = std::make_shared<Impl>(session_, allocator_, context, same_color(group(), choices));
    session_->await_neighbours("split");
    run({Collective::split});
    return part;
  }

  std::uint64_t new_context() {
    const std::uint64_t context = derive_context(context_, sequence());
    run({Collective::duplicate});
    return context;
  }

  void abort(std::string_view reason) {
    if (origin_.is_this_process())
      session_->abandon(Fault::Kind::cancelled, fmt::format("aborted: {}", reason));
  }

  void close() {
    if (origin_.is_this_process()) driver_->close();
  }

 private:
  friend struct Backstage;

  [[nodiscard]] std::uint64_t sequence() const { return driver_->collectives().sequence(); }

  // A call that is refused still takes its number. If the other ranks made it, this rank's next call then
  // cannot be mistaken for it.
  Lane& prepare(Call& call, const Request& request) {
    origin_.check();
    if (request.is_message()) return prepare_message(call, request);
    Lane& lane = driver_->collectives();
    call.signature.sequence = lane.next_sequence();
    call.signature.collective = request.collective;
    call.signature.algorithm = session_->config().algorithm;
    if (!is_worker()) refuse_in_this_role(*session_, call.signature.name());
    translate(request, group().rank, group().size(), call);
    admit(call, request, lane);
    return lane;
  }

  Lane& prepare_message(Call& call, Request request) {
    const bool sends = request.collective == Collective::send;
    const int self = group().rank;
    const int peer = request.root;
    check_peer(peer, sends ? "send" : "receive");
    Lane& lane = sends ? driver_->messages(self, peer) : driver_->messages(peer, self);
    // Until its arguments are accepted, the call bears the name that the program knows.
    request.root = group().job_rank(peer);
    call.signature.sequence = lane.next_sequence();
    call.signature.collective = request.collective;
    call.signature.root = static_cast<std::uint16_t>(request.root);
    translate(request, group().job_rank(self), session_->roster().workers(), call);
    admit(call, request, lane);
    call.signature.collective = Collective::message;
    call.signature.root = 0;
    if (sends) driver_->require_receiver(lane);
    return lane;
  }

  void check_peer(int peer, std::string_view what) const {
    if (!is_worker()) refuse_in_this_role(*session_, what);
    if (peer < 0 || peer >= group().size())
      fail("{}: the peer is {}, but the ranks are 0 to {}", what, peer, group().size() - 1);
    if (peer == group().rank)
      fail("{}: the peer is {}, which is this rank. A rank has no messages to itself; copy the values", what,
           peer);
  }

  void admit(Call& call, const Request& request, Lane& lane) {
    const Device device = request.lead().device;
    locate(call.values, device, call.signature);
    locate(call.input, device, call.signature);
    if (call.is_on_gpu()) backend_for(device, call.signature, lane).admit(call, request.stream);
  }

  void locate(CallBuffer& operand, Device device, const Signature& call) {
    // A small buffer of the host's is looked up only in case it is a GPU's after all.
    const bool is_copied = device.is_cpu() && operand.bytes.size() <= always_copied_bytes;
    if (operand.bytes.empty() || (is_copied && !allocator_->has_used_gpu())) return;
    operand.allocation = allocations_.find(operand.bytes);
    if (operand.allocation && operand.allocation->device == device) {
      if (is_copied) operand.allocation.reset();
      return;
    }
    if (!device.is_cpu() && !gpu_of(device).holds(operand.bytes))
      fail("{}: the buffer does not lie in the memory of {}", call.name(), to_string(device));
    if (device.is_cpu() && operand.allocation) {
      fail("{}: the buffer is on {}, but is given as the host's. Pass its device with it", call.name(),
           to_string(operand.allocation->device));
    }
  }

  GpuBackend& backend_for(Device device, const Signature& call, Lane& lane) {
    if (gpu_ == nullptr) gpu_ = &gpu_of(device);
    if (gpu_->info().device != device) {
      fail("{}: this communicator serves {}, and cannot also serve {}. Use a duplicate() for each GPU",
           call.name(), to_string(gpu_->info().device), to_string(device));
    }
    return lane.gpu() != nullptr ? *lane.gpu() : lane.serve(*gpu_);
  }

  Origin origin_;
  std::shared_ptr<Session> session_;
  std::shared_ptr<Allocator> allocator_;
  Allocator::Snapshot allocations_{*allocator_};
  std::uint64_t context_;
  std::shared_ptr<Driver> driver_;
  Gpu* gpu_ = nullptr;
};

Communicator Communicator::connect(const ConnectOptions& options) {
  refuse_other_protobuf();
  static std::once_flag once;
  std::call_once(once, warn_about_unknown_settings);
  nccl::request_algorithm(options.gpu);
  return connect_to_job(JobConfig::from(options));
}

Communicator Backstage::open(const std::shared_ptr<Session>& session) {
  Group group = Group::of_all_workers(session->roster(), session->config().identity.rank);
  if (session->config().part != Part::member) group.rank = -1;
  Communicator world(std::make_shared<Communicator::Impl>(session, std::make_shared<Allocator>(),
                                                          first_context, std::move(group)));
  session->start();
  return world;
}

Communicator::Communicator(std::shared_ptr<Impl> impl) : impl_(std::move(impl)) {}
Communicator::Communicator(Communicator&& other) noexcept = default;
Communicator& Communicator::operator=(Communicator&& other) noexcept = default;
Communicator::~Communicator() = default;

Communicator::Impl& Communicator::impl() const {
  if (!impl_) fail("this communicator has been moved from");
  return *impl_;
}

const Roster& Backstage::roster(const Communicator& world) { return world.impl().session().roster(); }
const JobConfig& Backstage::config(const Communicator& world) { return world.impl().session().config(); }
const std::vector<int>& Backstage::members(const Communicator& world) { return world.impl().group().members; }
const std::shared_ptr<Session>& Backstage::session(const Communicator& world) {
  return world.impl().session_;
}
const std::shared_ptr<Allocator>& Backstage::allocator(const Communicator& world) {
  return world.impl().allocator_;
}
void Backstage::run(Communicator& world, const Request& request) { world.impl().run(request); }
Work Backstage::start(Communicator& world, const Request& request) { return world.impl().start(request); }
std::uint64_t Backstage::new_context(Communicator& world) { return world.impl().new_context(); }

void Backstage::require_own_process(const Communicator& world) { world.impl().origin_.check(); }

void Backstage::require_worker(const Communicator& world, std::string_view what) {
  if (!world.impl().is_worker()) refuse_in_this_role(world.impl().session(), what);
}

bool Backstage::stand_by_if_server(const Communicator& world) {
  if (world.role() == Role::server) world.impl().session_->await_departure("waiting for the workers");
  return world.role() != Role::worker;
}

Role Communicator::role() const {
  if (impl().session().config().part == Part::evaluator) return Role::evaluator;
  return impl().is_worker() ? Role::worker : Role::server;
}

int Communicator::rank() const { return impl().group().rank; }
int Communicator::size() const { return impl().group().size(); }
int Communicator::servers() const {
  const Session& session = impl().session();
  return session.config().is_newcomer ? session.config().servers_of_job : session.roster().servers;
}

std::string Communicator::transport(Device device) const { return impl().transport(device); }
TrafficStats Communicator::traffic() const { return impl().traffic(); }

std::string Communicator::describe(int rank) const {
  const Roster& roster = impl().session().roster();
  if (rank >= 0 && rank < size()) return roster.describe(impl().group().job_rank(rank));
  if (roster.is_server(rank) && rank < roster.size()) return roster.describe(rank);
  fail("describe: there is no rank {}; the ranks are 0 to {}{}", rank, size() - 1,
       servers() == 0 ? "" : fmt::format(", and the servers {} to {}", roster.workers(), roster.size() - 1));
}

RegisteredMemory Communicator::allocate(std::size_t bytes, Device device) {
  return impl().allocate(bytes, device);
}

Communicator Communicator::duplicate() { return Communicator(impl().duplicate()); }
Communicator Communicator::split(int color, int key) { return Communicator(impl().split({color, key})); }
void Communicator::abort(std::string_view reason) { impl().abort(reason); }

void Communicator::close() {
  if (impl_) impl_->close();
}

}  // namespace gradwire
