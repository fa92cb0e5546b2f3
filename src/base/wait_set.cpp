#include "base/wait_set.hpp"

#include <sys/eventfd.h>

#include <cerrno>
#include <utility>

namespace gradwire {

void WaitSet::sleep() {
  const Instant deadline = std::exchange(deadline_, Instant::max());
  const std::chrono::nanoseconds left = deadline - Clock::now();
  const auto seconds = std::chrono::duration_cast<std::chrono::seconds>(left);
  const timespec timeout{seconds.count(), (left - seconds).count()};
  const timespec* limit = deadline == Instant::max() ? nullptr : &timeout;
  const int result = left.count() > 0 ? ppoll(descriptors_.data(), descriptors_.size(), limit, nullptr) : 0;
  descriptors_.clear();
  if (result < 0 && errno != EINTR) fail_with_errno("cannot wait for the network");
}

Doorbell::Doorbell() : event_(Descriptor::open([] { return eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK); })) {
  if (!event_) fail_with_errno("cannot make an eventfd");
}

void Doorbell::ring() const noexcept { eventfd_write(event_.get(), 1); }

void Doorbell::sleep(WaitSet& reasons) const {
  reasons.wake_on_readable(event_.get());
  reasons.sleep();
  eventfd_t rings = 0;
  eventfd_read(event_.get(), &rings);
}

}  // namespace gradwire
