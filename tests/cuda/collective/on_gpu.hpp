#pragma once

// Buffers on a rank's GPU, and collectives on them that check their own results.

#include <array>
#include <cstddef>
#include <cstring>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include <gradwire/communicator.hpp>

#include "base/gpu.hpp"

namespace gradwire::testing {

inline constexpr std::array all_dtypes{DType::int8,    DType::uint8,   DType::int32,   DType::uint32,
                                       DType::int64,   DType::uint64,  DType::float32, DType::float64,
                                       DType::float16, DType::bfloat16};
inline constexpr std::array all_ops{ReduceOp::sum, ReduceOp::product, ReduceOp::min, ReduceOp::max,
                                    ReduceOp::average};

/// Ranks take the GPUs in turn.
Device gpu_for(const Communicator& world);

/// Waits for all streams of the GPU.
void finish_all_work(Device device);

/// Memory with a stream that writes it and another that reads it. Neither is ordered with any other, so a
/// call that starts too early or ends too early shows in the values.
class GpuBytes {
 public:
  GpuBytes(Device device, std::size_t bytes);
  /// From Communicator::allocate.
  GpuBytes(Communicator& world, Device device, std::size_t bytes);

  [[nodiscard]] Stream stream() const { return *writer_; }

  /// Only queues the copy.
  template <class T>
  Buffer write(const std::vector<T>& values, std::size_t first = 0) {
    T* place = reinterpret_cast<T*>(data_.get()) + first;
    gpu_.upload(place, std::as_bytes(std::span(values)), *writer_);
    return {place, values.size(), dtype_of<T>, gpu_.info().device};
  }

  template <class T>
  [[nodiscard]] std::vector<T> read(const Buffer& buffer) const {
    std::vector<T> values(buffer.count * size_of(buffer.dtype) / sizeof(T));
    const Gpu::Download part{std::as_writable_bytes(std::span(values)), buffer.data};
    gpu_.download({&part, 1}, *reader_);
    return values;
  }

  /// Waits for the writes.
  void settle() const;

 private:
  Gpu& gpu_;
  std::shared_ptr<const Stream> writer_ = gpu_.make_stream();
  std::shared_ptr<const Stream> reader_ = gpu_.make_stream();
  std::shared_ptr<std::byte> data_;
};

/// Runs allreduce and reduce_scatter on `block` elements for each rank, from element `first`. Throws if a
/// result is wrong.
void check_reductions(Communicator& world, GpuBytes& memory, DType dtype, ReduceOp op, std::size_t block,
                      std::size_t first = 0);

/// The same for reduce_scatter with these counts, and for reduce of as many elements.
void check_uneven_reductions(Communicator& world, GpuBytes& memory, DType dtype, ReduceOp op,
                             std::span<const std::size_t> counts);

/// The elements that one rank has for another.
using Cut = std::function<std::size_t(int from, int to)>;

/// The same for alltoall, for gather and scatter with several roots, and for allgather. Counts are passed
/// only where they differ. All else that lies near the outputs must stay as it is.
void check_exchanges(Communicator& world, GpuBytes& memory, DType dtype, const Cut& cut);

/// The same for allgather, and for broadcast from the last rank, of int32.
void check_movements(Communicator& world, GpuBytes& memory, std::size_t block);

}  // namespace gradwire::testing
