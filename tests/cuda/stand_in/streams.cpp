#include "cuda/stand_in/streams.hpp"

#include <algorithm>
#include <utility>

namespace gradwire::stand_in {
namespace {

using Lock = std::unique_lock<std::mutex>;

struct Event {
  Context& context;
  Mark mark;
  Polls polls;
};

struct Handles {
  std::map<cudaStream_t, std::shared_ptr<Queue>> streams;
  std::map<cudaEvent_t, std::shared_ptr<Event>> events;
  std::map<Context*, std::shared_ptr<Queue>> legacy_streams;
  /// By the thread's number, since ids are used again.
  std::map<std::pair<Context*, std::uint64_t>, std::shared_ptr<Queue>> own_streams;
};

Handles& handles() {
  static auto* const instance = new Handles;
  return *instance;
}

std::atomic<std::uint64_t> threads = 0;
thread_local const std::uint64_t thread_number = ++threads;
thread_local std::uint64_t queued_by_thread = 0;

Lock lock_all() {
  start_driver();
  require(!is_running_work(), cudaErrorNotPermitted);
  return Lock(schedule().mutex);
}

template <class Handle, class Object>
std::shared_ptr<Object> look_up(const std::map<Handle, std::shared_ptr<Object>>& known, Handle handle) {
  require(handle != nullptr, cudaErrorInvalidResourceHandle);
  const auto found = known.find(handle);
  if (found == known.end()) misuse("a stream or event was used that is destroyed, or never was one");
  found->second->context.require_health();
  return found->second;
}

std::shared_ptr<Queue> made_on_demand(std::shared_ptr<Queue>& queue, Context& context) {
  if (!queue) queue = std::make_shared<Queue>(Queue{context});
  return queue;
}

void extend(Mark& mark, const Mark& other) {
  for (const auto& [queue, count] : other) {
    if (queue->finished < count) mark[queue] = std::max(mark[queue], count);
  }
}

/// What a command given to `queue` now comes after, with the legacy default stream's implicit waits.
Mark& order_next(Queue& queue) {
  forget_reached(queue.end);
  if (!queue.is_blocking) return queue.end;
  const std::shared_ptr<Queue> legacy =
      made_on_demand(handles().legacy_streams[&queue.context], queue.context);
  const auto follow = [&](const std::shared_ptr<Queue>& other) {
    if (other != legacy && other->is_blocking && &other->context == &queue.context)
      extend(queue.end, other->end);
  };
  if (&queue != legacy.get()) {
    extend(queue.end, legacy->end);
  } else {
    std::ranges::for_each(schedule().busy, follow);  // destroyed ones too
    for (const auto& [handle, other] : handles().streams) follow(other);
    for (const auto& [owner, other] : handles().own_streams) follow(other);
  }
  return queue.end;
}

/// What the host waits for when it waits for `queue`.
Mark end_of(const std::shared_ptr<Queue>& queue) {
  return queue == handles().legacy_streams[&queue->context] ? order_next(*queue) : queue->end;
}

void block(Lock& lock, const Context& context, const Mark goal) {
  using namespace std::chrono_literals;
  count_wait();
  const auto deadline = std::chrono::steady_clock::now() + 10min;
  for (advance(lock, goal); !is_reached(goal); advance(lock, goal)) {
    context.require_health();
    if (std::chrono::steady_clock::now() > deadline) misuse("the host has been blocked for ten minutes");
    lock.unlock();
    std::this_thread::sleep_for(100us);
    lock.lock();
  }
}

bool ask(Lock& lock, const Mark goal, Polls& polls) {
  // Even a caller that never spins must see the GPU move on.
  constexpr int most_idle_polls = 64;
  if (is_reached(goal)) return true;
  const auto [asker, is_new] = polls.askers.try_emplace(std::this_thread::get_id());
  const bool spins = std::exchange(asker->second, queued_by_thread) == queued_by_thread && !is_new;
  if (spins && !std::exchange(polls.is_counted, true)) count_wait();
  if (spins || ++polls.count > most_idle_polls) advance(lock, goal);
  return is_reached(goal);
}

}  // namespace

cudaStream_t create_stream(bool is_blocking, int priority) {
  const auto queue = std::make_shared<Queue>(Queue{runtime_context(), is_blocking, priority});
  const Lock lock = lock_all();
  return handles().streams.emplace(reinterpret_cast<cudaStream_t>(queue.get()), queue).first->first;
}

void destroy_stream(cudaStream_t stream) {
  require(stream != cudaStreamLegacy && stream != cudaStreamPerThread, cudaErrorInvalidResourceHandle);
  const Lock lock = lock_all();
  look_up(handles().streams, stream);
  handles().streams.erase(stream);
}

std::shared_ptr<Queue> queue_of(cudaStream_t stream) {
  const Lock lock = lock_all();
  if (stream != nullptr && stream != cudaStreamLegacy && stream != cudaStreamPerThread)
    return look_up(handles().streams, stream);
  Context& context = runtime_context();
  return made_on_demand(stream == cudaStreamPerThread ? handles().own_streams[{&context, thread_number}]
                                                      : handles().legacy_streams[&context],
                        context);
}

void submit(const std::shared_ptr<Queue>& queue, Work work) {
  const Lock lock = lock_all();
  order_next(*queue)[queue] = queue->finished + queue->pending.size() + 1;
  work.end = queue->end;
  work.number = ++schedule().queued;
  if (queue->pending.empty()) schedule().busy.push_back(queue);
  queue->pending.push_back(std::move(work));
  queue->polls = {};
  ++queued_by_thread;
}

cudaEvent_t create_event() {
  const auto event = std::make_shared<Event>(Event{runtime_context()});
  const Lock lock = lock_all();
  return handles().events.emplace(reinterpret_cast<cudaEvent_t>(event.get()), event).first->first;
}

void destroy_event(cudaEvent_t event) {
  const Lock lock = lock_all();
  look_up(handles().events, event);
  handles().events.erase(event);
}

void record(cudaEvent_t event, cudaStream_t stream) {
  const std::shared_ptr<Queue> queue = queue_of(stream);
  const Lock lock = lock_all();
  const std::shared_ptr<Event> found = look_up(handles().events, event);
  require(&found->context == &queue->context, cudaErrorInvalidResourceHandle);
  found->mark = order_next(*queue);
  found->polls = {};
}

void hold_back(cudaStream_t stream, cudaEvent_t event) {
  const std::shared_ptr<Queue> queue = queue_of(stream);
  const Lock lock = lock_all();
  extend(order_next(*queue), look_up(handles().events, event)->mark);
}

void wait_for(cudaEvent_t event) {
  Lock lock = lock_all();
  const std::shared_ptr<Event> found = look_up(handles().events, event);
  block(lock, found->context, found->mark);
}

void wait_for(const std::shared_ptr<Queue>& queue) {
  Lock lock = lock_all();
  block(lock, queue->context, end_of(queue));
}

void wait_for(Context& context) {
  Lock lock = lock_all();
  Mark goal;
  for (const std::shared_ptr<Queue>& queue : schedule().busy) {
    if (&queue->context == &context) extend(goal, queue->end);
  }
  block(lock, context, goal);
}

bool poll(cudaEvent_t event) {
  Lock lock = lock_all();
  const std::shared_ptr<Event> found = look_up(handles().events, event);
  return ask(lock, found->mark, found->polls);
}

bool poll(const std::shared_ptr<Queue>& queue) {
  Lock lock = lock_all();
  return ask(lock, end_of(queue), queue->polls);
}

}  // namespace gradwire::stand_in
