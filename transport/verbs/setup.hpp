#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "transport/message_channel.hpp"
#include "transport/verbs/notes.pb.h"
#include "transport/verbs/rail.hpp"
#include "transport/verbs/route.hpp"

namespace gradwire::verbs {

/// Makes the rails of a link. Both ends take the same four steps, and after each one send a note and wait for
/// the other's: offer ports; find routes and make queue pairs; connect those; probe them. A path that fails
/// is left out. All calls throw Error if none is left.
class Setup {
 public:
  /// `notes` must outlive it.
  Setup(std::shared_ptr<Fabric> fabric, MessageChannel& notes, bool has_dialled);

  void hear(wire::Note note);

  /// Returns whether anything happened.
  bool progress(Instant now);
  /// Call progress() once more before sleeping.
  void watch(WaitSet& reasons);

  [[nodiscard]] bool is_done() const { return step_ == Step::done; }
  Rails take_rails() { return std::move(rails_); }
  [[nodiscard]] const std::string& lost_path() const { return lost_path_; }

 private:
  enum class Step : std::uint8_t {
    offer,
    await_offer,
    route,
    make_queues,
    await_queues,
    await_connected,
    probe,
    await_probed,
    done
  };

  /// Returns whether the step is over. The next one follows, unless it has set another.
  bool take_step(Instant now);
  std::optional<wire::Note> take_note(wire::Note::BodyCase expected);
  void send_offer();
  bool find_routes(Instant now);
  void make_rails();
  void connect_rails(const wire::Queues& theirs);
  void send_probes(Instant now);
  bool judge_probes(Instant now);
  bool start_another_round(const wire::Obstacles& theirs);
  void send_obstacles(wire::Obstacles* (wire::Note::*field)());
  void drop_failed_rails(const wire::Obstacles& theirs);

  std::shared_ptr<Fabric> fabric_;
  MessageChannel& notes_;
  bool has_dialled_;
  Step step_ = Step::offer;
  /// The peer is at most one step ahead, so there are at most two.
  std::deque<wire::Note> heard_;
  wire::Offer own_offer_;
  std::vector<Path> paths_;
  std::vector<RouteQuery> queries_;
  Rails rails_;
  /// One for each rail; empty while it works.
  std::vector<std::string> obstacles_;
  std::string lost_path_;
  std::size_t round_ = 0;
  Instant probe_deadline_{};
};

}  // namespace gradwire::verbs
