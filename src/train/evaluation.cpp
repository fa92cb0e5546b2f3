#include "data/loader.hpp"
#include "tensor/objections.hpp"
#include "tensor/transfer.hpp"
#include "train/agreement.hpp"
#include "train/micro_batches.hpp"
#include "train/replica.hpp"

namespace gradwire::train {

Evaluation Replica::evaluate(const Dataset& data, std::int64_t batch) {
  const ContextScope scope(settings(false));
  const DeviceScope on_device(device());
  const std::int64_t samples = agree_on_size(world_, failures_, "evaluate", data, batch);

  Tally tally;
  failures_.guard("evaluation", [&] {
    Loader loader(data, {.batch = batch,
                         .rank = world_.rank(),
                         .ranks = world_.size(),
                         .steps = {0, steps_per_epoch(samples, batch)},
                         .device = device()});
    while (const std::optional<Share> share = loader.next()) {
      OpenTally open;
      for_each_micro_batch(share->batch, options_.micro_batch,
                           [&](const Batch& part, Range range) { open.add(loss_(part), range.size()); });
      tally += open.close(to_host(open.means()));
    }
    raise_objections();
  });
  if (failures_.failed()) forget_objections();
  failures_.settle();
  return statuses_.combine({.tally = tally}).tally.means();
}

}  // namespace gradwire::train
