// Each warp runs as far as it can before the next one starts, and so does each lane: as far from lockstep as
// CUDA allows. Threads that never block run one after the other on a single fiber.

#include "cuda/shim/grid.hpp"

#include <fmt/core.h>
#include <pthread.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <deque>
#include <numeric>
#include <random>
#include <utility>
#include <vector>

#include "cuda/shim/fiber.hpp"
#include "cuda/shim/shared_memory.hpp"
#include "cuda/stand_in/device.hpp"

namespace gradwire::shim {

[[gnu::tls_model("initial-exec")]] constinit thread_local Place place{};

namespace {

constexpr unsigned warp_size = 32;

struct Copy {
  void* to;
  const void* from;
  std::size_t bytes;
};

struct Thread {
  uint3 index;
  /// Null unless it has started and not ended.
  Fiber* fiber = nullptr;
  // What it brought to meet_warp, and what it takes from there.
  unsigned mask = 0;
  Exchange kind = Exchange::nothing;
  unsigned source = 0;
  std::uint64_t given = 0;
  std::uint64_t taken = 0;
  void (*instruction)(const WarpOperands&) = nullptr;
  std::vector<Copy> copies;
};

/// Sets of lanes.
struct Warp {
  unsigned live = 0;
  unsigned ready = 0;
  unsigned meeting = 0;
};

template <class Action>
void for_each_lane(unsigned lanes, Action action) {
  for (; lanes != 0; lanes &= lanes - 1) action(static_cast<unsigned>(std::countr_zero(lanes)));
}

class Runner;
[[gnu::tls_model("initial-exec")]] constinit thread_local Runner* runner = nullptr;

class Runner {
 public:
  void run(const Launch& launch) {
    launch_ = &launch;
    shared_.begin_kernel(launch.shared_variable);
    random_.seed(++launches_ + launch.seed * 1'000'003);
    const dim3 size = launch.block;
    place.block_size = size;
    place.grid_size = launch.grid;
    threads_.resize(size.x * size.y * size.z);
    auto thread = threads_.begin();
    for (unsigned z = 0; z < size.z; ++z) {
      for (unsigned y = 0; y < size.y; ++y) {
        for (unsigned x = 0; x < size.x; ++x) (thread++)->index = {x, y, z};
      }
    }
    warps_.resize((threads_.size() + warp_size - 1) / warp_size);
    order_.resize(warps_.size());
    blocks_ = std::uint64_t{launch.grid.x} * launch.grid.y * launch.grid.z;
    blocks_begun_ = 0;
    first_block_ = random_() % blocks_;
    blocks_descend_ = (launches_ + launch.seed) % 2 == 0;
    begin_block();
    select_next();
    home_.switch_to(fiber_for_current());
  }

  [[nodiscard]] const char* name() const { return launch_->name; }

  int meet_block(const char* file, int line, bool vote) {
    if (barrier_.arrived++ == 0) {
      barrier_.file = file;
      barrier_.line = line;
    } else if (line != barrier_.line || (file != barrier_.file && std::string_view(file) != barrier_.file)) {
      fail(fmt::format("divergent barrier: threads wait at {}:{} and at {}:{}", barrier_.file, barrier_.line,
                       file, line));
    }
    barrier_.votes += vote ? 1 : 0;
    suspend();
    return last_votes_;
  }

  std::uint64_t meet_warp(unsigned mask, Exchange kind, std::uint64_t value, unsigned source) {
    if ((mask & lane_bit()) == 0)
      fail(fmt::format("lane {} is not in its own mask {:#x}", current_ % warp_size, mask));
    Thread& thread = threads_[current_];
    thread.mask = mask;
    thread.kind = kind;
    thread.given = value;
    thread.source = source;
    warp().meeting |= lane_bit();
    end_meeting_if_complete(thread);
    suspend();
    return thread.taken;
  }

  void execute_as_warp(void (*instruction)(const WarpOperands&), void* operands) {
    threads_[current_].instruction = instruction;
    meet_warp(~0U, Exchange::operands, reinterpret_cast<std::uintptr_t>(operands), 0);
  }

  void require_shared(const void* address, std::size_t bytes) const {
    if (!shared_.holds(address)) fail("an instruction for shared memory gets another address");
    if (reinterpret_cast<std::uintptr_t>(address) % bytes != 0) fail("misaligned shared memory");
  }

