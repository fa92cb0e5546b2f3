#include "base/errand.hpp"

#include <memory>
#include <utility>

#include "base/thread.hpp"

namespace gradwire {

Errand::Errand(const char* name, std::function<void()> work) {
  const auto task = std::make_shared<std::packaged_task<void()>>(std::move(work));
  end_ = task->get_future();
  thread_ = start_thread(name, [task] { (*task)(); });
}

Errand::~Errand() {
  if (thread_.joinable()) thread_.detach();
}

bool Errand::ends_by(Instant deadline) {
  if (end_.wait_until(deadline) != std::future_status::ready) return false;
  thread_.join();
  end_.get();
  return true;
}

}  // namespace gradwire
