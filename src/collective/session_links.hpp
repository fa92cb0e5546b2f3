#pragma once

#include <fmt/core.h>

#include <cstdint>

#include "cluster/session.hpp"
#include "collective/engine.hpp"

namespace gradwire {

/// An engine's peers in a real job: the links of one context, among the ranks of one group.
class SessionLinks final : public Engine::Peers {
 public:
  SessionLinks(Session& session, std::uint64_t context, const Group& group)
      : session_(session), context_(context), group_(group) {}

  std::optional<Connection> take_connection(int peer) override {
    return session_.take_connection(context_, group_.job_rank(peer));
  }

  void report_broken_link(int peer, const std::string& reason) override {
    session_.report_broken_link(group_.job_rank(peer), reason);
  }

  void report_mismatch(int peer, const Signature& own, const Signature& theirs) override {
    const int self = session_.config().identity.rank;
    const int other = group_.job_rank(peer);
    if (own.collective == Collective::message) {
      return session_.raise(different_messages(own.as_made_by(group_.rank, group_).text(),
                                               theirs.as_made_by(peer, group_).text()));
    }
    if (own.text() != theirs.text())
      return session_.raise(different_calls(self, own.text(), other, theirs.text()));
    session_.raise({.kind = Fault::Kind::mismatch,
                    .message = fmt::format("in {}, rank {} sends {} elements to rank {}, which expects {}",
                                           own.text(), other, theirs.count, self, own.count)});
  }

 private:
  // The sender comes first, so that either end words it alike.
  [[nodiscard]] Fault different_messages(const std::string& own, const std::string& theirs) const {
    const bool sends = group_.rank == 0;
    return {.kind = Fault::Kind::mismatch,
            .message = fmt::format("rank {} called {}, but rank {} called {}", group_.job_rank(0),
                                   sends ? own : theirs, group_.job_rank(1), sends ? theirs : own)};
  }

  Session& session_;
  std::uint64_t context_;
  const Group& group_;
};

}  // namespace gradwire