  void start_copy(const Copy& copy) {
    require_shared(copy.to, copy.bytes);
    if (reinterpret_cast<std::uintptr_t>(copy.from) % copy.bytes != 0) fail("a misaligned asynchronous copy");
    std::memset(copy.to, 0xff, copy.bytes);
    threads_[current_].copies.push_back(copy);
  }

  void await_copies() {
    for (const Copy& copy : threads_[current_].copies) std::memcpy(copy.to, copy.from, copy.bytes);
    threads_[current_].copies.clear();
  }

 private:
  [[noreturn]] static void run_threads() {
    for (Runner& self = *runner;;) {
      self.launch_->body(self.launch_->arguments);
      self.end_thread();
    }
  }

  [[noreturn]] void fail(const std::string& what) const {
    stand_in::misuse(fmt::format("{}, in block ({}, {}, {}) of {}", what, place.block.x, place.block.y,
                                 place.block.z, name()));
  }

  Warp& warp() { return warps_[current_ / warp_size]; }
  [[nodiscard]] unsigned lane_bit() const { return 1U << current_ % warp_size; }
  Thread& in_lane(unsigned lane) { return threads_[current_ / warp_size * warp_size + lane]; }

  void begin_block() {
    const std::uint64_t step = blocks_descend_ ? blocks_ - blocks_begun_ : blocks_begun_;
    const std::uint64_t block = (first_block_ + step) % blocks_;
    const dim3 grid = launch_->grid;
    place.block = {static_cast<unsigned>(block % grid.x), static_cast<unsigned>(block / grid.x % grid.y),
                   static_cast<unsigned>(block / grid.x / grid.y)};
    if (blocks_begun_++ > 0) shared_.begin_next_block();
    for (Warp& each : warps_) each.live = ~0U;
    warps_.back().live >>= warps_.size() * warp_size - threads_.size();
    begin_phase();
  }

  /// Lets all threads run to the next barrier. Under seed 0, warp 0 is neither first nor last where that can
  /// be, so that it is caught out both when it gathers and when it gives.
  void begin_phase() {
    for (Warp& each : warps_) each.ready = each.live;
    lanes_descend_ = random_() % 2 == 0;
    std::iota(order_.begin(), order_.end(), 0U);
    std::ranges::shuffle(order_, random_);
    if (launch_->seed == 0 && order_.size() > 2)
      std::iter_swap(std::ranges::find(order_, 0U), order_.begin() + std::ssize(order_) / 2);
    turn_ = 0;
    last_votes_ = barrier_.votes;
    barrier_ = {};
  }

  /// When no thread can run. False at the grid's end.
  bool end_phase() {
    if (std::ranges::any_of(warps_, &Warp::meeting))
      fail("divergent warp: a shuffle or __syncwarp waits for a lane of its mask that does not come");
    if (barrier_.arrived == threads_.size()) {
      begin_phase();
    } else if (barrier_.arrived > 0) {
      fail(fmt::format("divergent barrier: only {} of {} threads come to {}:{}", barrier_.arrived,
                       threads_.size(), barrier_.file, barrier_.line));
    } else if (blocks_begun_ < blocks_) {
      begin_block();
    } else {
      return false;
    }
    return true;
  }

  bool select_next() {
    while (warps_[order_[turn_]].ready == 0) {
      if (++turn_ == order_.size() && !end_phase()) return false;
    }
    unsigned& ready = warps_[order_[turn_]].ready;
    const int lane = lanes_descend_ ? 31 - std::countl_zero(ready) : std::countr_zero(ready);
    current_ = order_[turn_] * warp_size + lane;
    ready &= ~lane_bit();
    place.thread = threads_[current_].index;
    return true;
  }

  Fiber& fiber_for_current() {
    Fiber*& fiber = threads_[current_].fiber;
    if (fiber == nullptr) {
      if (idle_.empty()) idle_.push_back(&fibers_.emplace_back(run_threads));
      fiber = idle_.back();
      idle_.pop_back();
    }
    return *fiber;
  }

  void suspend() {
    Fiber& own = *threads_[current_].fiber;
    select_next();
    if (Fiber& next = fiber_for_current(); &next != &own) own.switch_to(next);
  }

