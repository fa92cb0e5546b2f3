#pragma once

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
    session_.raise(
        different_calls(session_.config().identity.rank, own.text(), group_.job_rank(peer), theirs.text()));
  }

 private:
  Session& session_;
  std::uint64_t context_;
  const Group& group_;
};

}  // namespace gradwire
