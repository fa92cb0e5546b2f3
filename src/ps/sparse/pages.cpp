#include "ps/sparse/pages.hpp"

#include <algorithm>

#include <gradwire/error.hpp>

namespace gradwire::ps {
namespace {

constexpr std::size_t system_page = 4096;
constexpr std::size_t smallest_mapping = std::size_t{256} << 10U;
constexpr std::size_t largest_mapping = std::size_t{256} << 20U;

}  // namespace

std::byte* PagePool::take(unsigned level) {
  if (auto& returned = returned_[level]; !returned.empty()) {
    std::byte* const page = returned.back();
    returned.pop_back();
    return page;
  }
  const std::size_t bytes = element_bytes_ << level;
  if (bytes > uncut_.size()) {
    const std::size_t usual = std::clamp(std::bit_floor(mapped_bytes_), smallest_mapping, largest_mapping);
    try {
      uncut_ = mappings_.emplace_back(std::max(bytes, usual)).bytes();
    } catch (const Error& error) {
      throw OutOfMemory(error.what());
    }
    mapped_bytes_ += uncut_.size();
  }
  std::byte* const page = uncut_.data();
  uncut_ = uncut_.subspan(bytes);
  for (std::size_t offset = 0; offset < bytes; offset += system_page) page[offset] = {};
  page[bytes - 1] = {};
  return page;
}

std::uint64_t PagedArray::bytes_for(std::uint32_t count) const {
  if (count == 0) return 0;
  return std::uint64_t{end_of_page(count - 1)} * element_bytes_ +
         (page_of(count - 1) + 1) * sizeof(std::byte*);
}

void PagedArray::grow(std::uint32_t count) {
  while (capacity_ < count) {
    const unsigned level = level_of(capacity_);
    pages_.push_back(pool_->take(level));
    capacity_ += 1U << level;
  }
}

void PagedArray::shrink(std::uint32_t count) {
  while (capacity_ > count) {
    const unsigned level = level_of(capacity_ - 1);
    if (capacity_ - (1U << level) < count) return;
    pool_->give_back(pages_.back(), level);
    pages_.pop_back();
    capacity_ -= 1U << level;
  }
}

}  // namespace gradwire::ps
