#include "simulator/audit.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

namespace gradwire::simulator {

void Audit::see_view(const wire::View& view) {
  const wire::View& known = views_.try_emplace(view.era(), view).first->second;
  if (!std::ranges::equal(known.seats(), view.seats(), {}, &wire::Seat::id, &wire::Seat::id)) {
    object(fmt::format("two leaders: era {} has two views, led by {} and {}", view.era(), known.seats(0).id(),
                       view.seats(0).id()));
  }
}

void Audit::see_start(int process, std::uint32_t era, const Weights& weights) {
  if (era > reign_.era) reign_ = {std::ssize(weights), era};
  held_[process] = std::max(held_[process], weights.size());
}

void Audit::see_step(int process, const Weights& weights) {
  const auto [batch, era] = weights.back();
  // A straggler may finish the step that was under way when its era ended, and no other.
  if (era < reign_.era && batch > reign_.batch)
    object(fmt::format("two leaders: era {} goes on beside era {}", era, reign_.era));
  if (batch + 1 != std::ssize(weights))
    object(fmt::format("process {} applies batch {} after {} others", process, batch, weights.size() - 1));
  if (std::exchange(held_[process], weights.size()) >= weights.size())
    object(fmt::format("a step twice: process {} applies batch {} again", process, batch));

  const auto last = weights.end() - 1;
  const auto [own, settled] = std::mismatch(weights.begin(), last, settled_.begin(), settled_.end());
  if (settled == settled_.end()) {
    settled_.insert(settled_.end(), own, last);
  } else if (own != last) {
    object(fmt::format("a step twice: process {} has batch {} from era {}, and others built on that of {}",
                       process, own->batch, own->era, settled->era));
  }
}

void Audit::object(const std::string& text) {
  if (breach_.empty()) breach_ = text;
}

}  // namespace gradwire::simulator
