#include "benchmarks/collectives.hpp"

#include <array>

namespace gradwire::bench {
namespace {

using Places = CollectiveKind::Places;
using Stretches = std::vector<Stretch>;
constexpr int all_ranks = Stretch::all_ranks;

double once(double /*ranks*/) { return 1; }
double all_but_own(double ranks) { return (ranks - 1) / ranks; }

Stretch whole_of(int source, const Layout& layout) { return {0, layout.bytes, source, 0}; }

Stretch block_of(int source, int block, const Layout& layout) {
  const std::size_t at = block * layout.block_bytes();
  return {at, layout.block_bytes(), source, at};
}

Stretch own_whole(const Layout& layout) { return whole_of(layout.rank, layout); }

Stretches a_block_of_each(const Layout& layout) {
  Stretches blocks;
  blocks.reserve(layout.ranks);
  for (int rank = 0; rank < layout.ranks; ++rank) blocks.push_back(block_of(rank, rank, layout));
  return blocks;
}

constexpr std::array kinds{
    CollectiveKind{
        .name = "allreduce",
        .alias = "all_reduce",
        .reduces = true,
        .bus_factor = [](double ranks) { return 2 * all_but_own(ranks); },
        .call = [](Communicator& world, const Operands& of) { world.allreduce(of.output, of.op); },
        .result = [](const Layout& layout) { return Stretches{whole_of(all_ranks, layout)}; },
        .contribution = own_whole,
    },
    CollectiveKind{
        .name = "reduce",
        .reduces = true,
        .has_root = true,
        .bus_factor = once,
        .call = [](Communicator& world, const Operands& of) { world.reduce(of.output, of.root, of.op); },
        .result =
            [](const Layout& layout) {
              return Stretches{whole_of(layout.rank == layout.root ? all_ranks : layout.rank, layout)};
            },
        .contribution = own_whole,
    },
    CollectiveKind{
        .name = "broadcast",
        .has_root = true,
        .bus_factor = once,
        .call = [](Communicator& world, const Operands& of) { world.broadcast(of.output, of.root); },
        .result = [](const Layout& layout) { return Stretches{whole_of(layout.root, layout)}; },
        .contribution =
            [](const Layout& layout) { return layout.rank == layout.root ? own_whole(layout) : Stretch{}; },
    },
    CollectiveKind{
        .name = "reduce_scatter",
        .reduces = true,
        .has_blocks = true,
        .bus_factor = all_but_own,
        .call = [](Communicator& world, const Operands& of) { world.reduce_scatter(of.output, of.op); },
        .result = [](const Layout& layout) { return Stretches{block_of(all_ranks, layout.rank, layout)}; },
        .contribution = own_whole,
    },
    CollectiveKind{
        .name = "allgather",
        .alias = "all_gather",
        .has_blocks = true,
        .bus_factor = all_but_own,
        .call = [](Communicator& world, const Operands& of) { world.allgather(of.output); },
        .result = a_block_of_each,
        .contribution = [](const Layout& layout) { return block_of(layout.rank, layout.rank, layout); },
    },
    CollectiveKind{
        .name = "gather",
        .has_root = true,
        .has_blocks = true,
        .places = Places::both,
        .bus_factor = all_but_own,
        .call = [](Communicator& world,
                   const Operands& of) { world.gather(of.input_block, of.output, of.root); },
        .result =
            [](const Layout& layout) {
              return layout.rank == layout.root ? a_block_of_each(layout) : Stretches{};
            },
    },
    CollectiveKind{
        .name = "scatter",
        .has_root = true,
        .has_blocks = true,
        .places = Places::both,
        .bus_factor = all_but_own,
        .call = [](Communicator& world,
                   const Operands& of) { world.scatter(ConstBuffer{of.input}, of.output_block, of.root); },
        .result = [](const Layout& layout) { return Stretches{block_of(layout.root, layout.rank, layout)}; },
    },
    CollectiveKind{
        .name = "alltoall",
        .has_blocks = true,
        .places = Places::out_of_place,
        .bus_factor = all_but_own,
        .call = [](Communicator& world,
                   const Operands& of) { world.alltoall(ConstBuffer{of.input}, of.output); },
        .result =
            [](const Layout& layout) {
              Stretches blocks = a_block_of_each(layout);
              for (Stretch& block : blocks) block.from = layout.rank * layout.block_bytes();
              return blocks;
            },
    },
    CollectiveKind{
        .name = "sendrecv",
        .least_ranks = 2,
        .places = Places::out_of_place,
        .bus_factor = once,
        .call =
            [](Communicator& world, const Operands& of) {
              Work sending = world.send_async(of.input, (world.rank() + 1) % world.size());
              world.receive(of.output, (world.rank() + world.size() - 1) % world.size());
              sending.wait();
            },
        .result =
            [](const Layout& layout) {
              return Stretches{whole_of((layout.rank + layout.ranks - 1) % layout.ranks, layout)};
            },
    },
    CollectiveKind{
        .name = "barrier",
        .has_data = false,
        .bus_factor = once,
        .call = [](Communicator& world, const Operands&) { world.barrier(); },
        .result = [](const Layout&) { return Stretches{}; },
        .contribution = own_whole,
    },
};

}  // namespace

std::span<const CollectiveKind> collective_kinds() { return kinds; }

}  // namespace gradwire::bench
