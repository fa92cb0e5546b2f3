#include "train/elastic/latecomer.hpp"

#include <algorithm>

#include <gradwire/error.hpp>

#include "train/storage/run_tag.hpp"

namespace gradwire::train {

bool has_come_too_late(const std::filesystem::path& run) {
  const std::optional<Owner> self = Owner::of_this_process();
  // A scheduler that counts attempts runs all processes again, and so they do meet.
  const auto is_counted = [](const auto& attempt) { return attempt.second.has_value(); };
  if (!self || std::ranges::any_of(self->attempts, is_counted)) return false;
  try {
    const RunTag tag = RunTag::read(run);
    return tag.state == RunTag::State::finished && tag.owner && self->is_rerun_of(*tag.owner);
  } catch (const IoError&) {
    return false;
  }
}

}  // namespace gradwire::train
