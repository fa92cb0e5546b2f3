#include <algorithm>
#include <charconv>

#include <gradwire/trainer.hpp>

#include "accord/texts.hpp"
#include "base/fail.hpp"
#include "base/gpu.hpp"
#include "base/log.hpp"
#include "base/module.hpp"
#include "cluster/launchers/launch.hpp"
#include "kernels/backend.hpp"

namespace gradwire {
namespace {

struct Wish {
  bool wants_gpu = true;
  bool insists = true;
  std::optional<int> index;
};

std::optional<int> index_in(std::string_view text) {
  int index = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), index);
  if (error != std::errc{} || end != text.data() + text.size() || index < 0) return std::nullopt;
  return index;
}

std::optional<Wish> parse(std::string_view text) {
  if (text == "auto") return Wish{.insists = false};
  if (text == "cpu") return Wish{.wants_gpu = false};
  if (text == "cuda") return Wish{};
  if (!text.starts_with("cuda:")) return std::nullopt;
  const std::optional<int> index = index_in(text.substr(5));
  return index ? std::optional(Wish{.index = index}) : std::nullopt;
}

/// What a rank tells the others. Numbers mean nothing across containers, so GPUs go by their UUIDs.
struct Outlook {
  std::string obstacle;
  std::string uuids;
  int gpus = 0;
};

Outlook look_for_gpus(const Wish& wish) {
  Outlook outlook;
  try {
    for (const GpuInfo& gpu : list_gpus()) outlook.uuids += gpu.uuid;
    outlook.gpus = static_cast<int>(list_gpus().size());
    kernels::require_cuda_kernels();
    if (wish.index >= outlook.gpus) fail("there is no cuda:{} among its {} GPUs", *wish.index, outlook.gpus);
  } catch (const Error& error) {
    outlook.obstacle = error.what();
  }
  return outlook;
}

int local_rank() {
  try {
    return read_launcher().local_rank.value_or(0);
  } catch (const InvalidArgument&) {  // the program has connected by options of its own
    return 0;
  }
}

/// Among the ranks that see the same GPUs, so a rank to which Slurm or YARN shows only its own takes that.
/// A newcomer is alone, and takes the turn of the one it replaces.
int turn_of(Communicator& world, const Outlook& own) {
  if (world.is_newcomer()) return local_rank();
  const std::vector<Texts> all = gather_texts(world, {own.uuids});
  return static_cast<int>(std::count(all.begin(), all.begin() + world.rank(), Texts{own.uuids}));
}

/// Why it cannot be used, if it is too old, full or taken.
std::string try_out(Device gpu) {
  try {
    kernels::backend_for(gpu);
  } catch (const kernels::Miscomputed&) {
    // That is too grave to pass over. Its first op throws the same.
  } catch (const Error& error) {
    return error.what();
  }
  return "";
}

}  // namespace

DeviceChoice choose_device(Communicator& world, std::string_view wanted) {
  const std::optional<Wish> wish = parse(wanted);
  const Statement misspelt =
      first_statement(world, wish ? "" : fmt::format("\"{}\" is not auto, cpu, cuda or cuda:N", wanted));
  if (misspelt.rank >= 0) fail("choose_device: {}", misspelt.text);
  require_agreement(world, "choose_device", {fmt::format("\"{}\"", wish->index ? "cuda" : wanted)});
  if (!wish->wants_gpu) return {};

  const Outlook own = look_for_gpus(*wish);
  Statement obstacle = first_statement(world, own.obstacle);
  LogLevel level = LogLevel::info;
  if (obstacle.rank < 0) {
    const Device gpu = Device::cuda(wish->index.value_or(turn_of(world, own) % own.gpus));
    obstacle = first_statement(world, try_out(gpu));
    if (obstacle.rank < 0) return {gpu};
    level = LogLevel::warning;  // there are GPUs, and they will stand idle
  }
  const std::string reason = world.size() == 1
                                 ? obstacle.text
                                 : fmt::format("on {}, {}", world.describe(obstacle.rank), obstacle.text);
  if (wish->insists) fail("cannot use {}: {}", wanted, reason);
  log(level, "using the CPU: {}", reason);
  return {.why_cpu = reason};
}

}  // namespace gradwire
