#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "base/gpu.hpp"
#include "collective/registrations.hpp"
#include "ps/wire.hpp"

namespace gradwire::ps {

/// Pinned buffers, through which pieces of a GPU's memory pass where a link does not reach that.
class Docks {
 public:
  /// One buffer, while a piece is in it.
  class Dock {
   public:
    Dock(Docks& docks, std::byte* buffer)
        : docks_(docks), buffer_(buffer), copied_(docks.gpu_.make_event()) {}

    [[nodiscard]] std::span<std::byte> first(std::size_t bytes) const { return {buffer_, bytes}; }

    /// Each starts a copy, which has ended when the dock is no longer busy.
    void load(std::span<const std::byte> from) { copy(buffer_, from.data(), from.size()); }
    void unload(std::span<std::byte> to) { copy(to.data(), buffer_, to.size()); }
    [[nodiscard]] bool is_busy() { return is_busy_ = is_busy_ && !copied_->is_reached(); }
    void wait() {
      if (is_busy()) copied_->wait();
    }

   private:
    friend class Docks;
    void copy(std::byte* to, const std::byte* from, std::size_t bytes);

    Docks& docks_;
    std::byte* buffer_;
    std::unique_ptr<GpuEvent> copied_;
    bool is_busy_ = false;
  };

  /// Waits for a copy under way, which may write into a caller's memory.
  struct Return {
    void operator()(Dock* dock) const noexcept;
  };
  using Lease = std::unique_ptr<Dock, Return>;

  explicit Docks(Gpu& gpu);
  Docks(const Docks&) = delete;
  Docks& operator=(const Docks&) = delete;

  [[nodiscard]] Gpu& gpu() const { return gpu_; }
  [[nodiscard]] Stream stream() const { return *stream_; }

  /// Null while all are taken.
  Lease take();

  const Registration* registration(const Connection& connection);

 private:
  Gpu& gpu_;
  std::shared_ptr<const Stream> stream_;
  std::shared_ptr<std::byte> pinned_;
  Registrations registrations_;
  std::vector<std::unique_ptr<Dock>> docks_;
  std::vector<Dock*> vacant_;
};

}  // namespace gradwire::ps
