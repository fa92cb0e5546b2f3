#pragma once

#include <cstddef>
#include <map>
#include <mutex>
#include <span>

namespace gradwire::stand_in {

/// A range of addresses to allocate from, mapped a second time as its alias. Low addresses go first, which
/// keeps the range short whose protection has to change.
class Arena {
 public:
  /// Of all GPUs. Touching it is a crash, except while an Opened lives.
  static Arena& device();
  static Arena& host();

  class Opened {
   public:
    Opened();
    ~Opened();
    Opened(const Opened&) = delete;
    Opened& operator=(const Opened&) = delete;
  };

  /// A block whose byte number `lead` is aligned. Empty if there is no room.
  std::span<std::byte> take(std::size_t bytes, std::size_t lead, std::size_t alignment);
  void give_back(std::span<std::byte> block);

  [[nodiscard]] bool contains(const void* address) const;
  [[nodiscard]] std::byte* alias_of(const void* address) const;

 private:
  explicit Arena(int protection);
  void open_to_top();

  std::byte* first_;
  std::byte* alias_;
  std::mutex mutex_;
  /// The size at each free offset. The last gap reaches to the arena's end.
  std::map<std::size_t, std::size_t> gaps_;
  int openers_ = 0;
  std::size_t closings_ = 0;
  std::size_t open_bytes_ = 0;
};

}  // namespace gradwire::stand_in
