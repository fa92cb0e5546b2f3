#pragma once

#include <cuda.h>

#include <cstdint>

#include "base/descriptor.hpp"

namespace gradwire::cuda {

/// Throws an Error that says "CUDA cannot `action`" and why.
void check(CUresult status, const char* action);

/// A GPU's primary context, which all users of CUDA's runtime in the process share. It is held for good.
///
/// It is entered through the driver's stack. Going back with cudaSetDevice would open the thread's earlier
/// device, and so have every rank take memory on GPU 0.
class Context {
 public:
  class Entered {
   public:
    explicit Entered(const Context& context) { context.enter(); }
    ~Entered() { leave(); }
    Entered(const Entered&) = delete;
    Entered& operator=(const Entered&) = delete;
  };

  explicit Context(int index);

  void enter() const;
  static void leave() noexcept;

  [[nodiscard]] CUdevice device() const { return device_; }

  /// Whether this process is a forked child, to which the context is of no use.
  [[nodiscard]] bool is_inherited() const { return generation_ != fork_generation(); }

  /// For destructors. It does nothing in a forked child, or once CUDA has shut down at the process's exit.
  template <class Action>
  void release(Action action) const noexcept {
    if (is_inherited() || cuCtxPushCurrent(context_) != CUDA_SUCCESS) return;
    action();
    leave();
  }

 private:
  CUdevice device_ = 0;
  CUcontext context_ = nullptr;
  std::uint32_t generation_ = fork_generation();
};

}  // namespace gradwire::cuda
