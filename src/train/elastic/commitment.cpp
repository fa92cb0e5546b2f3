#include "train/elastic/commitment.hpp"

namespace gradwire::train {

void Commitment::broadcast(Communicator& world, int source) {
  const auto share = [&](auto values) {
    world.broadcast({values.data(), values.size_bytes(), DType::uint8}, source);
  };
  std::vector<std::uint8_t> flags(update.used.begin(), update.used.end());
  flags.push_back(is_open ? 1 : 0);
  share(std::span{flags});
  share(std::span{&update.gradient_scale, 1});
  share(std::span{&update.rate_share, 1});
  share(std::span{&dense_round, 1});
  share(std::span{tables});
  update.used.assign(flags.begin(), flags.end() - 1);
  is_open = flags.back() != 0;
}

}  // namespace gradwire::train
