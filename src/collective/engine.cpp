#include "collective/engine.hpp"

#include <utility>

namespace gradwire {

Engine::Engine(Topology topology, Peers& peers)
    : planner_(std::move(topology)),
      links_(planner_.topology().size, peers),
      sprint_(links_, planner_.topology().rank, planner_.topology().size),
      pipeline_(links_, planner_.topology().rank, planner_.topology().size) {}

void Engine::begin(const Call& call, Ferry* ferry) {
  const Arithmetic& arithmetic = Arithmetic::of(call.signature.dtype, call.signature.op);
  if (const RankSchedule* schedule = planner_.sprint_for(call, arithmetic))
    return sprint_.begin(*schedule, call.signature, call.values.bytes, arithmetic);
  pipeline_.begin({call.signature, planner_.plan(call, arithmetic), &arithmetic, ferry, true});
}

void Engine::begin_rehearsal(const Call& call) {
  pipeline_.begin(
      {call.signature, planner_.rehearse(call), &Arithmetic::of(call.signature.dtype, call.signature.op)});
}

void Engine::begin_exchange(const Signature& signature, std::span<std::byte> bytes) {
  pipeline_.begin({signature, planner_.exchange(bytes), &Arithmetic::of(DType::uint8, ReduceOp::sum)});
}

void Engine::watch(WaitSet& reasons) {
  if (!links_.is_stuck()) pipeline_.finished() ? sprint_.watch(reasons) : pipeline_.watch(reasons);
}

}  // namespace gradwire
