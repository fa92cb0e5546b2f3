#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <string>
#include <thread>

#include <gradwire/communicator.hpp>

namespace gw = gradwire;

/// What a member is told while it plays. `end` is always the last.
enum class Cue : unsigned { abort, close, loss, dataset, end };

/// One member's part in one job: the order that rounds.py has sent, and the cues that follow it on standard
/// input.
class Round {
 public:
  /// `order` is words of the form NAME=VALUE.
  explicit Round(const std::string& order);

  [[nodiscard]] const std::string& text(const std::string& name) const { return order_.at(name); }
  [[nodiscard]] int number(const std::string& name) const { return std::stoi(text(name)); }
  [[nodiscard]] bool flag(const std::string& name) const { return number(name) != 0; }
  [[nodiscard]] gw::ConnectOptions connect_options() const;

  [[nodiscard]] bool has(Cue cue) const { return (cues_ >> static_cast<unsigned>(cue) & 1U) != 0; }

  /// A scene calls it again and again, once it is ready for a fault.
  void carry_on(gw::Communicator& world);

  /// The same as a collective, which is false once all ranks have had `Cue::end`.
  bool all_carry_on(gw::Communicator& world);

  /// While it lives, the cues `abort` and `close` strike `world` from another thread, in mid-call.
  class Target {
   public:
    Target(Round& round, gw::Communicator& world) : round_(round) { round.aim_at(&world); }
    ~Target() { round_.aim_at(nullptr); }
    Target(const Target&) = delete;
    Target& operator=(const Target&) = delete;

   private:
    Round& round_;
  };

 private:
  void aim_at(gw::Communicator* world);
  void take_cues();

  std::map<std::string, std::string> order_;
  bool has_begun_ = false;
  std::atomic<unsigned> cues_ = 0;
  std::mutex mutex_;
  gw::Communicator* target_ = nullptr;
  std::jthread listener_{[this] { take_cues(); }};
};

/// Writes a line for rounds.py.
void say(std::string line);

/// A wrong result is no fault to be survived, so it ends the process.
void check(bool holds, const char* claim);