  /// Returns when this fiber has another thread to start.
  void end_thread() {
    if (!threads_[current_].copies.empty()) fail("a thread ends before its asynchronous copies");
    Fiber* own = std::exchange(threads_[current_].fiber, nullptr);
    warp().live &= ~lane_bit();
    for_each_lane(warp().meeting, [&](unsigned lane) { end_meeting_if_complete(in_lane(lane)); });
    const bool has_next = select_next();
    if (has_next && threads_[current_].fiber == nullptr) {
      threads_[current_].fiber = own;
    } else {
      idle_.push_back(own);
      own->switch_to(has_next ? *threads_[current_].fiber : home_);
    }
  }

  void end_meeting_if_complete(const Thread& member) {
    const unsigned lanes = member.mask & warp().live;
    if ((lanes & ~warp().meeting) != 0) return;
    unsigned ballot = 0;
    bool is_same_meeting = true;
    for_each_lane(lanes, [&](unsigned lane) {
      is_same_meeting &= in_lane(lane).mask == member.mask && in_lane(lane).kind == member.kind;
      if (in_lane(lane).given != 0) ballot |= 1U << lane;
    });
    if (!is_same_meeting) return;  // some are in a smaller one, and may come yet
    if (member.kind == Exchange::operands) execute(member.instruction);
    for_each_lane(lanes, [&](unsigned lane) {
      Thread& thread = in_lane(lane);
      const bool has_source = (lanes >> thread.source & 1U) != 0;
      thread.taken = thread.kind == Exchange::ballot ? ballot
                     : has_source                    ? in_lane(thread.source).given
                                                     : ~0ULL;
    });
    warp().meeting &= ~lanes;
    warp().ready |= lanes;
  }

  void execute(void (*instruction)(const WarpOperands&)) {
    if (warp().live != ~0U) fail("an instruction of a whole warp lacks some lanes");
    WarpOperands operands{};
    for (unsigned lane = 0; lane < warp_size; ++lane) {
      if (in_lane(lane).instruction != instruction)
        fail("divergent warp: its lanes execute different instructions");
      operands[lane] = reinterpret_cast<void*>(in_lane(lane).given);
    }
    instruction(operands);
  }

  const Launch* launch_ = nullptr;
  std::uint64_t launches_ = 0;
  std::minstd_rand random_;
  SharedMemory shared_;

  std::uint64_t blocks_ = 0;
  std::uint64_t blocks_begun_ = 0;
  std::uint64_t first_block_ = 0;
  bool blocks_descend_ = false;

  std::vector<Thread> threads_;
  std::vector<Warp> warps_;
  std::vector<unsigned> order_;
  std::size_t turn_ = 0;
  bool lanes_descend_ = false;
  unsigned current_ = 0;

  struct {
    std::size_t arrived = 0;
    int votes = 0;
    const char* file = nullptr;
    int line = 0;
  } barrier_;
  int last_votes_ = 0;

  Fiber home_;
  std::deque<Fiber> fibers_;
  std::vector<Fiber*> idle_;
};

}  // namespace

void run_grid(const Launch& launch) {
  // Not a thread_local with a destructor: kernels also run from static destructors, which come after those.
  static const pthread_key_t owner = [] {
    pthread_key_t key{};
    pthread_key_create(&key, [](void* /*runner*/) { delete std::exchange(runner, nullptr); });
    return key;
  }();
  if (runner == nullptr) pthread_setspecific(owner, runner = new Runner);
  runner->run(launch);
}

const char* kernel_name() { return runner->name(); }

int meet_block(const char* file, int line, bool vote) { return runner->meet_block(file, line, vote); }

std::uint64_t meet_warp(unsigned mask, Exchange kind, std::uint64_t value, unsigned source) {
  return runner->meet_warp(mask, kind, value, source);
}

void execute_as_warp(void (*instruction)(const WarpOperands&), void* operands) {
  runner->execute_as_warp(instruction, operands);
}

void require_shared(const void* address, std::size_t bytes) { runner->require_shared(address, bytes); }

void start_copy(void* to, const void* from, std::size_t bytes) { runner->start_copy({to, from, bytes}); }

void await_copies() { runner->await_copies(); }

}  // namespace gradwire::shim
