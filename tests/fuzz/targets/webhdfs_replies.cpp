// A byte that chooses an operation, and the replies to it: each a byte for the status, and a body or
// location.

#include <array>
#include <cstdlib>
#include <deque>

#include "base/interruption.hpp"
#include "base/webhdfs/cluster.hpp"
#include "base/webhdfs/http.hpp"
#include "fuzz/target.hpp"

namespace gradwire::fuzz {
namespace {

std::deque<std::string_view> replies;

http::Reply next_reply(const http::Request& request) {
  constexpr std::array statuses{200, 307, 201, 400, 401, 403, 404, 500};
  if (replies.empty()) throw Cancelled("there are no more replies");
  std::string_view text = replies.front();
  replies.pop_front();
  http::Reply reply{.status = statuses[take_byte(text) % statuses.size()]};
  (reply.status == 307 ? reply.location : reply.body) = text;
  if (reply.status == 200) reply.filled = std::min(text.size(), request.into.size());
  return reply;
}

void run(std::string_view input) try {
  const std::uint8_t operation = take_byte(input) % 5;
  const std::vector<std::string_view> parts = split(input);
  replies.assign(parts.begin(), parts.end());
  unsetenv("HADOOP_TOKEN_FILE_LOCATION");
  setenv("HADOOP_USER_NAME", "user", 1);
  const InterruptionScope no_pauses([] { return true; });
  const webhdfs::Cluster cluster({{"http://name-node.invalid:9870"}});
  const webhdfs::FileStatus file{.size = 4, .id = 7};
  std::array<std::byte, 4> content{};
  if (operation == 0) std::ignore = cluster.status("/a");
  if (operation == 1) std::ignore = cluster.list("/a");
  if (operation == 2) std::ignore = cluster.rename("/a", file, "/b", true);
  if (operation == 3) std::ignore = cluster.pinned("/a", file);
  if (operation == 4) cluster.read("/a", file, 0, content);
} catch (const webhdfs::Refusal& refusal) {
  throw IoError(refusal.what());  // as the store does
}

const Named target("webhdfs_replies", run);

}  // namespace
}  // namespace gradwire::fuzz

// The linker takes this in place of libcurl, so no request leaves the process.
gradwire::http::Reply gradwire::http::send(const Request& request) { return fuzz::next_reply(request); }
