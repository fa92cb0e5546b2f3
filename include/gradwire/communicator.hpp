#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include <gradwire/buffer.hpp>
#include <gradwire/connect_options.hpp>
#include <gradwire/device.hpp>
#include <gradwire/dtype.hpp>
#include <gradwire/error.hpp>
#include <gradwire/export.hpp>

namespace gradwire {

/// How a reduction combines the ranks' values. An average of integers is rounded toward zero.
enum class ReduceOp : std::uint8_t { sum, product, min, max, average };

/// An asynchronous call. Its buffer belongs to the call until `wait` returns or `done` is true.
class GRADWIRE_API Work {
 public:
  Work() noexcept;
  Work(Work&& other) noexcept;
  Work& operator=(Work&& other) noexcept;
  /// Waits for the call, so that it cannot outlive its buffer. A collective's error stays with the
  /// communicator, and that of a request to a server is logged.
  /// If an exception is unwinding the stack, it aborts the communicator instead of waiting for slow ranks.
  ~Work();

  /// Whether the call has ended, well or not. Never blocks.
  [[nodiscard]] bool done() const;

  /// Blocks until the call has ended, and throws its error.
  void wait();

 private:
  friend struct Backstage;
  class State;
  explicit Work(std::shared_ptr<State> state) noexcept;

  std::shared_ptr<State> state_;
};

/// Zeroed, page-aligned memory that all but small collectives move without a staging copy. It may outlive its
/// communicator. A forked child does not have it.
class GRADWIRE_API RegisteredMemory {
 public:
  RegisteredMemory() = default;

  /// Where it lies.
  [[nodiscard]] Device device() const { return device_; }

  /// The memory as elements of type T. Throws if it is on a GPU.
  template <Element T>
  [[nodiscard]] std::span<T> as() const& {
    if (!device_.is_cpu())
      throw InvalidArgument("as: the memory is on " + to_string(device_) + "; use buffer()");
    return {reinterpret_cast<T*>(data_.get()), size_ / sizeof(T)};
  }
  /// The memory would be gone before the span could be used.
  template <Element T>
  std::span<T> as() const&& = delete;

  /// The same on any device, for a collective or a kernel.
  template <Element T>
  [[nodiscard]] Buffer buffer() const& {
    return {data_.get(), size_ / sizeof(T), dtype_of<T>, device_};
  }
  template <Element T>
  Buffer buffer() const&& = delete;

 private:
  friend class Communicator;
  RegisteredMemory(std::shared_ptr<std::byte> data, std::size_t size, Device device)
      : data_(std::move(data)), size_(size), device_(device) {}

  std::shared_ptr<std::byte> data_;
  std::size_t size_ = 0;
  Device device_;
};

/// Counts of payload bytes, which only grow.
struct TrafficStats {
  std::uint64_t sent_bytes = 0;
  std::uint64_t received_bytes = 0;
  /// Bytes that gradwire copied through a buffer of its own on their way to or from a peer.
  std::uint64_t staged_bytes = 0;
};

/// The workers of a job, and the collectives among them.
///
/// All ranks make the same calls in the same order; a difference throws Mismatch on each of them. After an
/// error that involves other ranks, the call's buffer is unspecified and every later call throws that error.
/// A call on a GPU's memory starts after the work that is queued on `stream` so far, and has ended, for every
/// stream, when it or its Work's `wait` returns. A communicator serves one GPU on each rank.
/// One thread at a time may start calls; `abort` and `close` are safe from any thread.
class GRADWIRE_API Communicator {
 public:
  /// Joins the job that the launcher's environment describes. With no launcher, the job is this process.
  static Communicator connect(const ConnectOptions& options = {});

  Communicator(Communicator&& other) noexcept;
  Communicator& operator=(Communicator&& other) noexcept;
  ~Communicator();

  /// Collectives are for workers, and throw in another role. There `rank` is -1.
  [[nodiscard]] Role role() const;
  /// From 0 to `size() - 1`.
  [[nodiscard]] int rank() const;
  /// The number of workers.
  [[nodiscard]] int size() const;
  /// The number of parameter servers in the job. In errors and for `describe`, their ranks follow those of
  /// the job's workers.
  [[nodiscard]] int servers() const;

  /// What carries this job's payloads: "shm", "tcp", "shm+verbs" and so on, or "none" for a single rank.
  /// For a GPU that a call has used, it starts with the way there: "nccl", "gpudirect/verbs" or "pinned/tcp".
  [[nodiscard]] std::string transport(Device device = {}) const;

  /// A rank as messages name it: "rank 3 (gpu-07, pid 4411)".
  [[nodiscard]] std::string describe(int rank) const;

  /// What this rank has sent and received on this communicator.
  [[nodiscard]] TrafficStats traffic() const;

  /// Leaves the reduction over all ranks in `values`, with the same bits on every rank.
  void allreduce(Buffer values, ReduceOp op = ReduceOp::sum, Stream stream = current_stream());

