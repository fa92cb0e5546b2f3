// One process of the soak. It plays a round for each order on standard input, and uses only the public API.

#include <malloc.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <list>
#include <map>
#include <optional>
#include <string>
#include <thread>

#include <gradwire/context.hpp>
#include <gradwire/parameter_server.hpp>

#include "scenes.hpp"

namespace {

class Member {
 public:
  /// Returns how the round ended, in the words of rounds.py.
  std::string outcome_of(Round& round) {
    try {
      round.flag("lasts") ? play_in_lasting_job(round) : play_in_new_job(round);
      return "ok";
    } catch (const gw::PeerError& error) {
      return "PeerError(" + std::to_string(error.rank()) + ") " + error.what();
    } catch (const gw::Mismatch& error) {
      return std::string("Mismatch ") + error.what();
    } catch (const gw::Timeout& error) {
      return std::string("Timeout ") + error.what();
    } catch (const gw::Cancelled& error) {
      return std::string("Cancelled ") + error.what();
    } catch (const std::exception& error) {
      return std::string("Other ") + error.what();
    }
  }

 private:
  void play_in_new_job(Round& round) {
    gw::Communicator world = gw::Communicator::connect(round.connect_options());
    std::optional<Round::Target> target;
    if (!round.flag("elastic")) target.emplace(round, world);
    if (world.role() == gw::Role::server) {
      round.carry_on(world);
      gw::serve(world);
    } else {
      play(round, world);
    }
  }

  // What a job keeps of its duplicates, Trainers and eras shows only while it lives.
  void play_in_lasting_job(Round& round) {
    gw::ConnectOptions options = round.connect_options();
    options.elastic = round.flag("regroups");
    const std::string& name = round.text("job");
    if (options.role == gw::Role::server) {
      if (!servers_.contains(name)) servers_[name] = std::jthread(serve, gw::Communicator::connect(options));
      return say("playing");
    }
    if (!jobs_.contains(name)) jobs_.emplace(name, gw::Communicator::connect(options));
    gw::Communicator& job = jobs_.at(name);
    if (options.elastic) job = job.era() % 2 == 0 ? job.shrink() : job.grow();
    gw::Communicator world = job.duplicate();
    play(round, world);
  }

  static void serve(gw::Communicator job) { gw::serve(job); }

  void play(Round& round, gw::Communicator& world) {
    const std::map<std::string, void (*)(Round&, gw::Communicator&)> scenes{
        {"collectives", play_collectives}, {"tables", play_tables}, {"training", play_training}};
    scenes.at(round.text("scene"))(round, world);
    if (round.flag("leaks")) plant_leaks(world);
  }

  void plant_leaks(gw::Communicator& world) {
    constexpr std::size_t bytes = std::size_t{2} << 20U;
    Leak& leak = leaks_.emplace_back(Leak{world.duplicate(), world.allocate(bytes), std::string(bytes, 'x')});
    leak.duplicate.barrier_async().wait();
    std::ofstream(std::filesystem::temp_directory_path() / std::to_string(leaks_.size())) << "left over";
  }

  struct Leak {
    gw::Communicator duplicate;
    gw::RegisteredMemory memory;
    std::string text;
  };

  std::map<std::string, std::jthread> servers_;  // joined after this process's workers have left
  std::map<std::string, gw::Communicator> jobs_;
  std::list<Leak> leaks_;
};

/// Also gives the free pages back, so that those which stay resident are in use.
std::size_t heap_bytes() {
  malloc_trim(0);
  const struct mallinfo2 heap = mallinfo2();
  return heap.uordblks + heap.hblkhd;
}

}  // namespace

int main() {
  gw::set_threads(1);
  std::cin.tie(nullptr);
  Member member;
  for (std::string order; std::getline(std::cin, order);) {
    if (order == "heap") {
      say(std::to_string(heap_bytes()));
    } else {
      Round round(order);
      say(member.outcome_of(round));
    }
  }
}
