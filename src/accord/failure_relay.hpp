#pragma once

#include <exception>
#include <string>
#include <string_view>

#include <gradwire/communicator.hpp>

namespace gradwire {

/// Turns one rank's exception into an error on all ranks.
///
/// A rank that threw at once would leave the others waiting in their next collective. So it holds the
/// exception, skips its own work, and keeps making the same collectives until one of them carries the news.
class FailureRelay {
 public:
  explicit FailureRelay(Communicator& world) : world_(world) {}

  /// Runs `work` unless a failure is held already, and holds what it throws. `activity` is a literal such as
  /// "the loss".
  template <class Function>
  void guard(std::string_view activity, Function&& work) {
    if (!failed()) attempt(activity, work);
  }

  /// The same for work that the other ranks count on even then. The first failure is the one that stays.
  template <class Function>
  void attempt(std::string_view activity, Function&& work) {
    try {
      work();
    } catch (...) {
      hold(activity);
    }
  }

  /// Whether this rank holds a failure.
  [[nodiscard]] bool failed() const { return held_ != nullptr; }

  /// Throws on all ranks if any holds a failure, which is then forgotten. All ranks call it together.
  void settle();

  /// Logs and forgets a failure that no collective will carry any more.
  void abandon();

 private:
  void hold(std::string_view activity);

  Communicator& world_;
  std::exception_ptr held_;
  std::string message_;
  /// What `settle` threw last. A callback that calls the Trainer passes it back through `guard`.
  std::exception_ptr shared_;
};

/// For work that no collective can carry the failure of, as when the GPU is lost. The other ranks would wait
/// for this one until it left.
template <class Function>
auto or_abort(Communicator& world, const Function& work) {
  try {
    return work();
  } catch (const std::exception& error) {
    world.abort(error.what());
    throw;
  }
}

}  // namespace gradwire
