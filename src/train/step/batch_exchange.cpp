#include "train/step/batch_exchange.hpp"

#include <algorithm>
#include <utility>

#include "base/fail.hpp"
#include "tensor/impl.hpp"
#include "tensor/tape.hpp"
#include "tensor/transfer.hpp"

namespace gradwire::train {
namespace {

constexpr std::size_t words_of_a_stand = 3;

}  // namespace

BatchExchange::BatchExchange(Communicator& world, std::span<const NamedTensor> state)
    : world_(world), peers_(world.duplicate()), names_{"a batch norm"}, stands_(world.size()) {
  for (const auto& [name, tensor] : state) {
    layers_[impl_of(tensor).storage.get()] = names_.size();
    names_.push_back(fmt::format("the batch norm of '{}'", name));
  }
}

void BatchExchange::begin() {
  // Calls are compared only within one communicator. Without this one, a rank in a round and a rank that has
  // made some other call by mistake would wait for each other, instead of seeing a Mismatch.
  same_call_ = world_.barrier_async();
  next_round_ = 0;
  direction_ = Stand::Kind::forward;
  orders_.clear();
  is_behind_ = false;
  disagreement_.reset();
}

void BatchExchange::add_up(const Tensor& sums, const Tensor& layer) {
  require_one_path();
  const Tensor on_host = sums.to(Device::cpu());
  const std::span<double> values = on_host.values<double>();
  const auto known = layer.defined() ? layers_.find(impl_of(layer).storage.get()) : layers_.end();
  round({direction_, known != layers_.end() ? known->second : 0, values.size()}, values);
  require_one_path();
  std::copy_n(words_.data() + words_of_a_stand * stands_.size(), values.size(), values.begin());
  if (!sums.device().is_cpu()) overwrite(sums, on_host);
  orders_.push_back(latest_order());
}

std::vector<std::uint64_t> BatchExchange::turn_back() {
  direction_ = Stand::Kind::backward;
  return orders_;
}

void BatchExchange::end_micro_batch(bool has_weight) {
  const Stand own{has_weight ? Stand::Kind::ended : Stand::Kind::excused};
  do {
    require_one_path();
  } while (round(own, {}));
  direction_ = Stand::Kind::forward;
  orders_.clear();
}

void BatchExchange::finish() {
  const Stand own{Stand::Kind::finished};
  while (!disagreement_) {
    round(own, {});
    if (std::ranges::count(stands_, own) == std::ssize(stands_)) break;
  }
  std::exchange(same_call_, {}).wait();
}

void BatchExchange::require_one_path() const {
  if (!disagreement_) return;
  fail("sync_batch_norm: {}. All ranks must pass the same batch norms in the same order", *disagreement_);
}

bool BatchExchange::round(const Stand& own, std::span<const double> sums) {
  if (next_round_ == rooms_.size()) rooms_.push_back(0);
  std::size_t& room = rooms_[next_round_++];
  send(own, sums, room);

  const auto first = std::ranges::find_if(stands_, &Stand::has_sums);
  if (first == stands_.end()) {
    next_round_ = 0;
    return false;
  }
  const auto other = std::ranges::find_if(
      stands_, [&](const Stand& stand) { return stand.kind <= Stand::Kind::ended && stand != *first; });
  if (other != stands_.end()) {
    disagreement_ =
        fmt::format("{}, while {}", describe(first - stands_.begin()), describe(other - stands_.begin()));
    return true;
  }
  if (first->kind == Stand::Kind::forward && !own.has_sums()) is_behind_ = true;
  if (first->count > room) {
    room = first->count;
    send(own, sums, room);
  }
  return true;
}

void BatchExchange::send(const Stand& own, std::span<const double> sums, std::size_t room) {
  const std::size_t header = words_of_a_stand * stands_.size();
  words_.assign(header + room, 0);
  double* const slot = &words_[words_of_a_stand * peers_.rank()];
  slot[0] = static_cast<double>(own.kind);
  slot[1] = static_cast<double>(own.layer);
  slot[2] = static_cast<double>(own.count);
  if (sums.size() <= room) std::ranges::copy(sums, words_.data() + header);
  peers_.allreduce(std::span{words_});
  for (std::size_t rank = 0; rank < stands_.size(); ++rank) {
    const double* const words = &words_[words_of_a_stand * rank];
    stands_[rank] = {static_cast<Stand::Kind>(words[0]), static_cast<std::size_t>(words[1]),
                     static_cast<std::size_t>(words[2])};
  }
}

std::string BatchExchange::describe(int rank) const {
  const Stand& stand = stands_[rank];
  if (!stand.has_sums()) return world_.describe(rank) + " has no batch norm left";
  return fmt::format("{} is at {} ({} channels) in its {} pass", world_.describe(rank), names_[stand.layer],
                     stand.count / 2, stand.kind == Stand::Kind::forward ? "forward" : "backward");
}

}  // namespace gradwire::train
