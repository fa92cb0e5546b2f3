#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>

namespace gradwire::kernels::cuda {

/// Keeps the values of the `capacity` keys that were last asked for.
template <class Key, class Value, std::size_t capacity>
class Recent {
 public:
  /// The reference holds until the next call.
  template <class Make>
  Value& find_or(const Key& key, const Make& make) {
    auto found = entries_.find(key);
    if (found == entries_.end()) {
      if (entries_.size() == capacity) forget_oldest();
      found = entries_.emplace(key, Entry{make()}).first;
    }
    found->second.last_use = ++uses_;
    return found->second.value;
  }

 private:
  struct Entry {
    Value value;
    std::uint64_t last_use = 0;
  };

  void forget_oldest() {
    const auto is_older = [](const auto& a, const auto& b) { return a.second.last_use < b.second.last_use; };
    entries_.erase(std::min_element(entries_.begin(), entries_.end(), is_older));
  }

  std::map<Key, Entry> entries_;
  std::uint64_t uses_ = 0;
};

}  // namespace gradwire::kernels::cuda
