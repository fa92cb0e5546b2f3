#pragma once

namespace gradwire::kernels::cpu {

/// While it lives, signals wait or go to other threads than this one and its OpenMP team.
///
/// oneDNN's float32 products, up to 3.11.1, point the stack at the start of a block of the heap. A handler
/// that ran meanwhile would overwrite whatever lies before that
/// (github.com/uxlfoundation/oneDNN/issues/4845).
class SignalShield {
 public:
  SignalShield();
  ~SignalShield();
  SignalShield(const SignalShield&) = delete;
  SignalShield& operator=(const SignalShield&) = delete;
};

}  // namespace gradwire::kernels::cpu
