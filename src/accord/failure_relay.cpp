#include "accord/failure_relay.hpp"

#include <typeinfo>
#include <utility>

#include "accord/texts.hpp"
#include "base/fail.hpp"
#include "base/log.hpp"

namespace gradwire {
namespace {

std::string message_of(const std::exception_ptr& failure) {
  try {
    std::rethrow_exception(failure);
  } catch (const std::exception& error) {
    return error.what();
  } catch (...) {
    return "an exception that is no std::exception";
  }
}

/// Guarded work sends buckets too. Their errors need no relay: the next collective throws them again.
bool is_communicator_error(const std::exception_ptr& failure) {
  try {
    std::rethrow_exception(failure);
  } catch (const Error& error) {
    const std::type_info& kind = typeid(error);
    return kind == typeid(PeerLost) || kind == typeid(Mismatch) || kind == typeid(Timeout) ||
           kind == typeid(Cancelled);
  } catch (...) {
    return false;
  }
}

/// Throws `message` as the kind of error that `failure` is, with `failure` nested in it.
[[noreturn]] void throw_reworded(const std::exception_ptr& failure, const std::string& message) {
  try {
    std::rethrow_exception(failure);
  } catch (const InvalidArgument&) {
    std::throw_with_nested(InvalidArgument(message));
  } catch (const IoError&) {
    std::throw_with_nested(IoError(message));
  } catch (const OutOfMemory&) {
    std::throw_with_nested(OutOfMemory(message));
  } catch (const Timeout&) {
    std::throw_with_nested(Timeout(message));
  } catch (...) {
    std::throw_with_nested(Error(message));
  }
}

}  // namespace

void FailureRelay::hold(std::string_view activity) {
  if (std::current_exception() == shared_) throw;
  if (failed()) return;
  held_ = std::current_exception();
  message_ = fmt::format("{} failed on {}: {}", activity, world_.describe(world_.rank()), message_of(held_));
}

void FailureRelay::settle() {
  const Statement first = first_statement(world_, failed() ? message_ : "");
  if (first.rank < 0) return;
  const std::exception_ptr own = std::exchange(held_, nullptr);
  try {
    if (!own) throw PeerError(first.rank, first.text);
    if (world_.size() == 1) std::rethrow_exception(own);
    throw_reworded(own, message_);
  } catch (...) {
    shared_ = std::current_exception();
    throw;
  }
}

void FailureRelay::abandon() {
  const std::exception_ptr failure = std::exchange(held_, nullptr);
  if (failure && !is_communicator_error(failure)) write_log(LogLevel::error, message_);
}

}  // namespace gradwire