  /// Leaves the reduction in the root's `values`. Those of the other ranks stay as they are.
  void reduce(Buffer values, int root = 0, ReduceOp op = ReduceOp::sum, Stream stream = current_stream());

  /// Copies the root's `values` to all ranks.
  void broadcast(Buffer values, int root = 0, Stream stream = current_stream());

  /// Leaves the reduction of block rank() in its place. The other blocks are unspecified.
  void reduce_scatter(Blocks<Buffer> values, ReduceOp op = ReduceOp::sum, Stream stream = current_stream());

  /// Block rank() is this rank's input. Fills in the others.
  void allgather(Blocks<Buffer> values, Stream stream = current_stream());

  /// Copies each rank's `part` to its block of the root's `all`. Other ranks may pass `{}` for `all`, and the
  /// root's `part` may be its own block.
  void gather(ConstBuffer part, Blocks<Buffer> all, int root = 0, Stream stream = current_stream());

  /// The reverse of gather.
  void scatter(Blocks<ConstBuffer> all, Buffer part, int root = 0, Stream stream = current_stream());

  /// Block j of rank i's `input` becomes block i of rank j's `output`. The two must not overlap. Either all
  /// ranks give counts or none does.
  void alltoall(Blocks<ConstBuffer> input, Blocks<Buffer> output, Stream stream = current_stream());

  /// Returns when all ranks have called it.
  void barrier();

  /// A rank's n-th send to a peer meets that peer's n-th receive from it, whatever other calls lie between.
  /// A send may wait for its receive, so two ranks that exchange messages start one of them asynchronously.
  void send(ConstBuffer values, int peer, Stream stream = current_stream());
  void receive(Buffer values, int peer, Stream stream = current_stream());

  /// The same calls, carried on in the background. Collectives run in the order in which they were started.
  [[nodiscard]] Work allreduce_async(Buffer values, ReduceOp op = ReduceOp::sum,
                                     Stream stream = current_stream());
  [[nodiscard]] Work reduce_async(Buffer values, int root = 0, ReduceOp op = ReduceOp::sum,
                                  Stream stream = current_stream());
  [[nodiscard]] Work broadcast_async(Buffer values, int root = 0, Stream stream = current_stream());
  [[nodiscard]] Work reduce_scatter_async(Blocks<Buffer> values, ReduceOp op = ReduceOp::sum,
                                          Stream stream = current_stream());
  [[nodiscard]] Work allgather_async(Blocks<Buffer> values, Stream stream = current_stream());
  [[nodiscard]] Work gather_async(ConstBuffer part, Blocks<Buffer> all, int root = 0,
                                  Stream stream = current_stream());
  [[nodiscard]] Work scatter_async(Blocks<ConstBuffer> all, Buffer part, int root = 0,
                                   Stream stream = current_stream());
  [[nodiscard]] Work alltoall_async(Blocks<ConstBuffer> input, Blocks<Buffer> output,
                                    Stream stream = current_stream());
  [[nodiscard]] Work barrier_async();
  [[nodiscard]] Work send_async(ConstBuffer values, int peer, Stream stream = current_stream());
  [[nodiscard]] Work receive_async(Buffer values, int peer, Stream stream = current_stream());

  /// Memory that peers and adapters reach directly in this communicator's collectives. All ranks call it
  /// together.
  [[nodiscard]] RegisteredMemory allocate(std::size_t bytes, Device device = {});

  /// The same ranks with a call order of their own. All ranks call it together.
  [[nodiscard]] Communicator duplicate();

  /// The ranks that pass the same `color`, numbered in the order of `key` and then of their ranks here. All
  /// ranks call it together. Its errors name ranks as the job numbers them.
  [[nodiscard]] Communicator split(int color, int key = 0);

  /// The job's next era, without the workers that were lost or have left. All that remain call it, once, on
  /// the communicator of all workers, and they keep their order. This one and its duplicates are then dead.
  /// It throws on a rank that the others have gone on without, and Timeout on ranks that are no majority of
  /// those not known to have exited. After any error, this process is out of the job.
  [[nodiscard]] Communicator shrink();

  /// The same, and the newcomers that wait in their own `grow` get the last ranks.
  [[nodiscard]] Communicator grow();

  /// On rank 0, the number of newcomers that wait. Never blocks.
  [[nodiscard]] int newcomers() const;

  /// Whether an elastic `connect` has found the job running. Until it calls `grow`, such a process is alone,
  /// so it can prepare without holding anybody up.
  [[nodiscard]] bool is_newcomer() const;

  /// How often the job has regrouped.
  [[nodiscard]] std::int64_t era() const;

  /// Gives up on the job, duplicates included: calls here throw Cancelled, and on other ranks PeerLost
  /// with `reason`.
  void abort(std::string_view reason);

  /// Leaves without waiting for any peer. Calls in flight throw Cancelled. The destructor does the same.
  void close();

 private:
  friend struct Backstage;
  class Impl;
  explicit Communicator(std::shared_ptr<Impl> impl);
  [[nodiscard]] Impl& impl() const;

  std::shared_ptr<Impl> impl_;
};

}  // namespace gradwire
