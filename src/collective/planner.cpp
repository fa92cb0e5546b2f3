#include "collective/planner.hpp"

#include <utility>

namespace gradwire {
namespace {

BlockLayout whole(const CallBuffer& operand) {
  return BlockLayout::repeating(operand.bytes, operand.allocation.get());
}

BlockLayout in_whole_lines(const CallBuffer& operand, std::size_t blocks) {
  if (blocks == 1) return whole(operand);
  const std::size_t block =
      (operand.bytes.size() + cache_line * blocks - 1) / (cache_line * blocks) * cache_line;
  return {operand.bytes, operand.allocation.get(), block, block};
}

}  // namespace

Planner::Planner(Topology topology)
    : topology_(std::move(topology)), barrier_method_(choose_method({}, 0, topology_)) {
  // One step would link all pairs of ranks, also in a job that needs no more than a ring.
  if (barrier_method_.shape == Method::Shape::one_step) barrier_method_.shape = Method::Shape::doubling;
  barrier_.schedule = &schedule_for(Collective::barrier, barrier_method_, 0);
}

const RankSchedule* Planner::sprint_for(const Call& call, const Arithmetic& arithmetic) const {
  const Signature& signature = call.signature;
  if (signature.collective == Collective::barrier) return barrier_.schedule;
  const std::size_t bytes = call.values.bytes.size();
  const bool is_plain = signature.collective == Collective::allreduce && !call.is_on_gpu() &&
                        bytes <= always_copied_bytes && (arithmetic.widening == 1 || topology_.size <= 2);
  return is_plain && choose_method(signature, bytes, topology_) == barrier_method_ ? barrier_.schedule
                                                                                   : nullptr;
}

Plan Planner::plan(const Call& call, const Arithmetic& arithmetic) {
  const Signature& signature = call.signature;
  const Collective collective = signature.collective;
  if (collective == Collective::allocate || collective == Collective::duplicate) return {&barrier_};
  if (collective == Collective::split) return exchange(call.values.bytes);

  const Method method = choose_method(signature, call.values.bytes.size(), topology_);
  main_ = {&schedule_for(collective, method, signature.root)};
  lay_out(call, method, arithmetic.element_bytes);
  if (collective == Collective::allreduce || collective == Collective::reduce_scatter ||
      collective == Collective::reduce) {
    main_.widening = arithmetic.widening;
    main_.keeps_partials_apart =
        topology_.size > 2 && !main_.folds &&
        (arithmetic.widening > 1 || (collective == Collective::reduce && topology_.rank != signature.root));
  }
  // Only the payload shows whether two ranks agree on a count, and then all must learn of it.
  if (main_.is_pairwise) return {&main_, &barrier_};
  // A call on a GPU is agreed on before it gets here.
  const bool has_root = collective == Collective::reduce || collective == Collective::broadcast;
  return has_root && !call.is_on_gpu() ? Plan{&barrier_, &main_} : Plan{&main_};
}

Plan Planner::rehearse(const Call& call) {
  const Plan passes = plan(call, Arithmetic::of(call.signature.dtype, ReduceOp::sum));
  main_.is_rehearsal = true;
  return passes;
}

Plan Planner::exchange(std::span<std::byte> bytes) {
  main_ = {barrier_.schedule, BlockLayout::repeating(bytes), BlockLayout::repeating(bytes)};
  return {&main_};
}

const RankSchedule& Planner::schedule_for(Collective collective, Method method, int root) {
  const std::uint32_t key =
      static_cast<std::uint32_t>(root) << 16U | static_cast<std::uint32_t>(collective) << 8U |
      static_cast<std::uint32_t>(method.shape) << 1U | (method.has_two_levels ? 1U : 0U);
  if (const auto known = schedules_.find(key); known != schedules_.end()) return known->second;
  return schedules_.emplace(key, make_schedule(collective, method, root, topology_)).first->second;
}

void Planner::lay_out(const Call& call, Method method, std::size_t element_bytes) {
  const Collective collective = call.signature.collective;
  if (collective == Collective::gather || collective == Collective::scatter ||
      collective == Collective::alltoall) {
    main_.source = collective == Collective::gather ? whole(call.input)
                                                    : in_blocks(call.input, element_bytes, source_starts_);
    main_.target = collective == Collective::scatter ? whole(call.values)
                                                     : in_blocks(call.values, element_bytes, target_starts_);
    main_.in_place = false;
    main_.is_pairwise = call.signature.cut == Signature::pairwise;
  } else if (collective == Collective::reduce_scatter || collective == Collective::allgather) {
    main_.source = main_.target = in_blocks(call.values, element_bytes, target_starts_);
  } else if (method.shape == Method::Shape::one_step) {
    if (inbox_.bytes().empty()) inbox_ = Mapping(max_one_step_bytes);
    const std::size_t bytes = call.values.bytes.size();
    main_.source = whole(call.values);
    main_.target = {inbox_.bytes(), nullptr, bytes, bytes};
    main_.in_place = false;
    main_.folds = true;
  } else {
    main_.source = main_.target =
        in_whole_lines(call.values, static_cast<std::size_t>(main_.schedule->blocks));
  }
}

BlockLayout Planner::in_blocks(const CallBuffer& operand, std::size_t element_bytes,
                               std::vector<std::size_t>& starts) const {
  BlockLayout layout{operand.bytes, operand.allocation.get()};
  if (operand.counts.empty()) {
    layout.largest_block = layout.stride = operand.bytes.size() / static_cast<std::size_t>(topology_.size);
    return layout;
  }
  starts.assign(1, 0);
  for (const std::size_t count : operand.counts) {
    starts.push_back(starts.back() + count * element_bytes);
    layout.largest_block = std::max(layout.largest_block, count * element_bytes);
  }
  layout.starts = starts.data();
  return layout;
}

}  // namespace gradwire
