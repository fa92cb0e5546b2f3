#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "cluster/handshake.hpp"
#include "cluster/roster.hpp"

namespace gradwire {

/// Every rank's side of the rendezvous: it dials until the Registrar answers, and ends with the roster.
class Applicant {
 public:
  /// What the protocol needs from the world. Either function may throw Error.
  struct Surroundings {
    /// Starts one attempt to reach the rendezvous, and fills in how this process introduces itself.
    std::function<std::unique_ptr<Link>(wire::Join& join)> dial;
    /// Starts this rank's listeners. `rank_0_host` is where other hosts reached rank 0, if any did.
    std::function<Member(const std::string& rank_0_host)> listen;
  };

  Applicant(const JobConfig& config, Surroundings surroundings, Instant now);

  void progress(Instant now);
  void watch(WaitSet& reasons);

  [[nodiscard]] bool has_roster() const { return roster_.size() >= config_.identity.size; }
  /// Nothing may be asked of it afterwards.
  Roster take_roster() { return std::move(roster_); }
  [[nodiscard]] const std::optional<Fault>& fault() const { return fault_; }
  /// The job has turned out to be running already.
  [[nodiscard]] const std::optional<wire::Invitation>& invitation() const { return invitation_; }

  /// Known before its listeners are started.
  [[nodiscard]] int rank() const { return rank_; }

  /// What this rank is waiting for, such as "ranks 2, 5-7".
  [[nodiscard]] const std::string& awaited() const { return awaited_; }

 private:
  [[nodiscard]] bool has_ended() const { return fault_ || invitation_ || has_roster(); }

  void dial(Instant now);
  void greet(Instant now);
  void try_again(const std::string& obstacle, Instant now);
  [[nodiscard]] bool fits_job(const wire::Message& message) const;
  void read(const wire::Message& message);
  void send_card(const std::string& rank_0_host);

  const JobConfig& config_;
  Surroundings surroundings_;
  int rank_;
  Instant next_attempt_;
  Duration pause_ = std::chrono::milliseconds{2};
  std::optional<Handshake> handshake_;
  std::unique_ptr<Channel> channel_;
  wire::Message join_;
  std::string refusal_;
  Instant refused_until_ = Instant::max();
  std::string awaited_ = "rank 0";
  Roster roster_;
  std::optional<Fault> fault_;
  std::optional<wire::Invitation> invitation_;
};

}  // namespace gradwire
