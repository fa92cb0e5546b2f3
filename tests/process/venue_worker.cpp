// One process of a job, for test_venues.py: `venue_worker [FILE [elastic]]`. It works until FILE exists.
//
// A worker prints "members: PID PID ..." in each era, and a server "serving". An error is its last line.

#include <fmt/format.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>
#include <cstdio>
#include <filesystem>
#include <thread>
#include <vector>

#include <gradwire/communicator.hpp>
#include <gradwire/error.hpp>

#include "collective/backstage.hpp"

namespace {

namespace gw = gradwire;

std::atomic<bool> interrupted = false;

void say(const std::string& line) {
  fmt::print("{}\n", line);
  std::fflush(stdout);
}

/// Returns whether the work is done, rather than newcomers waiting.
bool work(gw::Communicator& world, const char* stop_file) {
  std::vector<int> members(world.size());
  members[world.rank()] = getpid();
  world.allgather(std::span{members});
  say(fmt::format("members: {}", fmt::join(members, " ")));
  while (true) {
    std::array news{stop_file == nullptr || std::filesystem::exists(stop_file) ? 1 : 0, world.newcomers()};
    world.broadcast(std::span{news});
    world.barrier();
    if (news[0] > 0 || news[1] > 0) return news[0] > 0;
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
}

void run(const char* stop_file, bool elastic) {
  gw::Communicator world =
      gw::Communicator::connect({.elastic = elastic, .interrupted = [] { return interrupted.load(); }});
  if (world.role() == gw::Role::server) say("serving");
  if (gw::Backstage::stand_by_if_server(world)) return;
  if (world.is_newcomer()) world = world.grow();
  while (true) {
    try {
      if (work(world, stop_file)) return;
      world = world.grow();
    } catch (const gw::PeerLost&) {
      if (!elastic) throw;
      world = world.shrink();
    }
  }
}

}  // namespace

int main(int argc, char** argv) {
  std::signal(SIGINT, [](int) { interrupted = true; });
  try {
    run(argc > 1 ? argv[1] : nullptr, argc > 2);
    return 0;
  } catch (const gw::Error& error) {
    say(error.what());
    return 1;
  }
}
