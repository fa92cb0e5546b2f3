#pragma once

// The memory that CUDA knows of.

#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "cuda/stand_in/arena.hpp"
#include "cuda/stand_in/contexts.hpp"

namespace gradwire::stand_in {

/// It starts full of NaNs, between two guards. Its addresses stay taken while queued work refers to it.
class Allocation {
 public:
  Allocation(cudaMemoryType type, Context& context, std::size_t bytes);
  /// For cudaHostRegister.
  Allocation(Context& context, std::span<std::byte> callers);
  ~Allocation();
  Allocation(const Allocation&) = delete;
  Allocation& operator=(const Allocation&) = delete;

  [[nodiscard]] cudaMemoryType type() const { return type_; }
  [[nodiscard]] Context& context() const { return context_; }
  [[nodiscard]] std::span<std::byte> bytes() const { return bytes_; }
  [[nodiscard]] bool is_callers() const { return block_.empty(); }
  [[nodiscard]] bool is_freed() const { return is_freed_; }
  [[nodiscard]] bool holds(const void* first, std::size_t count) const;
  [[nodiscard]] bool is_reachable_from(int device) const;

  void mark_freed();

  /// Ends the process if a guard has changed.
  void check_guards(std::string_view suspect) const;

  /// CU_POINTER_ATTRIBUTE_SYNC_MEMOPS.
  std::atomic<bool> syncs_copies = false;

 private:
  [[nodiscard]] Arena& arena() const;

  cudaMemoryType type_;
  Context& context_;
  std::span<std::byte> block_;
  std::span<std::byte> bytes_;
  std::atomic<bool> is_freed_ = false;
};

using Footprint = std::vector<std::shared_ptr<Allocation>>;

/// Makes it known, and returns its address.
void* add_allocation(std::shared_ptr<Allocation> allocation);

/// It does not wait for queued work, which cudaFree does not promise either.
void free_allocation(const std::shared_ptr<Allocation>& allocation);

/// The live allocation with this byte, or null.
std::shared_ptr<Allocation> find_allocation(const void* address);

int export_dma_buf(std::span<std::byte> range);

}  // namespace gradwire::stand_in
