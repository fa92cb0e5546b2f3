#include "train/step/reproducible_pass.hpp"

#include <algorithm>
#include <limits>

#include "base/fail.hpp"
#include "base/timeline.hpp"
#include "tensor/backward.hpp"
#include "tensor/impl.hpp"
#include "tensor/objections.hpp"
#include "tensor/transfer.hpp"
#include "train/step/micro_batches.hpp"

namespace gradwire::train {

ReproduciblePass::ReproduciblePass(Communicator& world, FailureRelay& failures, Arenas& arenas,
                                   ModelBuffers& buffers, const TrainerOptions& options)
    : world_(world),
      failures_(failures),
      arenas_(arenas),
      buffers_(buffers),
      options_(options),
      gradients_(world, failures, arenas.gradients().values()),
      buffer_sums_(buffers.terms().size()) {
  if (!buffer_sums_.empty()) buffer_terms_.emplace(world, failures, buffer_sums_);
}

void ReproduciblePass::begin(std::int64_t samples, const std::vector<bool>& trainable) {
  find_micro_batches(samples);
  trainable_ = trainable;
  used_.assign(arenas_.size(), false);
  tallies_ = {};
  non_finite_buffer_.reset();
  gradients_.begin(micro_batches_, trainable_extents());
  if (buffer_terms_) buffer_terms_->begin(micro_batches_, {{0, buffer_sums_.size()}});
}

void ReproduciblePass::find_micro_batches(std::int64_t samples) {
  constexpr std::int64_t has_failed = -1;
  std::vector<std::int64_t> shares(world_.size());
  shares[world_.rank()] = failures_.failed() ? has_failed : samples;
  world_.allgather(std::span{shares});
  if (std::ranges::count(shares, has_failed) > 0) failures_.settle();

  const std::int64_t size = options_.micro_batch;
  std::optional<int> ragged;
  std::int64_t count = 0;
  micro_batches_.clear();
  for (int rank = 0; rank < world_.size(); ++rank) {
    if (ragged && shares[rank] > 0) {
      fail(
          "step: {} has {} samples, which are not whole micro-batches of {}. In a reproducible run, only the "
          "last rank that has samples may have a short one",
          world_.describe(*ragged), shares[*ragged], size);
    }
    if (shares[rank] % size != 0) ragged = rank;
    micro_batches_.push_back({count, count + steps_per_epoch(shares[rank], size)});
    count = micro_batches_.back().end;
  }
}

std::vector<Extent> ReproduciblePass::trainable_extents() const {
  std::vector<Extent> extents;
  for (std::size_t first = 0, end = 1; first < arenas_.size(); first = end++) {
    if (!trainable_[first]) continue;
    while (end < arenas_.size() && trainable_[end]) ++end;
    extents.push_back(arenas_.extent_of(first, end));
  }
  return extents;
}

Status ReproduciblePass::run(const LossFunction& loss, const Batch& batch, std::uint64_t step) {
  Status own;
  or_abort(world_, [&] { buffers_.begin(); });
  failures_.guard("the loss", [&] {
    const auto visit = [&](const Batch& part, std::int64_t number) {
      const auto first_sample = static_cast<std::uint64_t>(number * options_.micro_batch);
      const Tally tally = run_micro_batch(loss, part, {options_.seed, step, first_sample, part.size()});
      own.tally += tally;
      tallies_.add(number, tally);
    };
    for_each_fixed_micro_batch(batch.to(Device::cpu()), options_.micro_batch,
                               micro_batches_[world_.rank()].begin, visit);
    buffers_.read();  // for `keep`
  });
  if (failures_.failed()) forget_objections();
  arenas_.attach();  // the parameters must not point into the tree's memory
  own.used = used_;
  own.non_finite = non_finite_buffer_.has_value();
  return own;
}

Tally ReproduciblePass::run_micro_batch(const LossFunction& loss, const Batch& part,
                                        const SamplePosition& position) {
  const ContextScope scope({.threads = context().threads,
                            .precision = context().precision,
                            .training = true,
                            .position = position,
                            .gathering_gradients = true});
  OpenTally tally;
  std::optional<TracePhase> phase(std::in_place, "forward");
  const Loss result = loss(part);
  phase.emplace("backward");
  backward(result.mean, tally.add(result, part.size()));
  phase.emplace("adding up gradients");
  gradients_.add();
  if (buffer_terms_) {
    if (const std::optional<std::string> name = buffers_.read()) non_finite_buffer_ = name;
    std::ranges::copy(buffers_.rewind(static_cast<double>(part.size())), buffer_terms_->next().begin());
    buffer_terms_->add();
  }
  const std::vector<Tensor> means = to_host(tally.means());
  raise_objections();
  return tally.close(means);
}

/// Writes the tree's next term, with zeros where there is no gradient: every addition takes place on any
/// rank.
void ReproduciblePass::backward(const Tensor& loss, double weight) {
  const Tensor term = Tensor::borrow(gradients_.next(), arenas_.gradients().shape());
  std::optional<BackwardPass> pass;
  if (weight > 0) pass.emplace(loss, arenas_.tensors());
  for (std::size_t index = 0; index < arenas_.size(); ++index) {
    if (!trainable_[index]) continue;
    const Tensor place = arenas_.part_of(term, index);
    place_gradient(arenas_.tensors()[index], place);
    if (pass && pass->reaches(index)) {
      used_[index] = true;
    } else {
      fill(place);
    }
  }
  if (pass) pass->run(static_cast<float>(weight), [](std::size_t) {});
}

std::string ReproduciblePass::add_up(Status& all) {
  const TracePhase phase("adding up gradients");
  all.tally = tallies_.combine(world_, micro_batches_.back().end, all.tally);
  gradients_.finish();
  if (buffer_terms_) buffer_terms_->finish();

  std::string finding;
  if (non_finite_buffer_) {
    finding = fmt::format("the buffer '{}' is not finite on {}", *non_finite_buffer_,
                          world_.describe(world_.rank()));
  }
  // Of the sum: a rank's own part of it may overflow with one division, and not with another.
  squares_ = 0;
  for (std::size_t index = 0; index < arenas_.size(); ++index) {
    if (!all.used[index]) continue;
    arenas_.measure_gradients(index, index + 1);
    const double squares = arenas_.squares().values<double>()[index];
    squares_ += squares;
    if (squares <= std::numeric_limits<float>::max()) continue;
    all.non_finite = true;
    finding = fmt::format("the gradient of '{}' is not finite", arenas_.parameters()[index].name);
  }
  return finding;
}

}  // namespace gradwire::train
