#include "cuda/stand_in/contexts.hpp"

#include <fmt/core.h>
#include <pthread.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdlib>
#include <numeric>
#include <optional>
#include <sstream>

namespace gradwire::stand_in {
namespace {

constexpr std::size_t most_gpus = 16;

std::atomic<bool> has_started = false;
std::atomic<bool> is_forked = false;

std::optional<std::uint64_t> parse(std::string_view text) {
  std::uint64_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc{} && end == text.data() + text.size() ? std::optional(number) : std::nullopt;
}

std::uint64_t read_number(const char* name, std::uint64_t otherwise) {
  const char* text = std::getenv(name);
  const std::optional<std::uint64_t> number = text == nullptr ? otherwise : parse(text);
  if (!number) misuse(fmt::format("{} must be a whole number, not \"{}\"", name, text));
  return *number;
}

std::vector<int> list_visible() {
  const std::uint64_t count = read_number("GW_TEST_GPUS", 2);
  if (count > most_gpus) misuse(fmt::format("GW_TEST_GPUS must be at most {}", most_gpus));
  std::vector<int> visible;
  const char* chosen = std::getenv("CUDA_VISIBLE_DEVICES");
  if (chosen == nullptr) {
    visible.resize(count);
    std::iota(visible.begin(), visible.end(), 0);
    return visible;
  }
  std::istringstream list(chosen);
  for (std::string item; std::getline(list, item, ',');) {
    const std::optional<std::uint64_t> index = parse(item);
    if (!index || *index >= count) break;  // an invalid index hides all that follow
    if (std::ranges::count(visible, static_cast<int>(*index)) > 0) return {};
    visible.push_back(static_cast<int>(*index));
  }
  return visible;
}

}  // namespace

const Options& options() {
  static const auto* const read = new Options{
      .visible = list_visible(),
      .memory_bytes = read_number("GW_TEST_GPU_MEMORY", 4096) << 20U,
      .capability = static_cast<int>(read_number("GW_TEST_GPU_CAPABILITY", 90)),
      .seed = read_number("GW_TEST_GPU_SEED", 0),
      .has_dma_buf = read_number("GW_TEST_GPU_DMA_BUF", 1) != 0,
      .orders_writes = read_number("GW_TEST_GPU_ORDERS_WRITES", 1) != 0,
  };
  return *read;
}

void start_driver() {
  require(!is_forked, cudaErrorInitializationError);
  require(!options().visible.empty(), cudaErrorNoDevice);
  if (!has_started.exchange(true)) pthread_atfork(nullptr, nullptr, [] { is_forked = true; });
}

bool has_driver_started() { return has_started && !is_forked; }

Context& context_of(int device) {
  static auto* const contexts = [] {
    auto* all = new std::array<Context, most_gpus>;
    for (int index = 0; Context & context : *all) context.device = index++;
    return all;
  }();
  start_driver();
  require(device >= 0 && device < std::ssize(options().visible), cudaErrorInvalidDevice);
  return contexts->at(device);
}

std::vector<Context*>& context_stack() {
  // Static destructors call CUDA after the main thread's thread_local ones have run. A key's never runs
  // there.
  using Stack = std::vector<Context*>;
  static const pthread_key_t key = [] {
    pthread_key_t made{};
    pthread_key_create(&made, [](void* stack) { delete static_cast<Stack*>(stack); });
    return made;
  }();
  if (pthread_getspecific(key) == nullptr) pthread_setspecific(key, new Stack);
  return *static_cast<Stack*>(pthread_getspecific(key));
}

void make_current(Context* context) {
  std::vector<Context*>& stack = context_stack();
  if (!stack.empty()) stack.pop_back();
  if (context != nullptr) stack.push_back(context);
}

Context& runtime_context() {
  start_driver();
  if (context_stack().empty()) make_current(&context_of(0));
  Context& context = *context_stack().back();
  context.is_open = true;
  context.require_health();
  return context;
}

}  // namespace gradwire::stand_in
