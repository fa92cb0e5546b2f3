// Prints the table of docs/scaling.md. Times are virtual and bytes are counted, so it is the same on a busy
// machine.

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <memory_resource>
#include <new>
#include <stdexcept>

#include "simulator/job.hpp"

namespace gradwire::simulator {
namespace {

constexpr int most_ranks = 1024;
constexpr std::size_t small_bytes = 8;
constexpr std::size_t large_bytes = std::size_t{16} << 20;

/// What one rank has taken with `new` in its turns.
struct Heap {
  std::size_t bytes = 0;
  std::size_t peak = 0;
};

/// It lies before each block.
struct alignas(std::max_align_t) Receipt {
  Heap* heap;
  std::size_t bytes;
};

std::array<Heap, most_ranks> heaps;
const Timeline* measured = nullptr;

/// For the simulated network's own memory.
class Uncounted final : public std::pmr::memory_resource {
  void* do_allocate(std::size_t bytes, std::size_t /*alignment*/) override {
    void* block = std::malloc(bytes);
    return block != nullptr ? block : throw std::bad_alloc();
  }
  void do_deallocate(void* block, std::size_t /*bytes*/, std::size_t /*alignment*/) override {
    std::free(block);
  }
  [[nodiscard]] bool do_is_equal(const memory_resource& other) const noexcept override {
    return this == &other;
  }
};

/// From when all ranks make the call until the last has finished, in seconds. All share one buffer of zeros.
double time_allreduce(Job& job, std::span<float> zeros) {
  const Instant start = job.now();
  for (int rank = 0; rank < job.size(); ++rank)
    job[rank].start({.collective = Collective::allreduce, .values = Buffer(zeros)});
  if (!job.run_until_idle()) throw std::runtime_error("the job hangs");
  Instant end = start;
  for (int rank = 0; rank < job.size(); ++rank) {
    if (const auto& fault = job[rank].record().fault) fault->raise("allreduce");
    end = std::max(end, job[rank].record().last_call_ended_at);
  }
  job.timeline().run_until(end);
  return to_seconds(end - start);
}

void print_row(int ranks) {
  heaps = {};
  Job job(Setup::cluster(ranks));
  measured = &job.timeline();
  if (!job.run_until_idle()) throw std::runtime_error("the ranks do not join");
  const double start_up = to_seconds(job.now() - Timeline::origin);

  std::vector<float> zeros(large_bytes / sizeof(float));
  std::array<double, 2> times{};
  for (const bool is_large : {false, true}) {
    const std::span values = std::span(zeros).first((is_large ? large_bytes : small_bytes) / sizeof(float));
    time_allreduce(job, values);  // makes the links
    times.at(is_large ? 1 : 0) = time_allreduce(job, values);
  }
  measured = nullptr;

  int control_links = 0;
  int payload_links = 0;
  std::size_t heap = 0;
  for (int rank = 0; rank < ranks; ++rank) {
    control_links = std::max(control_links, job[rank].record().control_links);
    payload_links = std::max(payload_links, job[rank].record().payload_links);
    heap = std::max(heap, heaps.at(rank).bytes);
  }
  fmt::print("| {} | {:.2f} | {} | {} | {} | {} | {:.1f} | {:.2f} |\n", ranks, start_up * 1e3, control_links,
             payload_links, heap >> 10, heaps[0].peak >> 10, times[0] * 1e6, times[1] * 1e3);
  std::fflush(stdout);
}

}  // namespace
}  // namespace gradwire::simulator

using gradwire::simulator::Receipt;

[[gnu::noinline]] void* operator new(std::size_t bytes) {
  using namespace gradwire::simulator;
  void* block = std::malloc(sizeof(Receipt) + bytes);
  if (block == nullptr) throw std::bad_alloc();
  const Task* task = measured == nullptr ? nullptr : measured->running();
  Heap* heap = task == nullptr ? nullptr : &heaps[task->process];
  if (heap != nullptr) heap->peak = std::max(heap->peak, heap->bytes += bytes);
  return new (block) Receipt{heap, bytes} + 1;
}

[[gnu::noinline]] void operator delete(void* block) noexcept {
  if (block == nullptr) return;
  Receipt* receipt = static_cast<Receipt*>(block) - 1;
  if (receipt->heap != nullptr) receipt->heap->bytes -= receipt->bytes;
  std::free(receipt);
}

void operator delete(void* block, std::size_t /*bytes*/) noexcept { operator delete(block); }

int main() {
  using namespace gradwire::simulator;
  static Uncounted uncounted;
  std::pmr::set_default_resource(&uncounted);
  fmt::print(
      "| Ranks | Start-up, ms | Control links | Payload links | Heap, KiB | Rank 0's peak, KiB | 8 B, µs | "
      "16 MiB, ms |\n"
      "|--:|--:|--:|--:|--:|--:|--:|--:|\n");
  for (int ranks = 8; ranks <= most_ranks; ranks *= 2) print_row(ranks);
}
