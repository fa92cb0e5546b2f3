#pragma once

#include <gradwire/wait_set.hpp>

#include "base/clock.hpp"
#include "base/descriptor.hpp"

namespace gradwire {

/// Lets any thread end the sleep of one other.
class GRADWIRE_API Doorbell {
 public:
  Doorbell();

  void ring() const noexcept;

  /// Sleeps on `reasons` and this bell. A ring since the last sleep ends it at once.
  void sleep(WaitSet& reasons) const;

 private:
  Descriptor event_;
};

}  // namespace gradwire
