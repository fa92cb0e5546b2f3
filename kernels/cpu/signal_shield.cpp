#include "kernels/cpu/signal_shield.hpp"

#include <omp.h>

#include <optional>

#include "base/thread.hpp"
#include "kernels/cpu/team.hpp"

namespace gradwire::kernels::cpu {
namespace {

thread_local std::optional<SignalsBlocked> blocked;

bool has_team() { return omp_get_max_threads() > 1 && omp_in_parallel() == 0; }

}  // namespace

// At both ends this thread takes signals while the team forms, since a new member inherits its mask.
SignalShield::SignalShield() {
  if (has_team()) {
    run_on_team(omp_get_max_threads(), [](void*) { blocked.emplace(); });
  } else {
    blocked.emplace();
  }
}

SignalShield::~SignalShield() {
  blocked.reset();
  if (has_team()) run_on_team(omp_get_max_threads(), [](void*) { blocked.reset(); });
}

}  // namespace gradwire::kernels::cpu
