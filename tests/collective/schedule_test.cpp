// Runs the schedules on paper. A block holds the list of inputs that it is made of.

#include "collective/schedule.hpp"

#include <algorithm>
#include <deque>
#include <functional>
#include <map>
#include <set>
#include <utility>

#include "support/catch.hpp"

namespace gradwire {
namespace {

using Inputs = std::multiset<std::pair<int, int>>;  // rank and block
using Buffers = std::vector<std::vector<Inputs>>;

Buffers run_on_paper(int size, const std::function<Schedule(int rank)>& schedule_of) {
  std::vector<std::deque<Step>> steps;
  Buffers buffers(size);
  for (int rank = 0; rank < size; ++rank) {
    const Schedule schedule = schedule_of(rank);
    steps.emplace_back(schedule.steps.begin(), schedule.steps.end());
    for (int block = 0; block < schedule.blocks; ++block) buffers[rank].push_back({{rank, block}});
  }
  std::map<std::pair<int, int>, std::deque<Inputs>> in_flight;
  for (bool moved = true; std::exchange(moved, false);) {
    for (int rank = 0; rank < size; ++rank) {
      if (steps[rank].empty()) continue;
      const Step step = steps[rank].front();
      Inputs& block = buffers[rank].at(step.block);
      if (step.action == Step::Action::send) {
        in_flight[{rank, step.peer}].push_back(block);
      } else {
        std::deque<Inputs>& arrived = in_flight[{step.peer, rank}];
        if (arrived.empty()) continue;
        if (step.action == Step::Action::receive) block.clear();
        block.merge(arrived.front());
        arrived.pop_front();
      }
      steps[rank].pop_front();
      moved = true;
    }
  }
  REQUIRE(std::ranges::all_of(steps, [](const auto& left) { return left.empty(); }));
  REQUIRE(std::ranges::all_of(in_flight, [](const auto& link) { return link.second.empty(); }));
  return buffers;
}

Inputs from_every_rank(int size, int block) {
  Inputs inputs;
  for (int rank = 0; rank < size; ++rank) inputs.emplace(rank, block);
  return inputs;
}

TEST_CASE("each schedule ends with every input in its place exactly once") {
  for (int size = 1; size <= 33; ++size) {
    CAPTURE(size);
    const auto run = [&](auto algorithm, auto... root) {
      return run_on_paper(size, [&](int rank) { return algorithm(rank, size, root...); });
    };
    std::vector<Inputs> reduced;
    std::vector<Inputs> gathered;
    const Buffers scattered = run(ring_reduce_scatter);
    for (int block = 0; block < size; ++block) {
      reduced.push_back(from_every_rank(size, block));
      gathered.push_back({{block, block}});
      CHECK((scattered[block][block] == reduced.back()));
      const Buffers from_root(size, {Inputs{{block, 0}}});
      CHECK((run(tree_broadcast, block) == from_root && run(chain_broadcast, block) == from_root));
    }
    CHECK((run(ring_allreduce) == Buffers(size, reduced)));
    CHECK((run(ring_allgather) == Buffers(size, gathered)));
    CHECK((run(doubling_allreduce) == Buffers(size, {reduced[0]})));
  }
}

}  // namespace
}  // namespace gradwire
