#include "train/setup/reproducible_options.hpp"

#include <algorithm>

#include "base/fail.hpp"
#include "kernels/cpu/instruction_sets.hpp"
#include "nn/optimizer.hpp"
#include "train/schedule.hpp"

namespace gradwire::train {

void require_reproducible(const TrainerOptions& options, std::span<const ps::NamedBag> bags) {
  if (!options.reproducible) return;
  const auto refuse = [](std::string_view what, std::string_view why) {
    fail("Trainer: a reproducible run cannot have {}, since {}", what, why);
  };
  if (options.compression != Compression::none) refuse("compression", "each worker rounds its own sum");
  if (options.staleness > 0) refuse("staleness", "timing decides which updates a worker has seen");
  if (!bags.empty()) {
    refuse(fmt::format("the table '{}'", bags.front().name),
           "the gradients of its rows are added worker by worker");
  }
  if (options.strategy == Strategy::ps) refuse("the strategy ps", "servers add gradients host by host");
  if (options.sync_batch_norm)
    refuse("sync_batch_norm", "the workers decide which micro-batches share their statistics");
  if (!options.device->is_cpu()) {
    refuse("a GPU as its device",
           "NVIDIA's libraries choose their algorithms on each worker, and these round differently");
  }
}

void require_same_batch(const Progress& progress, std::int64_t batch) {
  if (progress.steps == 0 || progress.batch == 0 || progress.batch == batch) return;
  fail("fit: the batch was {} and is now {}, but a reproducible run keeps its batch", progress.batch, batch);
}

void require_same_decay(const Progress& progress, std::int64_t end) {
  if (progress.steps == 0 || progress.decay_end.value_or(end) == end) return;
  fail(
      "fit: the learning rate was to reach zero at step {} and would now at step {}, but a reproducible run "
      "keeps its schedule. Ask for the same epochs or steps as before",
      *progress.decay_end, end);
}

std::string reproducible_settings(const Optimizer& optimizer, const TrainerOptions& options) {
  if (!options.reproducible) return "";
  return fmt::format("micro_batch {}\nthe precision {}\n{}\n{}\nclip_norm {}\nthe instruction sets {}",
                     options.micro_batch, options.precision == Precision::fp32 ? "fp32" : "bf16",
                     gradwire::describe(optimizer), describe(options.schedule), options.clip_norm,
                     kernels::cpu::instruction_sets());
}

std::optional<std::string> reproducible_difference(const std::string& stored, const std::string& live) {
  if (stored == live) return std::nullopt;
  if (stored.empty()) return "the run was not reproducible and now is";
  if (live.empty()) return "the run was reproducible and now is not";
  const auto common = static_cast<std::size_t>(std::ranges::mismatch(stored, live).in1 - stored.begin());
  const std::size_t start = stored.substr(0, common).rfind('\n') + 1;  // zero on the first line
  const auto phrase = [&](const std::string& lines) {
    return lines.substr(start, lines.find('\n', start) - start);
  };
  return fmt::format("the reproducible run had {} and now has {}", phrase(stored), phrase(live));
}

}  // namespace gradwire::train
