#include "train/step/tree_sum.hpp"

#include <algorithm>
#include <bit>
#include <functional>
#include <utility>

#include "tensor/impl.hpp"

namespace gradwire::train {
namespace {

/// The elements that are exchanged at a time, which bounds the memory for other ranks' subtrees.
constexpr std::size_t chunk_elements = std::size_t{1} << 21U;

bool is_subtree(Range range, std::int64_t terms) {
  const auto width = static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(range.size())));
  return range.begin % width == 0 && (range.size() == width || range.end == terms);
}

/// Appends a subtree to those before it. As long as the last two make one, it calls `join` with the place of
/// the first, which then stands for both.
template <class Join>
void append(std::vector<Range>& subtrees, Range next, std::int64_t terms, const Join& join) {
  while (!subtrees.empty() && is_subtree({subtrees.back().begin, next.end}, terms)) {
    next.begin = subtrees.back().begin;
    subtrees.pop_back();
    join(subtrees.size());
  }
  subtrees.push_back(next);
}

void add_arrays(const float* a, const float* b, std::span<float> sum) {
  launch(Device::cpu(),
         kernels::Binary{kernels::binary::Add{}, {std::ssize(sum)}, {a, {1}}, {b, {1}}, {sum.data(), {1}}});
}

void add_arrays(const double* a, const double* b, std::span<double> sum) {
  std::transform(a, a + sum.size(), b, sum.begin(), std::plus{});
}

}  // namespace

template <class T>
void TreeSum<T>::begin(std::span<const Range> terms, std::vector<Extent> extents) {
  extents_ = std::move(extents);
  terms_ = terms.back().end;
  next_term_ = terms[world_.rank()].begin;
  own_.clear();
  subtrees_.assign(terms.size(), {});
  std::size_t arrays = 0;
  for (std::size_t rank = 0; rank < terms.size(); ++rank) {
    for (std::int64_t term = terms[rank].begin; term < terms[rank].end; ++term) {
      arrays = std::max(arrays, subtrees_[rank].size() + 1);
      append(subtrees_[rank], {term, term + 1}, terms_, [](std::size_t) {});
    }
  }
  if (arrays > arrays_) reserve(arrays);
}

template <class T>
void TreeSum<T>::reserve(std::size_t arrays) {
  memory_ = {};
  arrays_ = 0;
  const std::size_t blocks = world_.size() > 1 ? arrays * world_.size() : 0;
  const std::size_t elements = (arrays - 1) * total_.size() + blocks * block_size();
  failures_.guard("setting up", [&] {
    if (elements > 0) memory_ = world_.allocate(elements * sizeof(T));
  });
  failures_.settle();
  arrays_ = arrays;
}

template <class T>
std::span<T> TreeSum<T>::array(std::size_t number) const {
  return number == 0 ? total_ : memory_.as<T>().subspan((number - 1) * total_.size(), total_.size());
}

template <class T>
std::size_t TreeSum<T>::block_size() const {
  return std::min(chunk_elements, total_.size()) / world_.size() + 1;
}

template <class T>
void TreeSum<T>::add() {
  const std::int64_t term = next_term_++;
  append(own_, {term, term + 1}, terms_, [&](std::size_t first) {
    for (const auto [offset, count] : extents_) {
      const std::span<T> sum = array(first).subspan(offset, count);
      add_arrays(sum.data(), array(first + 1).data() + offset, sum);
    }
  });
}

template <class T>
void TreeSum<T>::finish() {
  if (world_.size() == 1 || terms_ == 0) return;
  for (const Extent extent : extents_) {
    for (std::size_t offset = extent.offset; offset < extent.end(); offset += chunk_elements)
      finish(Extent{offset, chunk_elements}.within(extent));
  }
}

template <class T>
void TreeSum<T>::finish(Extent chunk) {
  const auto chunk_of = [&](std::size_t number) { return array(number).subspan(chunk.offset, chunk.count); };
  const auto has_all = [&](const auto& subtrees) {
    return !subtrees.empty() && subtrees[0].size() == terms_;
  };
  if (const auto root = std::ranges::find_if(subtrees_, has_all); root != subtrees_.end())
    return world_.broadcast(chunk_of(0), static_cast<int>(root - subtrees_.begin()));

  const int ranks = world_.size();
  // Two numbers have the same sum in either order, and an allreduce copies less.
  if (ranks == 2 && subtrees_[0].size() == 1 && subtrees_[1].size() == 1)
    return world_.allreduce(chunk_of(0));

  const auto block_of = [&](int rank) {
    return share_of(static_cast<std::int64_t>(chunk.count), rank, ranks);
  };
  std::vector<std::size_t> sizes(ranks);
  for (int rank = 0; rank < ranks; ++rank) sizes[rank] = block_of(rank).size();
  const std::size_t size = sizes[world_.rank()];

  // In round n, each rank that has an n-th subtree deals out its blocks.
  const std::vector<std::size_t> nothing(ranks);
  const std::size_t rounds = std::ranges::max(subtrees_, {}, std::ranges::size).size();
  std::vector<std::vector<T*>> blocks(ranks);
  T* free = memory_.as<T>().data() + (arrays_ - 1) * total_.size();
  for (std::size_t round = 0; round < rounds; ++round) {
    T* const first = free;
    std::vector<std::size_t> coming(ranks);
    for (int rank = 0; rank < ranks; ++rank) {
      if (round >= subtrees_[rank].size()) continue;
      coming[rank] = size;
      blocks[rank].push_back(std::exchange(free, free + size));
    }
    const bool deals = round < own_.size();
    world_.alltoall({deals ? chunk_of(round) : std::span<T>{}, deals ? sizes : nothing},
                    {std::span<T>(first, free), coming});
  }

  std::vector<Range> subtrees;
  std::vector<T*> sums;
  T* const result = chunk_of(0).data() + block_of(world_.rank()).begin;
  for (int rank = 0; rank < ranks; ++rank) {
    for (std::size_t round = 0; round < subtrees_[rank].size(); ++round) {
      const Range subtree = subtrees_[rank][round];
      sums.push_back(blocks[rank][round]);
      append(subtrees, subtree, terms_, [&](std::size_t first) {
        const bool is_root = first == 0 && subtree.end == terms_;
        add_arrays(sums[first], sums[first + 1], {is_root ? result : sums[first], size});
        sums.pop_back();
      });
    }
  }
  world_.allgather({chunk_of(0), sizes});
}

template class TreeSum<float>;
template class TreeSum<double>;

}  // namespace gradwire::train
