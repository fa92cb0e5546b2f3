#pragma once

#include <array>
#include <cstddef>

namespace gradwire {

/// First in, first out, with a fixed capacity that the caller respects. It never allocates.
template <class Item, std::size_t Capacity>
class Ring {
 public:
  [[nodiscard]] bool empty() const { return begin_ == end_; }
  [[nodiscard]] bool full() const { return end_ - begin_ == Capacity; }
  [[nodiscard]] const Item& front() const { return items_[begin_ % Capacity]; }

  void push(const Item& item) { items_[end_++ % Capacity] = item; }
  Item pop() { return items_[begin_++ % Capacity]; }

 private:
  std::array<Item, Capacity> items_{};
  std::size_t begin_ = 0;
  std::size_t end_ = 0;
};

}  // namespace gradwire
