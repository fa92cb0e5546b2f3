#pragma once

#include <cstdint>
#include <memory>

#include <gradwire/transport.hpp>
#include "base/descriptor.hpp"

namespace gradwire::shm {

/// Memory that peers may map. A link shows it to its peer with the first send from it.
struct SharedRegion final : Registration {
  explicit SharedRegion(const Region& region);

  Region region;
  /// Unique in this process. Links watch the pointer to learn that the region is gone.
  std::shared_ptr<const std::uint64_t> id;
};

/// The dialling end makes the link's memory and passes it through `socket`; the accepting end waits for it.
std::unique_ptr<Link> make_dialling_link(Descriptor socket);
std::unique_ptr<Link> make_accepting_link(Descriptor socket);

}  // namespace gradwire::shm
