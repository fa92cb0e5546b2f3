#pragma once

#include <memory>

#include <gradwire/transport.hpp>

namespace gradwire {

/// Where `listener` throws, as when the process has no descriptor left, this one warns and pauses. Whoever
/// dials it waits meanwhile, so a flood of strangers cannot cost a process its seat.
std::unique_ptr<Listener> make_steady(std::unique_ptr<Listener> listener);

}  // namespace gradwire
