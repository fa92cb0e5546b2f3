#pragma once

// What the files of the stand-in for libcudart share.

#include "cuda/stand_in/streams.hpp"

namespace gradwire::stand_in {

inline thread_local cudaError_t last_error = cudaSuccess;

/// The body of a function of the runtime.
template <class Call>
cudaError_t answer(Call call) {
  const cudaError_t status = status_of([&] {
    start_driver();
    require(!is_running_work(), cudaErrorNotPermitted);
    call();
  });
  if (status != cudaSuccess) last_error = status;
  return status;
}

/// Where a function puts its result.
template <class T>
T& out(T* result) {
  require(result != nullptr);
  return *result;
}

}  // namespace gradwire::stand_in
