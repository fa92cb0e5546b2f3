#pragma once

#include <exception>

#include <gradwire/communicator.hpp>

#include "base/origin.hpp"

namespace gradwire {

/// An asynchronous call of any kind.
class Work::State {
 public:
  virtual ~State() = default;

  /// Safe from any thread.
  [[nodiscard]] virtual bool done() const = 0;

  /// Blocks until it is done, and throws its error.
  virtual void wait() = 0;

  /// Makes it end without waiting for slow ranks, even at the cost of the job.
  virtual void abandon() = 0;

  /// Its Work has gone, and nobody else will hear of this error.
  virtual void overlook(const std::exception& /*error*/) {}

 private:
  friend class Work;

  Origin origin_;
  int exceptions_at_start_ = std::uncaught_exceptions();
  bool awaited_ = false;
};

}  // namespace gradwire
