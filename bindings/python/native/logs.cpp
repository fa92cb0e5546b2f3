// Passes the library's messages to `logging`. Heartbeats must never wait for the GIL, so a thread that logs
// only fills a queue, and a courier thread lives for as long as that holds anything.

#include <pthread.h>

#include <cstdlib>
#include <mutex>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include <gradwire/log.hpp>

#include "errors.hpp"
#include "interpreter.hpp"
#include "module.hpp"

namespace gradwire::python {
namespace {

constexpr std::size_t most_waiting = 10'000;

struct Message {
  LogLevel level;
  std::string text;
};

struct Queue {
  std::mutex mutex;
  std::vector<Message> messages;
  std::size_t dropped = 0;
  bool has_courier = false;
};

// Never destroyed. A forked child gets a new one, since it could find the mutex taken.
Queue* queue = new Queue;
py::handle logger;

/// logging's are 10 for DEBUG, 20 for INFO and so on.
int number_of(LogLevel level) { return 10 * (static_cast<int>(level) + 1); }

/// With the GIL.
void deliver() {
  std::unique_lock lock(queue->mutex);
  std::vector<Message> messages = std::exchange(queue->messages, {});
  if (const std::size_t dropped = std::exchange(queue->dropped, 0); dropped > 0)
    messages.push_back(
        {LogLevel::warning, fmt::format("{} messages were dropped while Python was busy", dropped)});
  lock.unlock();
  for (const auto& [level, text] : messages) {
    try {
      logger.attr("log")(number_of(level), "%s", decode(text));
    } catch (py::error_already_set& error) {
      error.discard_as_unraisable("a handler of gradwire's log");
    }
  }
}

bool courier_is_needed() {
  const std::scoped_lock lock(queue->mutex);
  return queue->has_courier = !queue->messages.empty();
}

void work_as_courier() {
  pthread_setname_np(pthread_self(), "gradwire-log");
  try {
    while (courier_is_needed()) with_gil(deliver);
  } catch (const Cancelled&) {
    // The exit delivers the rest.
  }
}

void enqueue(LogLevel level, std::string_view text) {
  const std::scoped_lock lock(queue->mutex);
  if (queue->messages.size() < most_waiting) {
    queue->messages.push_back({level, std::string(text)});
  } else {
    ++queue->dropped;
  }
  if (queue->has_courier) return;
  std::thread(work_as_courier).detach();
  queue->has_courier = true;
}

}  // namespace

void bind_logs(py::module_& /*module*/) {
  logger = py::object(py::module_::import("gradwire._log").attr("logger")).release();
  // Without the variable, the logger's level decides, and it may change at any time.
  if (const char* const level = std::getenv("GRADWIRE_LOG"); level == nullptr || *level == '\0')
    set_log_level(LogLevel::debug);
  set_log_sink(enqueue);
  pthread_atfork(nullptr, nullptr, [] { queue = new Queue; });
  at_exit([] {
    set_log_sink([](LogLevel level, std::string_view text) {
      if (level >= LogLevel::warning) fmt::print(stderr, "gradwire: {}\n", text);
    });
    deliver();
  });
}

}  // namespace gradwire::python
