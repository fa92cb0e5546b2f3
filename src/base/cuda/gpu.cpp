#include "base/gpu.hpp"

#include <fmt/format.h>

#include <cstdlib>

#include "base/cuda/staging.hpp"
#include "base/fail.hpp"
#include "base/module.hpp"

namespace gradwire::cuda {
namespace {

class CudaGpu final : public Gpu {
 public:
  explicit CudaGpu(GpuInfo info) : info_(std::move(info)) {}

  const GpuInfo& info() const override { return info_; }

  std::shared_ptr<std::byte> allocate(std::size_t bytes, Stream stream) override {
    return memory_.allocate(bytes, stream);
  }
  std::shared_ptr<std::byte> allocate_for_adapters(std::size_t bytes) override {
    return memory_.allocate_for_adapters(bytes);
  }
  std::shared_ptr<std::byte> allocate_pinned(std::size_t bytes) override {
    return memory_.allocate_pinned(bytes);
  }

  bool holds(std::span<const std::byte> bytes) override {
    return bytes.empty() || (holds_byte(bytes.data()) && holds_byte(bytes.data() + bytes.size() - 1));
  }

  Descriptor export_dma_buf(std::span<std::byte> bytes) override {
    const Context::Entered entered(context_);
    int supported = 0;
    check(cuDeviceGetAttribute(&supported, CU_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED, context_.device()),
          "tell whether it has DMA-BUF");
    if (supported == 0)
      fail<Error>("the GPU's driver has no DMA-BUF, which needs NVIDIA's open kernel modules");
    CUresult status = CUDA_SUCCESS;
    Descriptor file = Descriptor::open([&] {
      int number = -1;
      status = cuMemGetHandleForAddressRange(&number, reinterpret_cast<CUdeviceptr>(bytes.data()),
                                             bytes.size(), CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD, 0);
      return status == CUDA_SUCCESS ? number : -1;
    });
    check(status, "export memory as a DMA-BUF");
    return file;
  }

  void copy(void* to, const void* from, std::size_t bytes, Stream stream) override {
    const Context::Entered entered(context_);
    if (bytes > 0) check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, native(stream)), "copy memory");
  }

  void clear(void* to, std::size_t bytes, Stream stream) override {
    const Context::Entered entered(context_);
    if (bytes > 0) check(cudaMemsetAsync(to, 0, bytes, native(stream)), "clear memory");
  }

  void upload(void* to, std::span<const std::byte> from, Stream stream) override {
    staging_.upload(to, from, stream);
  }
  void download(std::span<const Download> parts, Stream stream) override { staging_.download(parts, stream); }

  std::unique_ptr<GpuEvent> make_event() override { return std::make_unique<Event>(context_); }

  std::shared_ptr<const Stream> make_stream(Priority priority) override {
    const Context::Entered entered(context_);
    int least = 0;
    int greatest = 0;
    check(cudaDeviceGetStreamPriorityRange(&least, &greatest), "tell the streams' priorities");
    cudaStream_t stream = nullptr;
    check(cudaStreamCreateWithPriority(&stream, cudaStreamNonBlocking,
                                       priority == Priority::urgent ? greatest : least),
          "make a stream");
    return {new Stream{stream}, [this](const Stream* own) {
              context_.release([&] { cudaStreamDestroy(native(*own)); });
              delete own;
            }};
  }

  // The default stream is ordered with every thread's own, so it can stand in for them.
  Stream portable(Stream stream) const override {
    return native(stream) == cudaStreamPerThread || native(stream) == cudaStreamLegacy ? Stream{} : stream;
  }

 private:
  void enter() override { context_.enter(); }
  void leave() noexcept override { Context::leave(); }

  bool holds_byte(const std::byte* byte) {
    const Context::Entered entered(context_);
    cudaPointerAttributes attributes{};
    check(cudaPointerGetAttributes(&attributes, byte), "tell where memory lies");
    return attributes.type == cudaMemoryTypeManaged ||
           (attributes.type == cudaMemoryTypeDevice && attributes.device == info_.device.index);
  }

  GpuInfo info_;
  Context context_{info_.device.index};
  Memory memory_{context_, info_};
  Staging staging_{context_, memory_};
};

GpuInfo describe(int index) {
  cudaDeviceProp properties{};
  check(cudaGetDeviceProperties(&properties, index), "describe a GPU");
  return {.device = Device::cuda(index),
          .name = properties.name,
          .uuid = fmt::format("{:02x}", fmt::join(std::as_bytes(std::span(properties.uuid.bytes)), "")),
          .pci_address = fmt::format("{:04x}:{:02x}:{:02x}.0", properties.pciDomainID, properties.pciBusID,
                                     properties.pciDeviceID),
          .memory_bytes = properties.totalGlobalMem,
          .capability = properties.major * 10 + properties.minor,
          .multiprocessors = properties.multiProcessorCount,
          .orders_adapter_writes =
              properties.gpuDirectRDMAWritesOrdering >= cudaGPUDirectRDMAWritesOrderingOwner};
}

class Driver final : public GpuDriver {
 public:
  std::vector<GpuInfo> list() override {
    int count = 0;
    try {
      const cudaError_t status = cudaGetDeviceCount(&count);
      if (status != cudaErrorNoDevice) check(status, "start");
    } catch (const Error& error) {
      throw Absent(error.what());
    }
    if (count == 0) {
      const char* const visible = std::getenv("CUDA_VISIBLE_DEVICES");  // an empty one hides all GPUs
      fail<Absent>("CUDA sees no GPU{}",
                   visible != nullptr ? fmt::format(" (CUDA_VISIBLE_DEVICES is \"{}\")", visible) : "");
    }
    std::vector<GpuInfo> all;
    all.reserve(static_cast<std::size_t>(count));
    for (int index = 0; index < count; ++index) all.push_back(describe(index));
    return all;
  }

  std::unique_ptr<Gpu> open(const GpuInfo& info) override { return std::make_unique<CudaGpu>(info); }
};

}  // namespace

extern "C" [[gnu::visibility("default")]] GpuDriver* gradwire_gpu_driver() {
  static auto* const driver = new Driver;
  return driver;
}

}  // namespace gradwire::cuda
