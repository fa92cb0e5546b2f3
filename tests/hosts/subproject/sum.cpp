#include <array>
#include <cstdio>

#include <gradwire/communicator.hpp>

int main() {
  auto world = gradwire::Communicator::connect();
  std::array values{world.rank() + 1};
  world.allreduce(std::span<int>{values});
  std::printf("%d\n", values[0]);
}
