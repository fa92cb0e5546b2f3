#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "cluster/council/contacts.hpp"

namespace gradwire {

/// Decides who is in a job. Each era has one view, and its members choose the next by Paxos. It owns no
/// thread, clock or socket, and docs/elastic.md has the reasoning.
///
/// There is one kind of message: whenever a process's Standing changes, it tells all its contacts. To hear a
/// higher ballot is to promise it, and to hear its proposal is to vote for that. The first member that is not
/// absent proposes, and contacts everybody. The others keep to a few neighbours, and to it.
class Council {
 public:
  using Wish = wire::Standing::Wish;

  struct Timeouts {
    Duration silence;
    /// So long a majority that wishes for a new view waits for members that answer, but do not.
    Duration lateness;
  };

  /// `self.rank` is this process's id. If `view` has no seat for it, it is a newcomer.
  Council(Contacts::Surroundings surroundings, const Identity& self, wire::View view,
          const Timeouts& timeouts, Instant now);

  void progress(Instant now);
  void watch(WaitSet& reasons);

  /// Asks for the view after this one. It takes in newcomers only if all members wish to grow. If none of
  /// them is absent, it leaves out one that blames itself, or else the one that most of them blame. From a
  /// newcomer, this is its application.
  void wish(Wish wish, std::optional<SeatId> blamed, Instant now);

  /// Keeps a server out of the next view, since its shards may have changed without it. Before `wish`.
  void retire(SeatId server) { own_.add_retired(server); }

  /// Tells the members of this view where their rendezvous is.
  void announce_meeting(const Handle& handle);

  void leave();

  [[nodiscard]] SeatId id() const { return id_; }
  [[nodiscard]] const wire::View& view() const { return view_; }
  /// Its place in the view, or nothing for a newcomer and one that was left out.
  [[nodiscard]] std::optional<int> place() const { return place_of(id_); }
  [[nodiscard]] bool was_left_out() const { return had_seat_ && !place(); }
  /// It is the first member that is not absent.
  [[nodiscard]] bool leads() const { return proposer() == id_; }
  /// A worker of this view has told this process that it leaves.
  [[nodiscard]] bool has_heard_goodbye() const;
  /// All members have shown that they were alive after `instant`. Never, if not all are neighbours.
  [[nodiscard]] bool have_all_answered_since(Instant instant) const;
  /// Empty until it is announced.
  [[nodiscard]] const Handle& meeting() const { return own_.meeting(); }

  /// Each neighbour has answered, or is absent.
  [[nodiscard]] bool is_settled() const;
  /// Some member wishes for another view, or this process finds one absent.
  [[nodiscard]] bool is_troubled() const { return own_.is_troubled() || !own_.absent().empty(); }
  /// The members that this process finds absent, or has heard to be.
  [[nodiscard]] std::vector<SeatId> absentees() const;
  /// No view can follow: too many members are gone, and nobody can vouch that they did not go on elsewhere.
  [[nodiscard]] bool is_hopeless(Instant now) const;
  /// The newcomers that wait at this member.
  [[nodiscard]] std::vector<wire::Seat> applicants() const;

 private:
  using Ids = std::set<SeatId>;

  [[nodiscard]] std::optional<int> place_of(SeatId id) const;
  [[nodiscard]] const wire::Standing* standing_of(SeatId id) const;
  [[nodiscard]] bool is_absent(SeatId id) const { return absent_.contains(id); }
  [[nodiscard]] std::optional<SeatId> proposer() const;

  void adopt(wire::View view);
  void read(SeatId from, const wire::Standing& standing, Instant now);
  void take_stock();
  void seek_contacts(Instant now);
  void propose(Instant now);
  [[nodiscard]] Ids supporters(bool of_proposal) const;
  [[nodiscard]] Ids exits_known_to(const Ids& witnesses) const;
  [[nodiscard]] bool is_worker(SeatId id) const;
  [[nodiscard]] bool is_majority(const Ids& members) const;
  [[nodiscard]] std::optional<wire::View> next_view(const Ids& promised, Instant now);
  [[nodiscard]] std::vector<wire::Message> greeting() const;
  void publish();

  SeatId id_;
  Timeouts timeouts_;
  Contacts contacts_;
  wire::View view_;
  bool had_seat_ = false;
  wire::Standing own_;
  /// What the contacts have last been told.
  std::string published_;
  std::uint64_t versions_ = 0;
  std::map<SeatId, wire::Standing> standings_;
  Ids absent_;
  Instant wished_at_;
  /// When this process, as the proposer, first found a majority wishing in this era.
  std::optional<Instant> majority_since_;
  Instant due_ = Instant::max();
  /// This process's latest, if it has made one in this era.
  std::uint64_t ballot_ = 0;
  /// Until then, it lets another proposer try.
  Instant yields_until_;
};

}  // namespace gradwire
