#include "cluster/reach.hpp"

#include "support/catch.hpp"

namespace gradwire {
namespace {

const Omission no_adapter{"verbs", "this host has no RDMA adapter", true};
const Omission small_limit{"verbs", "the limit is 64 KiB"};

Member on(const std::string& host, const std::vector<std::string>& transports,
          std::vector<Omission> omissions = {}) {
  Member member{.process = host, .host_id = host, .omissions = std::move(omissions)};
  for (const std::string& transport : transports)
    member.endpoints.push_back({transport, "", transport == "shm"});
  return member;
}

TEST_CASE("a job is warned once of a missing transport, and only if it would have used it") {
  const auto warnings = [](std::vector<Member> members) { return explain_omissions({std::move(members)}); };
  const auto plain = [](const char* host, const Omission& why) { return on(host, {"shm", "tcp"}, {why}); };
  CHECK(warnings({plain("a", no_adapter), plain("b", no_adapter)}).empty());
  CHECK(warnings({plain("a", small_limit), plain("a", small_limit)}).empty());
  CHECK(warnings({plain("a", no_adapter), plain("b", small_limit), plain("c", small_limit)}) ==
        std::vector<std::string>{
            "going on without the transport verbs on 3 of 3 ranks. On rank 1 (b): the limit is 64 KiB"});
  CHECK_THAT(warnings({on("a", {"shm", "verbs", "tcp"}), plain("b", no_adapter)}).at(0),
             has_text("1 of 2 ranks. On rank 1 (b): this host has no RDMA adapter"));
}

TEST_CASE("ranks with no transport in common are named, with the reason") {
  const auto check = [](std::vector<Member> members) { check_that_all_pairs_connect({std::move(members)}); };
  const Member able = on("a", {"shm", "verbs"});
  CHECK_NOTHROW(check({able, on("a", {"shm"}, {no_adapter})}));
  CHECK_THROWS_WITH(check({able, on("a", {"shm"}, {no_adapter}), on("b", {"shm", "verbs"})}),
                    has_text("rank 1 (a)") && has_text("rank 2 (b)") && has_text("no RDMA adapter"));
  CHECK_THROWS_WITH(check({on("a", {"verbs", "tcp"}), on("b", {"verbs"}), on("c", {"tcp"})}),
                    has_text("rank 1 (b)") && has_text("rank 2 (c)"));
}

}  // namespace
}  // namespace gradwire
