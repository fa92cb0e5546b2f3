#include <array>
#include <iostream>

#include <gradwire/communicator.hpp>
#include <gradwire/error.hpp>

#include "order.pb.h"

int main() try {
  auto world = gradwire::Communicator::connect();
  std::array counts{world.rank() + 1};
  world.allreduce(std::span<int>{counts});

  Order sent;
  sent.set_item("bolts");
  sent.set_count(counts[0]);
  Order received;
  if (!received.ParseFromString(sent.SerializeAsString())) return 1;
  std::cout << Order::descriptor()->name() << " of " << received.count() << ' ' << received.item() << '\n';
} catch (const gradwire::Error& error) {
  std::cout << error.what() << '\n';
}
