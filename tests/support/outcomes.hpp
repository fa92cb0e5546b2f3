#pragma once

// What each rank of a job is told.

#include <functional>
#include <string>
#include <vector>

#include <gradwire/error.hpp>

#include "support/ranks.hpp"

namespace gradwire::testing {

using Body = std::function<void(Communicator&)>;

/// "Kind: message", or "ok".
inline std::string outcome_of(const std::function<void()>& action) {
  try {
    action();
    return "ok";
  } catch (const PeerLost& error) {
    return "PeerLost " + std::to_string(error.rank()) + ": " + error.what();
  } catch (const Mismatch& error) {
    return std::string("Mismatch: ") + error.what();
  } catch (const Timeout& error) {
    return std::string("Timeout: ") + error.what();
  } catch (const Cancelled& error) {
    return std::string("Cancelled: ") + error.what();
  } catch (const InvalidArgument& error) {
    return std::string("InvalidArgument: ") + error.what();
  } catch (const Error& error) {
    return std::string("Error: ") + error.what();
  }
}

inline std::vector<std::string> outcomes_of(int size, const Body& body, const ConnectOptions& options = {}) {
  std::vector<std::string> outcomes(size);
  run_ranks(
      size, [&](Communicator& world) { outcomes[world.rank()] = outcome_of([&] { body(world); }); }, options);
  return outcomes;
}

}  // namespace gradwire::testing
