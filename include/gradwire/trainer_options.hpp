#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <limits>
#include <optional>
#include <string>

#include <gradwire/context.hpp>
#include <gradwire/device.hpp>

namespace gradwire {

/// The learning rate over time, as a share of the optimizer's.
struct Schedule {
  /// What follows the warm-up: the full rate, or half a cosine wave down to zero.
  enum class Decay : std::uint8_t { none, cosine };

  /// The rate rises in a straight line over this many steps.
  std::int64_t warmup_steps = 0;
  Decay decay = Decay::none;
  /// Where the decay reaches zero. `fit` fills in its own last step, which on a stream needs `steps`.
  std::optional<std::int64_t> total_steps;
};

/// How the ranks' gradients become new weights. An EmbeddingBag's rows are on the servers with any.
enum class Strategy : std::uint8_t {
  /// Every rank gets the whole sum, keeps the optimizer's state, and makes the same update.
  allreduce,
  /// The job's parameter servers keep that state and make the update, and the ranks fetch the weights.
  ps,
  /// Each rank gets the sum of its share of the gradients, keeps that share's state and updates it, and the
  /// ranks gather the weights.
  sharded,
};

/// How dense gradients travel between workers. Sums are made in fp32, and all ranks get the same bits.
enum class Compression : std::uint8_t {
  none,
  /// Half the bytes.
  bf16,
  /// A quarter. What rounding leaves out of one step's gradient is added to the next one's.
  int8,
};

/// The `staleness` at which ranks do not wait for each other.
inline constexpr std::int64_t unbounded_staleness = std::numeric_limits<std::int64_t>::max();

/// How to train. Rank 0's `out`, `resume`, `trace`, `trace_steps` and `tensorboard` count for all, and
/// `micro_batch`, `threads`, `device` and `tf32` are each rank's own, though all devices must be of one kind.
/// The rest must be the same on all ranks.
struct TrainerOptions {
  // What is stored.

  /// The folder for weights, metrics and checkpoints. With none, nothing is written.
  std::filesystem::path out;
  /// Goes on from the last checkpoint in `out`, if there is one. Without this, a run in `out` is an error.
  bool resume = false;
  /// Saves every so many steps, besides where `fit` does. Zero means never.
  std::int64_t checkpoint_every = 0;
  /// Older checkpoints are removed. Resuming takes the newest that is not damaged.
  int kept_checkpoints = 3;
  /// A JSON object that describes the model, saved as config.json. A run resumes only with an equal one.
  std::string config = "{}";

  // What is computed.

  Schedule schedule;
  /// Scales the averaged gradient down to this norm if it is longer. Zero turns clipping off.
  double clip_norm = 0;
  /// Runs at most this many samples at once on a rank, and adds up their gradients. Zero means no limit.
  std::int64_t micro_batch = 0;
  /// Decides the order of the data, and the random numbers that the loss and the dataset draw.
  std::uint64_t seed = 0;
  /// After this many skipped steps in a row, the step throws.
  std::int64_t max_skipped_steps = 10;
  /// Batch norm takes its statistics over all ranks' samples, at the price of two small allreduces a layer.
  /// Ranks with samples must then pass the same batch norms in the same order. Not with staleness.
  bool sync_batch_norm = false;

  // Where, and how exactly.

  /// Threads for this rank's ops. Zero shares the host's cores fairly among its ranks.
  int threads = 0;
  /// Where to train. The model moves there for good, and each batch for its step. Unset, it is where the
  /// model is. Work is queued on the stream of the caller's `DeviceScope`, if there is one.
  std::optional<Device> device;
  /// Of the products in the loss. Weights, gradients and the optimizer's state are float32 with either.
  Precision precision = Precision::fp32;
  /// See `set_tf32`. Unset, the calling thread's setting counts.
  std::optional<bool> tf32;

  // How gradients travel.

  Strategy strategy = Strategy::allreduce;
  /// With `Strategy::ps`, how many steps a rank may run ahead of the slowest. Above zero, each rank's
  /// gradient is an update of its own, and the weights of step t hold all those up to step t - staleness - 1.
  std::int64_t staleness = 0;
  /// For slow links, with `Strategy::allreduce`. A worker that is alone sends nothing, and so rounds nothing.
  Compression compression = Compression::none;
  /// Gradients leave for the other ranks as soon as this many bytes of them are finished.
  std::size_t bucket_bytes = std::size_t{1} << 20U;

  // When workers fail or lag.

  /// Trains on when workers are lost, and takes in new ones; see `Regrouped`. The communicator must come from
  /// an elastic `connect`, and outlive the Trainer, which replaces it whenever the job regroups.
  bool elastic = false;
  /// With fewer, an elastic run saves, and waits for new workers until the join timeout.
  int min_workers = 1;
  /// The same bits for any number of workers and threads, and any history of failures and resumes.
  /// `micro_batch`, where zero then means 32, is the same on all ranks and for the whole run. In `step`, only
  /// the last rank that has samples may have a short micro-batch.
  bool reproducible = false;
  /// In `fit`, a worker that is persistently slow gets a smaller share of the batch.
  bool balance = false;

  // What is shown.

  /// Writes the curves to `out` as TensorBoard's event files too.
  bool tensorboard = true;
  /// Rank 0 writes all ranks' ops and transfers to this file, as a timeline that Perfetto opens.
  std::filesystem::path trace;
  /// How many steps that timeline has at most, from this Trainer's first.
  std::int64_t trace_steps = 50;
};

}  // namespace gradwire
