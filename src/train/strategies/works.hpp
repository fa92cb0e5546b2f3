#pragma once

#include <deque>
#include <exception>

#include <gradwire/communicator.hpp>

namespace gradwire::train {

/// Calls in flight, which end together.
class Works {
 public:
  /// The reference holds until `wait`.
  const Work& add(Work work) { return works_.emplace_back(std::move(work)); }

  /// Waits for all, even after an error, and then throws the first.
  void wait() {
    std::exception_ptr first;
    for (Work& work : works_) {
      try {
        work.wait();
      } catch (...) {
        if (!first) first = std::current_exception();
      }
    }
    works_.clear();
    if (first) std::rethrow_exception(first);
  }

 private:
  std::deque<Work> works_;
};

}  // namespace gradwire::train
