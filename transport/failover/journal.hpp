#pragma once

#include <cstddef>
#include <memory>
#include <span>

#include <gradwire/transport.hpp>

namespace gradwire::failover {

/// Copies of the small messages that have been sent and not yet acknowledged, oldest first, in one ring.
class Journal {
 public:
  static constexpr std::size_t capacity = std::size_t{1} << 20;
  static constexpr std::size_t max_message_bytes = std::size_t{128} << 10;

  struct Entry {
    Envelope envelope;
    std::uint32_t length;
    bool may_be_on_device;

    /// They follow the entry.
    [[nodiscard]] std::span<const std::byte> bytes() const {
      return {reinterpret_cast<const std::byte*>(this + 1), length};
    }
  };

  /// The room that a message takes.
  static constexpr std::size_t weight_of(std::size_t length) {
    return (length + 2 * sizeof(Entry) - 1) / sizeof(Entry) * sizeof(Entry);
  }

  [[nodiscard]] std::size_t size() const { return size_; }

  /// Returns whether there was room.
  bool push(const Transfer& send);
  void keep_newest(std::size_t count);

  template <class Visitor>
  void for_each(Visitor visit) const {
    for (std::size_t index = 0, offset = begin_; index < size_; ++index, offset = after(offset))
      visit(at(offset));
  }

 private:
  [[nodiscard]] const Entry& at(std::size_t offset) const;
  [[nodiscard]] std::size_t after(std::size_t offset) const;

  std::unique_ptr<std::byte[]> ring_;
  bool is_resident_ = false;
  std::size_t size_ = 0;
  std::size_t begin_ = 0;
  std::size_t end_ = 0;
  /// Where the entries stop and go on at the ring's start, or zero if they do not.
  std::size_t wrap_ = 0;
};

}  // namespace gradwire::failover
