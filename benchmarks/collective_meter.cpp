#include "benchmarks/collective_meter.hpp"

#include <algorithm>
#include <vector>

#include "base/dtype.hpp"
#include "benchmarks/timing.hpp"

namespace gradwire::bench {
namespace {

using Places = CollectiveKind::Places;

template <Element T>
T over_ranks(Communicator& world, T value, ReduceOp op) {
  world.allreduce(std::span(&value, 1), op);
  return value;
}

// NCCL divides floating-point numbers before it adds them, so each rank's step rounds.
std::uint64_t slack_of(const Recipe& recipe, const std::string& transport) {
  const bool is_real =
      is_half(recipe.dtype) || recipe.dtype == DType::float32 || recipe.dtype == DType::float64;
  return is_real && recipe.op == ReduceOp::average && transport.starts_with("nccl") ? recipe.ranks + 2 : 0;
}

}  // namespace

CollectiveMeter::CollectiveMeter(Communicator& world, const CollectiveKind& kind,
                                 const CollectiveOptions& options, Device device)
    : world_(world),
      kind_(kind),
      options_(options),
      device_(device),
      output_(make_workspace(world, options, device)),
      input_(kind.places == Places::in_place ? nullptr : make_workspace(world, options, device)) {
  // The way to a GPU is known only after a call.
  if (!device.is_cpu())
    world.allreduce({output_->data(), std::min<std::size_t>(options.max_bytes, 1024), DType::uint8, device});
}

std::optional<Measurement> CollectiveMeter::measure(const Case& test, Placement placement) {
  if (placement == Placement::in_place && kind_.places == Places::out_of_place) return std::nullopt;
  const Trial trial = prepare(test, placement);
  for (int i = 0; i < options_.warmup_iterations; ++i) time_call(trial);
  std::vector<double> times(timed_calls(options_, test.bytes));
  for (double& time : times) time = time_call(trial);
  std::ranges::sort(times);
  std::int64_t wrong = count_wrong(trial);

  // Checks between the timed calls would stir the caches, so as many calls follow that are all checked. Each
  // has other values, or data left over from an earlier call would pass.
  std::uint64_t staged = 0;
  for (std::size_t left = options_.check ? times.size() : 1; left > 0; --left) {
    const Trial other = prepare(test, placement);
    const std::uint64_t staged_before = world_.traffic().staged_bytes;
    time_call(other);
    staged = world_.traffic().staged_bytes - staged_before;
    wrong += count_wrong(other);
  }

  Measurement result{.seconds = average(times[times.size() / 2]),
                     .staged_bytes = over_ranks(world_, staged, ReduceOp::max)};
  wrong = over_ranks(world_, wrong, ReduceOp::sum);
  if (options_.check && kind_.has_data) result.wrong = wrong;
  return result;
}

CollectiveMeter::Trial CollectiveMeter::prepare(const Case& test, Placement placement) {
  const Layout layout{world_.rank(), world_.size(), test.root, test.bytes};
  const auto load = [&](Workspace& memory) {
    const Recipe recipe{test.dtype, test.op, layout.ranks, seed_++};
    memory.load(Pattern::input(recipe, layout.rank), test.bytes);
    return recipe;
  };
  Trial trial{.recipe = load(*output_), .layout = layout};
  Workspace* input = output_.get();
  if (placement == Placement::out_of_place && input_) {
    input = input_.get();
    trial.recipe = load(*input);
    input->refill(0, test.bytes);
  } else if (placement == Placement::out_of_place) {
    trial.timed_copy = kind_.contribution(layout);
  }

  const auto whole = [&](Workspace& memory) {
    return Buffer{memory.data(), test.bytes / size_of(test.dtype), test.dtype, device_};
  };
  const auto block = [&](Workspace& memory) {
    if (!kind_.has_blocks) return Buffer{};
    return Buffer{memory.data() + layout.rank * layout.block_bytes(), test.count, test.dtype, device_};
  };
  trial.operands = {whole(*input), whole(*output_), block(*input), block(*output_), test.op, test.root};
  return trial;
}

double CollectiveMeter::time_call(const Trial& trial) {
  if (trial.timed_copy) {
    world_.barrier();
    return seconds_for([&] {
      output_->refill(trial.timed_copy->at, trial.timed_copy->bytes);
      kind_.call(world_, trial.operands);
    });
  }
  output_->refill(0, trial.layout.bytes);
  world_.barrier();
  return seconds_for([&] { kind_.call(world_, trial.operands); });
}

std::int64_t CollectiveMeter::count_wrong(const Trial& trial) {
  if (!options_.check) return 0;
  const std::span<const std::byte> output = output_->result(trial.layout.bytes);
  std::int64_t wrong = 0;
  for (const auto& [at, bytes, rank, from] : kind_.result(trial.layout)) {
    const std::span<const std::byte> part = output.subspan(at, bytes);
    wrong += rank == Stretch::all_ranks
                 ? Pattern::reduction(trial.recipe)
                       .count_wrong(part, from, slack_of(trial.recipe, world_.transport(device_)))
                 : Pattern::input(trial.recipe, rank).count_wrong(part, from);
  }
  return wrong;
}

double CollectiveMeter::average(double seconds) {
  // A root that only sends returns early.
  const int whose = options_.average.value_or(kind_.has_root ? 3 : 0);
  if (whose == 0) return seconds;
  if (whose == 1) return over_ranks(world_, seconds, ReduceOp::average);
  return over_ranks(world_, seconds, whose == 2 ? ReduceOp::min : ReduceOp::max);
}

}  // namespace gradwire::bench
