#include "round.hpp"

#include <algorithm>
#include <cstdlib>
#include <iostream>
#include <span>
#include <sstream>
#include <utility>

Round::Round(const std::string& order) {
  std::istringstream words(order);
  for (std::string name, value; std::getline(words >> std::ws, name, '=') && words >> value;)
    order_[name] = value;
}

gw::ConnectOptions Round::connect_options() const {
  gw::ConnectOptions options;
  options.role = flag("serves") ? gw::Role::server : gw::Role::worker;
  options.rank = number("rank");
  options.size = number("workers");
  options.servers = number("servers");
  options.replicas = number("replicas");
  options.elastic = flag("elastic");
  options.job = text("job");
  options.rendezvous = text("rendezvous");
  options.network_interface = "lo";
  options.transport = text("transport");
  options.host_id = text("host");
  options.peer_timeout = gw::Seconds(std::stod(text("peer_timeout")));
  options.join_timeout = gw::Seconds(std::stod(text("join_timeout")));
  return options;
}

void Round::carry_on(gw::Communicator& world) {
  if (!std::exchange(has_begun_, true)) say("playing");
  // An elastic job's communicator is replaced as it goes, so it can be no other thread's target.
  if (flag("elastic") && has(Cue::abort)) world.abort("on cue");
}

bool Round::all_carry_on(gw::Communicator& world) {
  carry_on(world);
  int carries_on = has(Cue::end) ? 0 : 1;
  world.allreduce(std::span{&carries_on, 1}, gw::ReduceOp::max);
  return carries_on != 0;
}

void Round::aim_at(gw::Communicator* world) {
  const std::scoped_lock lock(mutex_);
  target_ = world;
}

void Round::take_cues() {
  const std::map<std::string, Cue> names{
      {"abort", Cue::abort}, {"close", Cue::close}, {"loss", Cue::loss}, {"dataset", Cue::dataset}};
  for (std::string name; std::getline(std::cin, name) && name != "end";) {
    const Cue cue = names.at(name);
    cues_ |= 1U << static_cast<unsigned>(cue);
    const std::scoped_lock lock(mutex_);
    if (target_ != nullptr && cue == Cue::abort) target_->abort("on cue");
    if (target_ != nullptr && cue == Cue::close) target_->close();
  }
  cues_ |= 1U << static_cast<unsigned>(Cue::end);
}

void say(std::string line) {
  std::ranges::replace(line, '\n', ' ');
  std::cout << line + '\n' << std::flush;
}

void check(bool holds, const char* claim) {
  if (holds) return;
  std::cerr << "it is not true that " << claim << '\n';
  std::_Exit(EXIT_FAILURE);
}
