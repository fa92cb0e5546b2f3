#include "train/setup/agreement.hpp"

#include <fmt/core.h>

#include <functional>
#include <span>
#include <string>

#include "accord/texts.hpp"
#include "base/fail.hpp"
#include "kernels/cpu/instruction_sets.hpp"
#include "nn/optimizer.hpp"
#include "ps/connect.hpp"
#include "train/schedule.hpp"

namespace gradwire::train {
namespace {

const char* describe(Strategy strategy) {
  if (strategy == Strategy::allreduce) return "the strategy allreduce";
  return strategy == Strategy::ps ? "the strategy ps" : "the strategy sharded";
}

const char* describe(Compression compression) {
  if (compression == Compression::none) return "no compression";
  return compression == Compression::bf16 ? "the compression bf16" : "the compression int8";
}

/// A table's may list thousands of categories, which would bury the message.
std::string describe_config(const std::string& config) {
  constexpr std::size_t most_bytes = 1000;
  if (config.size() <= most_bytes) return "config " + config;
  return fmt::format("a config of {} bytes with the digest {:016x}", config.size(),
                     std::hash<std::string>{}(config));
}

const char* article_for(const Tensor& target, Occasion occasion) {
  if (occasion == Occasion::regrouping) return "the";
  return target.requires_grad() ? "the trainable" : "the frozen";
}

Facts facts_of(std::span<const NamedTensor> parameters, Occasion occasion) {
  Facts facts;
  for (const auto& [name, tensor] : parameters) {
    facts.push_back(fmt::format("{} parameter '{}' of shape {}", article_for(tensor, occasion), name,
                                to_string(tensor.shape())));
  }
  return facts;
}

Facts facts_of(std::span<const ps::NamedBag> bags, Occasion occasion) {
  Facts facts;
  for (const auto& [name, bag] : bags) {
    facts.push_back(fmt::format("{} table '{}' with {} pooling and {}", article_for(bag->stand_in, occasion),
                                name, bag->pooling == Pooling::sum ? "sum" : "mean",
                                ps::describe(bag->options)));
    if (occasion == Occasion::regrouping) continue;
    facts.push_back(bag->table ? fmt::format("rows of '{}' from the group of workers {:x}", name,
                                             ps::id_of(*bag->table->client()))
                               : fmt::format("no rows of '{}' yet", name));
  }
  return facts;
}

Facts facts_of_buffers(std::span<const NamedTensor> buffers) {
  Facts facts;
  for (const auto& [name, tensor] : buffers) {
    facts.push_back(fmt::format("the {} buffer '{}' of shape {}", to_string(tensor.dtype()), name,
                                to_string(tensor.shape())));
  }
  return facts;
}

Facts facts_of(const Optimizer& optimizer, const TrainerOptions& options) {
  return {
      gradwire::describe(optimizer),
      train::describe(options.schedule),
      fmt::format("clip_norm {}", options.clip_norm),
      fmt::format("seed {}", options.seed),
      fmt::format("checkpoint_every {}", options.checkpoint_every),
      fmt::format("kept_checkpoints {}", options.kept_checkpoints),
      describe_config(options.config),
      fmt::format("max_skipped_steps {}", options.max_skipped_steps),
      fmt::format("bucket_bytes {}", options.bucket_bytes),
      describe(options.strategy),
      options.staleness == unbounded_staleness ? "unbounded staleness"
                                               : fmt::format("staleness {}", options.staleness),
      describe(options.compression),
      options.precision == Precision::fp32 ? "the precision fp32" : "the precision bf16",
      options.sync_batch_norm ? "sync_batch_norm on" : "sync_batch_norm off",
      options.elastic ? fmt::format("elastic with min_workers {}", options.min_workers) : "elastic off",
      options.elastic && !options.out.empty() ? "a folder in `out`" : "no folder in `out`",
      options.reproducible ? fmt::format("reproducible with micro_batch {} and the instruction sets {}",
                                         options.micro_batch, kernels::cpu::instruction_sets())
                           : "reproducible off",
      options.balance ? "balance on" : "balance off",
      options.device.value_or(Device::cpu()).is_cpu() ? "the CPU as its device" : "a GPU as its device",
  };
}

}  // namespace

void require_same_setup(Communicator& world, const Trainable& model, const Optimizer& optimizer,
                        const TrainerOptions& options, Occasion occasion) {
  require_agreement(world, "Trainer", facts_of(model.parameters, occasion));
  require_agreement(world, "Trainer", facts_of_buffers(model.buffers));
  require_agreement(world, "Trainer", facts_of(model.bags, occasion));
  require_agreement(world, "Trainer", facts_of(optimizer, options));
}

void require_same_frozen_set(Communicator& world, const Trainable& model) {
  require_agreement(world, "step", facts_of(model.parameters, Occasion::start));
  require_agreement(world, "step", facts_of(model.bags, Occasion::start));
}

}  // namespace gradwire::train
