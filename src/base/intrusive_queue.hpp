#pragma once

namespace gradwire {

/// First in, first out, over items that others own and that have a `next` pointer. It never allocates.
template <class Item>
class IntrusiveQueue {
 public:
  [[nodiscard]] bool empty() const { return front_ == nullptr; }
  [[nodiscard]] Item& front() const { return *front_; }

  void push(Item& item) {
    item.next = nullptr;
    (empty() ? front_ : back_->next) = &item;
    back_ = &item;
  }

  Item& pop() {
    Item& item = *front_;
    front_ = item.next;
    return item;
  }

 private:
  Item* front_ = nullptr;
  Item* back_ = nullptr;
};

}  // namespace gradwire
