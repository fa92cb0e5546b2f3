#include "train/step/gradient_pass.hpp"

#include <algorithm>
#include <limits>
#include <ranges>
#include <unordered_set>

#include "base/timeline.hpp"
#include "tensor/backward.hpp"
#include "tensor/impl.hpp"
#include "tensor/objections.hpp"
#include "tensor/tape.hpp"
#include "tensor/transfer.hpp"
#include "train/step/micro_batches.hpp"

namespace gradwire::train {
namespace {

/// Readies a loss without weight for backward, by having all ops that lead to no batch norm give zeros. Their
/// own backward might divide by the count of no terms. A batch norm is the first op after each of `orders`.
/// False if there is none.
bool silence_heads(std::span<const std::uint64_t> orders, const Tensor& loss) {
  if (orders.empty() || !loss.defined() || !loss.requires_grad() || loss.shape().elements() != 1)
    return false;
  const std::shared_ptr<Node>& root = impl_of(loss).node;
  if (root->is_leaf()) return false;
  const std::vector<std::shared_ptr<Node>> ops = history_of(root);
  std::unordered_set<const Node*> heard;
  for (const std::uint64_t order : orders) {
    if (const auto norm = std::ranges::upper_bound(ops, order, {}, &Node::order); norm != ops.end())
      heard.insert(norm->get());
  }
  for (const std::shared_ptr<Node>& op : ops | std::views::reverse) {
    if (heard.contains(op.get())) {
      for (const std::shared_ptr<Node>& input : op->inputs) heard.insert(input.get());
    } else {
      op->backward = [](const Tensor&, Gradients&) {};
    }
  }
  return true;
}

}  // namespace

GradientPass::GradientPass(Arenas& arenas, BucketQueue& buckets, Updater& updater, Tables& tables,
                           BatchExchange* peers)
    : arenas_(arenas),
      buckets_(buckets),
      updater_(updater),
      tables_(tables),
      peers_(peers),
      targets_(arenas.tensors().begin(), arenas.tensors().end()),
      used_(arenas.size() + tables.bags().size()) {
  for (const ps::NamedBag& named : tables.bags()) targets_.push_back(named.bag->stand_in);
  arenas.attach();
  buckets.restart();
  tables.begin();
  updater.begin();
  if (peers != nullptr) peers->begin();
}

GradientPass::~GradientPass() {
  // The arena holds weighted sums, which `Tensor::grad` must not pass off as gradients.
  for (const Tensor& parameter : arenas_.tensors()) parameter.clear_grad();
}

void GradientPass::run(const LossFunction& loss, const Batch& batch, std::int64_t micro_batch,
                       const SamplePosition& position) {
  tables_.require_same_tables();
  for_each_micro_batch(batch, micro_batch, [&](const Batch& part, Range range) {
    const ContextScope scope({
        .threads = context().threads,
        .tf32 = context().tf32,
        .precision = context().precision,
        .training = true,
        .position = {position.seed, position.step, position.first_sample + range.begin, range.size()},
        .gathering_gradients = true,
        .batch_peers = peers_,
    });
    std::optional<TracePhase> phase(std::in_place, "forward");
    const Loss result = loss(part);
    const double weight = open_tally_.add(result, range.size());
    updater_.add_weight(weight);
    const bool last = range.end == batch.size();
    phase.emplace("backward");
    if (peers_ != nullptr) {
      backward_with_peers(result.mean, weight, last);
    } else if (weight > 0) {
      backward(result.mean, weight, last);
    }
  });
}

/// Even without weight, these samples are in the statistics, through which other ranks' gradients reach them.
void GradientPass::backward_with_peers(const Tensor& loss, double weight, bool last) {
  const std::vector<std::uint64_t> exchanges = peers_->turn_back();
  if (weight > 0 || silence_heads(exchanges, loss)) backward(loss, weight, last);
  peers_->end_micro_batch(weight > 0);
}

void GradientPass::backward(const Tensor& loss, double weight, bool last) {
  BackwardPass pass(loss, targets_);
  for (std::size_t index = arenas_.size(); index < targets_.size(); ++index) {
    if (pass.reaches(index)) used_[index] = true;
  }
  for (std::size_t index = 0; index < arenas_.size(); ++index) {
    if (pass.reaches(index) && buckets_.awaits(index)) {
      used_[index] = true;
    } else if (last) {
      release(index);  // or it would hold up its bucket, and all later ones, until backward has ended
    }
  }
  pass.run(static_cast<float>(weight), [&](std::size_t index) {
    if (last && index < arenas_.size()) release(index);
  });
}

void GradientPass::release(std::size_t parameter) {
  if (!buckets_.awaits(parameter)) return;
  if (!used_[parameter]) fill(arenas_.part_of(arenas_.gradients(), parameter));
  buckets_.mark_ready(parameter);
  while (const std::optional<Bucket> bucket = buckets_.pop()) {
    // Now the gradients are in cache, and still this rank's alone.
    arenas_.measure_gradients(bucket->first_parameter, bucket->end_parameter);
    if (bucket->last && peers_ != nullptr) {
      held_back_ = bucket;
    } else {
      send(*bucket);
    }
  }
}

void GradientPass::send(const Bucket& bucket) {
  std::optional<TracePhase> phase;
  if (bucket.last) phase.emplace("waiting for buckets");  // which an updater may do right away
  updater_.send(bucket, used_);
}

void GradientPass::send_rest() {
  for (std::size_t index = arenas_.size(); index-- > 0;) release(index);
  if (peers_ != nullptr) peers_->finish();
  if (held_back_) send(*held_back_);
}

void GradientPass::read_results() {
  const TracePhase phase("reading the loss");
  if (peers_ != nullptr) peers_->require_one_path();
  std::vector<Tensor> results = open_tally_.means();
  results.push_back(arenas_.squares());
  results = to_host(results);
  raise_objections();  // of other GPUs, if the loss used any
  tally_ = open_tally_.close(results);
  const std::span<const double> squares = results.back().values<double>();
  for (std::size_t index = 0; index < squares.size(); ++index) {
    if (used_[index]) note_squares(arenas_.parameters()[index].name, squares[index]);
  }
  for (const auto& [name, bag] : tables_.bags()) note_squares(name, bag->gradients->squares());
}

void GradientPass::note_squares(const std::string& name, double squares) {
  squares_ += squares;
  // A gradient whose square overflows counts as infinite: the sum over the ranks, or AdamW, would make it so.
  if (!(squares <= std::numeric_limits<float>::max())) non_finite_ = name;
}

}  // namespace gradwire::train
