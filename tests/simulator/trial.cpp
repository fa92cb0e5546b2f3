#include "simulator/trial.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <numeric>
#include <utility>

namespace gradwire::simulator {
namespace {

using enum Collective;

// Inputs repeat after so many elements, which makes large ones cheap. A prime, so no misplaced slice fits.
constexpr std::size_t period = 251;
constexpr std::size_t guard_bytes = 64;
constexpr std::byte filler{0xa5};

bool is_among(Collective collective, std::initializer_list<Collective> some) {
  return std::ranges::count(some, collective) > 0;
}

}  // namespace

bool Form::reduces() const { return is_among(collective, {allreduce, reduce, reduce_scatter}); }
bool Form::has_root() const { return is_among(collective, {reduce, broadcast, gather, scatter}); }
bool Form::has_blocks() const { return !is_among(collective, {barrier, allreduce, reduce, broadcast}); }

Case Case::drawn(int ranks, Random& random) {
  if (random.one_in(forms.size() + 1)) return {};
  Case drawn{random.among(forms), static_cast<DType>(random.below(dtypes))};
  if (drawn.form.reduces()) drawn.op = static_cast<ReduceOp>(random.below(reduce_ops));
  drawn.draw_shape(drawn.draw_small_count(ranks, random), ranks, random);
  return drawn;
}

std::size_t Case::draw_small_count(int ranks, Random& random) const {
  const auto size = static_cast<std::size_t>(ranks);
  const std::size_t line = cache_line / size_of(dtype);
  const std::size_t lines = form.has_blocks() ? 2 : size;
  const std::size_t prime = random.among(std::array<std::size_t, 6>{2, 3, 7, 13, 31, 127});
  const std::size_t edge =
      random.among(std::array{size, line, lines * line, 1 + random.below(2 * lines * line)});
  return random.among(std::array<std::size_t, 7>{0, 1, random.below(size), prime, edge - 1, edge, edge + 1});
}

void Case::draw_shape(std::size_t elements, int ranks, Random& random) {
  count = elements;
  root = form.has_root() ? random.below(ranks) : 0;
  is_in_place = is_among(form.collective, {gather, scatter}) && random.one_in(3);
  counts.resize(!form.is_uneven ? 0 : form.collective == alltoall ? ranks * ranks : ranks);
  for (std::size_t& each : counts)
    each = random.among(std::array<std::size_t, 4>{0, 1, random.below(count + 1), count});
}

std::string Case::text() const {
  const Signature call{.count = count,
                       .root = static_cast<std::uint16_t>(root),
                       .collective = form.collective,
                       .dtype = dtype,
                       .op = op};
  return fmt::format("{}{} with counts [{}]", call.text(), is_in_place ? " in place" : "",
                     fmt::join(counts, " "));
}

Trial::Trial(Case what, int ranks, Random& random)
    : case_(std::move(what)), ranks_(ranks), element_(size_of(case_.dtype)), sides_(ranks) {
  const std::size_t longest = std::max<std::size_t>(case_.count, 1) * (case_.form.has_blocks() ? ranks : 1);
  sample_ = draw_sample(case_.dtype, case_.op, ranks, std::min(longest, period), random);
  for (int rank = 0; rank < ranks; ++rank) {
    sides_[rank].request = {.collective = case_.form.collective, .op = case_.op, .root = case_.root};
    is_among(case_.form.collective, {gather, scatter, alltoall}) ? prepare_two_buffers(rank, random)
                                                                 : prepare_one_buffer(rank, random);
  }
}

void Trial::start(Job& job) {
  for (int rank = 0; rank < ranks_; ++rank) start(job, rank);
}

void Trial::start(Job& job, int rank) { sides_[rank].call = &job[rank].start(sides_[rank].request); }

bool Trial::has_succeeded(int rank) const {
  const Call* call = sides_[rank].call;
  return call != nullptr && call->ended && call->outcome == Call::Outcome::succeeded;
}

std::string Trial::defect() const {
  for (int rank = 0; rank < ranks_; ++rank) {
    const std::string of_input = defect_of(sides_[rank].input, true);
    const std::string of_values = defect_of(sides_[rank].values, has_succeeded(rank));
    if (!of_input.empty()) return fmt::format("{}: rank {}'s input {}", case_.text(), rank, of_input);
    if (!of_values.empty()) return fmt::format("{}: rank {}'s result {}", case_.text(), rank, of_values);
  }
  return "";
}

std::string Trial::shortfall() const {
  for (int rank = 0; rank < ranks_; ++rank) {
    if (!has_succeeded(rank)) return fmt::format("{}: rank {} has not succeeded", case_.text(), rank);
  }
  return defect();
}

void Trial::prepare_one_buffer(int rank, Random& random) {
  Memory& values = sides_[rank].values;
  const Collective collective = case_.form.collective;
  const std::size_t total = case_.form.has_blocks() ? sent_before(case_.root, ranks_) : case_.count;
  values.counts = case_.counts;
  sides_[rank].request.values = allocate(values, total, random);
  fill(values, {0, total, &sample_.inputs[rank], 0});
  const auto expect_block = [&](int owner, const Bytes& pattern) {
    const std::size_t first = sent_before(case_.root, owner);
    values.expected.push_back({first, block(case_.root, owner), &pattern, first});
  };
  if (collective == reduce_scatter) return expect_block(rank, sample_.reduced);
  if (collective == allgather) {
    for (int owner = 0; owner < ranks_; ++owner) expect_block(owner, sample_.inputs[owner]);
    return;
  }
  const Bytes& whole = collective == broadcast                      ? sample_.inputs[case_.root]
                       : collective == reduce && rank != case_.root ? sample_.inputs[rank]
                                                                    : sample_.reduced;
  values.expected.push_back({0, total, &whole, 0});
}

void Trial::prepare_two_buffers(int rank, Random& random) {
  auto& [input, values, request, call] = sides_[rank];
  const Collective collective = case_.form.collective;
  const bool is_root = rank == case_.root;
  std::size_t arriving = 0;
  for (int peer = 0; peer < ranks_; ++peer) {
    values.expected.push_back({arriving, block(peer, rank), &sample_.inputs[peer], sent_before(peer, rank)});
    arriving += block(peer, rank);
    if (!case_.form.is_uneven) continue;
    if (collective == alltoall || (collective == gather && is_root))
      values.counts.push_back(block(peer, rank));
    if (collective == alltoall || (collective == scatter && is_root))
      input.counts.push_back(block(rank, peer));
  }
  input.expected.push_back({0, sent_before(rank, ranks_), &sample_.inputs[rank], 0});
  const Blocks<Buffer> source = allocate(input, input.expected[0].count, random);
  fill(input, input.expected[0]);
  if (collective != scatter || is_root) request.input = {source, source.counts};
  const Blocks<Buffer> target = allocate(values, arriving, random);
  if (collective != gather || is_root) request.values = target;
  if (!case_.is_in_place || !is_root) return;
  if (collective == gather) {
    fill(values, values.expected[rank]);
    request.input.data = values.bytes.data() + values.expected[rank].first * element_;
  } else {
    request.values.data = input.bytes.data() + sent_before(rank, rank) * element_;
    values.expected.clear();
  }
}

// The blocks of reduce_scatter and allgather lie as those of a scatter do.
std::size_t Trial::block(int from, int to) const {
  const Collective collective = case_.form.collective;
  if (collective != alltoall && (collective == gather ? to : from) != case_.root) return 0;
  if (!case_.form.is_uneven) return case_.count;
  return case_.counts[collective == alltoall ? from * ranks_ + to : collective == gather ? from : to];
}

std::size_t Trial::sent_before(int from, int to) const {
  std::size_t sum = 0;
  for (int earlier = 0; earlier < to; ++earlier) sum += block(from, earlier);
  return sum;
}

Blocks<Buffer> Trial::allocate(Memory& memory, std::size_t count, Random& random) const {
  const std::size_t front = guard_bytes + random.below(4) * element_;
  const std::size_t bytes = front + count * element_ + guard_bytes;
  memory.guarded = std::make_unique_for_overwrite<std::byte[]>(bytes);
  std::fill_n(memory.guarded.get(), bytes, filler);
  memory.bytes = {memory.guarded.get() + front, count * element_};
  return {Buffer(memory.bytes.data(), count, case_.dtype), memory.counts};
}

template <class Visitor>
void Trial::for_each_period(const Memory& memory, const Stretch& stretch, Visitor visit) const {
  std::span<std::byte> rest = memory.bytes.subspan(stretch.first * element_, stretch.count * element_);
  const Bytes& pattern = *stretch.pattern;
  for (std::size_t phase = stretch.phase * element_ % pattern.size(); !rest.empty(); phase = 0) {
    const std::size_t bytes = std::min(rest.size(), pattern.size() - phase);
    visit(rest.first(bytes), pattern.data() + phase);
    rest = rest.subspan(bytes);
  }
}

void Trial::fill(Memory& memory, const Stretch& stretch) const {
  for_each_period(memory, stretch, [](std::span<std::byte> to, const std::byte* from) {
    std::copy_n(from, to.size(), to.data());
  });
}

std::string Trial::defect_of(const Memory& memory, bool checks_content) const {
  if (!memory.guarded) return "";
  const auto is_intact = [](const std::byte* guard) {
    return std::count(guard, guard + guard_bytes, filler) == guard_bytes;
  };
  if (!is_intact(memory.bytes.data() - guard_bytes) || !is_intact(memory.bytes.data() + memory.bytes.size()))
    return "has been overrun";
  if (!checks_content) return "";
  const std::byte* wrong = nullptr;
  for (const Stretch& stretch : memory.expected) {
    for_each_period(memory, stretch, [&](std::span<std::byte> found, const std::byte* expected) {
      if (wrong == nullptr && std::memcmp(found.data(), expected, found.size()) != 0)
        wrong = std::mismatch(found.data(), found.data() + found.size(), expected).first;
    });
  }
  return wrong == nullptr ? ""
                          : fmt::format("is wrong at element {}", (wrong - memory.bytes.data()) / element_);
}

}  // namespace gradwire::simulator
