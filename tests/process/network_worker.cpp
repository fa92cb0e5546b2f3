// One rank of a job, for the tests in this folder. It connects, and then does what each argument says, such
// as `allreduce:1000:int32:max` or `sleep:2`. An argument that starts with `R@` is for rank R alone.
//
// It prints "rank R: ok", or "rank R: KIND at TIME: MESSAGE" with TIME on the monotonic clock.

#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <sstream>
#include <thread>
#include <vector>

#include <gradwire/communicator.hpp>
#include <gradwire/error.hpp>

namespace {

namespace gw = gradwire;
using Words = std::vector<std::string>;

std::atomic<bool> interrupted = false;
std::atomic<bool> signalled = false;

double now() { return gw::Seconds(std::chrono::steady_clock::now().time_since_epoch()).count(); }

void say(const std::string& line) {
  const char* rank = std::getenv("RANK");  // NOLINT(concurrency-mt-unsafe)
  fmt::print("rank {}: {}\n", rank == nullptr ? "0" : rank, line);
  std::fflush(stdout);
}

void require(bool condition) {
  if (!condition) throw std::logic_error("WRONG RESULT");
}

gw::Communicator connect() {
  return gw::Communicator::connect({.interrupted = [] { return interrupted.load(); }});
}

template <class T>
void allreduce(gw::Communicator& world, std::span<T> values, gw::ReduceOp op = gw::ReduceOp::sum) {
  std::ranges::fill(values, static_cast<T>(world.rank() + 1));
  world.allreduce(values, op);
  const auto expected =
      static_cast<T>(op == gw::ReduceOp::max ? world.size() : world.size() * (world.size() + 1) / 2);
  require(std::ranges::all_of(values, [&](T value) { return value == expected; }));
}

void allreduce_once(gw::Communicator& world, const Words& words) {
  const auto has = [&](const char* word) { return std::ranges::count(words, word) > 0; };
  const gw::ReduceOp op = has("max") ? gw::ReduceOp::max : gw::ReduceOp::sum;
  const std::size_t count = std::stoull(words.at(1));
  if (has("registered")) {
    const gw::RegisteredMemory memory = world.allocate(count * sizeof(float));
    return allreduce(world, memory.as<float>(), op);
  }
  std::vector<float> floats(has("int32") ? 0 : count);
  std::vector<int> integers(count - floats.size());
  has("int32") ? allreduce(world, std::span{integers}, op) : allreduce(world, std::span{floats}, op);
}

// Each round has new pages at the old address, which a cache of registrations would take for the old ones.
void allreduce_remapped(gw::Communicator& world, const Words& words) {
  const std::size_t count = std::stoull(words.at(1));
  void* start = nullptr;
  for (int round = 1; round <= 4; ++round) {
    void* pages = mmap(start, count * sizeof(int), PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | (start == nullptr ? 0 : MAP_FIXED), -1, 0);
    require(pages != MAP_FAILED);
    start = pages;
    // Registered memory that was freed tends to come back at its old address too.
    const gw::RegisteredMemory memory = world.allocate(count * sizeof(int));
    for (const std::span<int> values : {std::span(static_cast<int*>(pages), count), memory.as<int>()}) {
      std::ranges::fill(values, round);
      world.allreduce(values);
      require(std::ranges::all_of(values, [&](int value) { return value == round * world.size(); }));
    }
  }
}

// Bytes, so that the count of elements passes 2^31 too.
void allreduce_over_2_gib(gw::Communicator& world, const Words& /*words*/) {
  const gw::RegisteredMemory memory = world.allocate((std::size_t{1} << 31) + 4099);
  const std::span<std::uint8_t> values = memory.as<std::uint8_t>();
  constexpr std::size_t stride = 4099;
  for (std::size_t i = values.size() - 1; i >= stride; i -= stride)
    values[i] = static_cast<std::uint8_t>(i / stride % 101);
  world.allreduce(values);
  for (std::size_t i = values.size() - 1; i >= stride; i -= stride)
    require(values[i] == i / stride % 101 * 2);
}

void broadcast(gw::Communicator& world, const Words& words) {
  const int root = std::stoi(words.at(2));
  const bool registered = words.back() == "registered";
  std::vector<int> plain(std::stoull(words.at(1)));
  const gw::RegisteredMemory memory =
      registered ? world.allocate(plain.size() * sizeof(int)) : gw::RegisteredMemory{};
  const std::span<int> values = registered ? memory.as<int>() : plain;
  std::ranges::fill(values, world.rank());
  world.broadcast(values, root);
  require(std::ranges::all_of(values, [&](int value) { return value == root; }));
}

// Reduces until any rank has seen the given number of seconds pass.
void loop(gw::Communicator& world, const Words& words) {
  const double end = now() + std::stod(words.at(1));
  const gw::RegisteredMemory memory = world.allocate(400'000);
  allreduce(world, memory.as<float>());
  say("looping");
  for (std::array<int, 1> over{}; over[0] == 0;) {
    allreduce(world, memory.as<float>());
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
    over[0] = now() > end ? 1 : 0;
    world.allreduce(std::span{over});
  }
}

// Both take the peer and the count.
void send(gw::Communicator& world, const Words& words) {
  const std::vector<int> values(std::stoull(words.at(2)), world.rank() + 1);
  world.send(std::span{values}, std::stoi(words.at(1)));
}

void receive(gw::Communicator& world, const Words& words) {
  const int peer = std::stoi(words.at(1));
  std::vector<int> values(std::stoull(words.at(2)));
  world.receive(std::span{values}, peer);
  require(std::ranges::all_of(values, [&](int value) { return value == peer + 1; }));
}

void close_with_work_in_flight(gw::Communicator& world, const Words& /*words*/) {
  std::vector<float> values(4'000'000);
  gw::Work work = world.allreduce_async(std::span{values});
  say("in flight");
  while (!interrupted) std::this_thread::sleep_for(std::chrono::milliseconds(5));
  world.close();
  work.wait();
}

void await_signal(gw::Communicator& /*world*/, const Words& /*words*/) {
  say("awaiting SIGUSR1");
  while (!signalled) std::this_thread::sleep_for(std::chrono::milliseconds(5));
}

void fork_and_destroy(gw::Communicator& world, const Words& /*words*/) {
  gw::RegisteredMemory memory = world.allocate(400'000);
  world.barrier_async().wait();
  const pid_t child = fork();
  if (child == 0) {
    try {
      world.barrier();
    } catch (const gw::Error& error) {
      say(fmt::format("child: {}", error.what()));
    }
    memory = {};
    { const gw::Communicator destroyed = std::move(world); }
    _exit(0);
  }
  int status = -1;
  waitpid(child, &status, 0);
  require(status == 0);
  allreduce(world, memory.as<float>());
}

void fork_and_linger(gw::Communicator& /*world*/, const Words& /*words*/) {
  const pid_t child = fork();
  if (child != 0) return say(fmt::format("forked {}", child));
  sleep(60);  // NOLINT(concurrency-mt-unsafe)
  _exit(0);
}

using Action = void (*)(gw::Communicator&, const Words&);

// clang-format off
const std::map<std::string, Action> actions{
    {"allreduce", allreduce_once},
    {"await_signal", await_signal},
    {"barrier", [](gw::Communicator& world, const Words&) { world.barrier(); }},
    {"broadcast", broadcast},
    {"close_in_flight", close_with_work_in_flight},
    {"connect", [](gw::Communicator& world, const Words&) { world = connect(); }},
    {"duplicate", [](gw::Communicator& world, const Words&) { world.duplicate().barrier(); }},
    {"exit", [](gw::Communicator&, const Words&) { say("ok"), _exit(0); }},
    {"fork_and_destroy", fork_and_destroy},
    {"fork_and_linger", fork_and_linger},
    {"huge", allreduce_over_2_gib},
    {"loop", loop},
    {"receive", receive},
    {"remap", allreduce_remapped},
    {"say", [](gw::Communicator&, const Words& words) { say(words.at(1)); }},
    {"send", send},
    {"sleep", [](gw::Communicator&, const Words& words) { std::this_thread::sleep_for(gw::Seconds(std::stod(words.at(1)))); }},
    {"stats", [](gw::Communicator& world, const Words&) { say(fmt::format("size {} over {}, staged {}", world.size(), world.transport(), world.traffic().staged_bytes)); }},
};
// clang-format on

void perform(gw::Communicator& world, std::string argument) {
  if (const std::size_t at = argument.find('@'); at != std::string::npos) {
    if (std::stoi(argument) != world.rank()) return;
    argument.erase(0, at + 1);
  }
  Words words;
  std::istringstream stream(argument);
  for (std::string word; std::getline(stream, word, ':');) words.push_back(word);
  actions.at(words.at(0))(world, words);
}

std::string kind_of(const std::exception& error) {
  if (const auto* lost = dynamic_cast<const gw::PeerLost*>(&error))
    return fmt::format("PeerLost({})", lost->rank());
  if (dynamic_cast<const gw::Mismatch*>(&error) != nullptr) return "Mismatch";
  if (dynamic_cast<const gw::Timeout*>(&error) != nullptr) return "Timeout";
  if (dynamic_cast<const gw::Cancelled*>(&error) != nullptr) return "Cancelled";
  if (dynamic_cast<const gw::InvalidArgument*>(&error) != nullptr) return "InvalidArgument";
  return dynamic_cast<const gw::Error*>(&error) != nullptr ? "Error" : "Bug";
}

}  // namespace

int main(int argc, char** argv) {
  std::signal(SIGUSR1, [](int) { signalled = true; });
  std::signal(SIGINT, [](int) { interrupted = true; });
  try {
    {
      gw::Communicator world = connect();
      for (const char* argument : std::span(argv, argc).subspan(1)) perform(world, argument);
    }
    say("ok");
    return 0;
  } catch (const std::exception& error) {
    say(fmt::format("{} at {:.3f}: {}", kind_of(error), now(), error.what()));
    return 1;
  }
}
