#pragma once

// A GPU's memory and streams, for both wings. The module in base/cuda/ implements it.

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include <gradwire/device.hpp>

#include "base/clock.hpp"
#include "base/descriptor.hpp"

namespace gradwire {

inline constexpr std::size_t most_gpus = 256;

struct GpuInfo {
  Device device;
  std::string name;
  /// The same in every process and container that sees this GPU.
  std::string uuid;
  /// As sysfs spells it: "0000:3b:00.0".
  std::string pci_address;
  std::size_t memory_bytes = 0;
  /// 90 for compute capability 9.0.
  int capability = 0;
  int multiprocessors = 0;
  /// A kernel sees all that an adapter wrote before its launch. Otherwise that takes a Link::fence.
  bool orders_adapter_writes = false;
};

/// A mark among the work of a stream. One that was never recorded has been reached.
class GRADWIRE_API GpuEvent {
 public:
  virtual ~GpuEvent() = default;

  /// Moves the mark to the end of what is queued on `stream`.
  virtual void record(Stream stream) = 0;

  /// Makes what is queued on `stream` from now on wait for the mark, as it stands now. The host does not
  /// wait.
  virtual void hold_back(Stream stream) = 0;

  /// Throws Error if the GPU has failed.
  [[nodiscard]] virtual bool is_reached() = 0;

  /// Blocks until the mark is reached. Throws Timeout after GRADWIRE_STALL_TIMEOUT.
  void wait();
};

/// Safe from any thread, and never destroyed. No call changes the thread's current CUDA device for longer
/// than it takes, and failures throw Error.
class Gpu {
 public:
  /// While it lives, calls of NVIDIA's libraries on this thread go to `gpu`.
  class Current {
   public:
    explicit Current(Gpu& gpu) : gpu_(gpu) { gpu.enter(); }
    ~Current() { gpu_.leave(); }
    Current(const Current&) = delete;
    Current& operator=(const Current&) = delete;

   private:
    Gpu& gpu_;
  };

  struct Download {
    std::span<std::byte> to;
    const void* from;
  };

  virtual ~Gpu() = default;

  [[nodiscard]] virtual const GpuInfo& info() const = 0;

  /// Uninitialised memory for work on `stream`, aligned to 256 bytes. It may be let go while work that uses
  /// it is still queued there, or on the stream of the thread that lets it go. Throws OutOfMemory.
  [[nodiscard]] virtual std::shared_ptr<std::byte> allocate(std::size_t bytes, Stream stream) = 0;

  /// Zeroed memory of its own, in whole units of `adapter_page`, that an adapter may register. Getting it and
  /// letting it go both wait for the GPU.
  [[nodiscard]] virtual std::shared_ptr<std::byte> allocate_for_adapters(std::size_t bytes) = 0;
  static constexpr std::size_t adapter_page = std::size_t{2} << 20U;

  /// Page-locked host memory, which kernels reach too. Let it go only when no queued work uses it.
  [[nodiscard]] virtual std::shared_ptr<std::byte> allocate_pinned(std::size_t bytes) = 0;

  /// Whether the first and the last byte lie in this GPU's memory.
  [[nodiscard]] virtual bool holds(std::span<const std::byte> bytes) = 0;

  /// A DMA-BUF of whole pages from `allocate_for_adapters`. Throws Error with the reason if there can be
  /// none.
  [[nodiscard]] virtual Descriptor export_dma_buf(std::span<std::byte> bytes) = 0;

  /// Queues a copy within this GPU's and pinned memory.
  virtual void copy(void* to, const void* from, std::size_t bytes, Stream stream) = 0;
  virtual void clear(void* to, std::size_t bytes, Stream stream) = 0;

  /// Queues a copy from any host memory, which is free to change as soon as this returns.
  virtual void upload(void* to, std::span<const std::byte> from, Stream stream) = 0;

  /// Copies to any host memory, after the work that is queued on `stream`. Small parts share one wait.
  virtual void download(std::span<const Download> parts, Stream stream) = 0;

  [[nodiscard]] virtual std::unique_ptr<GpuEvent> make_event() = 0;

  /// The kernels of an urgent stream go first when several are ready.
  enum class Priority : std::uint8_t { normal, urgent };

  /// A stream that is ordered with no other, not even the default one.
  [[nodiscard]] virtual std::shared_ptr<const Stream> make_stream(Priority priority = Priority::normal) = 0;

  /// A handle for a caller's stream that means the same on every thread.
  [[nodiscard]] virtual Stream portable(Stream stream) const = 0;

 private:
  virtual void enter() = 0;
  virtual void leave() noexcept = 0;
};

/// What the module gives.
class GpuDriver {
 public:
  virtual ~GpuDriver() = default;
  [[nodiscard]] virtual std::vector<GpuInfo> list() = 0;
  [[nodiscard]] virtual std::unique_ptr<Gpu> open(const GpuInfo& info) = 0;
};

/// How long a wait for a GPU may take, and the Timeout that ends it.
GRADWIRE_API Duration gpu_patience();
[[noreturn]] GRADWIRE_API void give_up_on_gpu();

/// The GPUs that this process sees, of which it opens none. Throws Absent, with the reason, if there are
/// none.
GRADWIRE_API const std::vector<GpuInfo>& list_gpus();

/// Opens it on first use. Throws InvalidArgument, with the reason, if there is no such GPU.
GRADWIRE_API Gpu& gpu_of(Device device);

}  // namespace gradwire
