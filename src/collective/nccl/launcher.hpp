#pragma once

#include <array>
#include <atomic>
#include <condition_variable>
#include <cstddef>
#include <exception>
#include <memory>
#include <mutex>
#include <thread>

#include "base/clock.hpp"
#include "base/gpu.hpp"
#include "collective/nccl/library.hpp"

namespace gradwire::nccl {

/// The one thread that joins, enqueues and aborts on a communicator of NCCL's. NCCL 2.26 keeps an unfinished
/// operation in the storage of the thread that began it, and an abort can block, so no borrowed thread will
/// do.
///
/// It makes no calls of CUDA. Those can block for as long as a kernel waits for a lost rank, if the program
/// is in cudaFree or loads a kernel meanwhile, and only the abort ends that.
class Launcher : public std::enable_shared_from_this<Launcher> {
 public:
  /// The calls that may be pushed and not yet known to have completed.
  static constexpr std::size_t capacity = 32;

  Launcher(std::unique_ptr<Comm> comm, Gpu& gpu, std::shared_ptr<const Stream> stream);

  /// The thread shares in the launcher until it has ended.
  void start(const Team& team);

  void push(const Job& job);

  /// How many calls have their kernels on the stream. Throws if NCCL has refused one, or could not join.
  [[nodiscard]] std::size_t launched();

  /// Whether the kernels that have ended so far are known to have done so undisturbed. Throws Failure.
  [[nodiscard]] bool is_sound();

  [[nodiscard]] bool has_launched() const { return launched_ > 0; }

  /// Has the thread abort. Safe from any thread, and never blocks.
  void interrupt();

  /// The same, and waits a while for it. Afterwards NCCL adds nothing to the stream, and its kernels there
  /// stop by themselves. Returns whether NCCL has also let go of its memory.
  bool stop();

 private:
  void serve(const Team& team);
  void launch_all(const Team& team);
  bool await_job();
  bool await_nccl();

  Gpu& gpu_;
  std::shared_ptr<const Stream> stream_;
  std::array<Job, capacity> jobs_;  // copies, since the thread may outlive a call that has failed
  std::atomic<std::size_t> launched_{0};

  std::mutex comm_mutex_;  // held from the start of an operation until NCCL is through with it
  std::unique_ptr<Comm> comm_;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::atomic<std::size_t> pushed_{0};
  std::exception_ptr failure_;
  std::atomic<bool> must_stop_{false};
  /// Counted from the interrupt, so that the launchers of all lanes are waited for together.
  Instant stop_due_;
  bool has_stopped_ = false;
  std::thread thread_;
};

}  // namespace gradwire::nccl
