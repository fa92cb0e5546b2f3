// Prints how many threads the process has after ops with a limit of 1 and then of 3, and its own limit.

#include <omp.h>

#include <filesystem>
#include <iostream>
#include <iterator>

#include <gradwire/context.hpp>
#include <gradwire/ops.hpp>

namespace gw = gradwire;

int main() {
  const int own_limit = omp_get_max_threads();
  for (const int limit : {1, 3}) {
    gw::set_threads(limit);
    const gw::Tensor x = gw::Tensor::full({600, 600}, 1);
    gw::relu(gw::linear(x, x));  // oneDNN's loop, and then ours
    std::cout << std::distance(std::filesystem::directory_iterator("/proc/self/task"), {}) << ' ';
  }
  std::cout << own_limit << ' ' << omp_get_max_threads() << '\n';
}
