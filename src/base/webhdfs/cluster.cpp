#include "base/webhdfs/cluster.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <random>
#include <utility>

#include "base/interruption.hpp"
#include "base/log.hpp"
#include "base/settings.hpp"
#include "base/store.hpp"

namespace gradwire::webhdfs {
namespace {

using namespace std::chrono_literals;
using Cause = Refusal::Cause;
using Json = nlohmann::json;

constexpr Duration first_pause = 20ms;
constexpr Duration longest_pause = 2s;
constexpr Duration warning_after = 5s;
/// So a node that hangs leaves time for another.
constexpr int silences_in_a_timeout = 4;
constexpr int most_doubtful_setbacks = 4;
/// In the JSON of a folder's list.
constexpr int entry_depth = 3;
/// It takes two commands to turn the active name node into an observer.
constexpr Duration stays_active = 1s;

/// A failure that may pass.
struct Setback : std::runtime_error {
  explicit Setback(const std::string& text, Duration idle = {}, bool is_doubtful = false)
      : std::runtime_error(text), idle(idle), is_doubtful(is_doubtful) {}

  /// For how long it had been coming.
  Duration idle;
  /// It may as well be lasting.
  bool is_doubtful;
};

bool is_among(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::ranges::find(words, word) != words.end();
}

/// By the name of a Java exception, since nearly all have the status 403.
[[noreturn]] void throw_remote(const std::string& name, const std::string& text) {
  // A standby node that is shown a token wraps its answer in a SecurityException.
  if (is_among(name,
               {"StandbyException", "ObserverRetryOnActiveException", "RetriableException",
                "SafeModeException", "AlreadyBeingCreatedException", "RecoveryInProgressException",
                "NotReplicatedYetException", "ConnectException", "ConnectTimeoutException",
                "NoRouteToHostException", "SocketException", "SocketTimeoutException", "EOFException"}) ||
      (name == "SecurityException" && text.find("StandbyException") != std::string::npos)) {
    throw Setback(text);
  }
  if (is_among(name, {"IOException", "RemoteException", "BlockMissingException",
                      "CannotObtainBlockLengthException"}))
    throw Setback(text, {}, true);
  if (name == "FileNotFoundException") throw Refusal::missing();
  // The last two are a router's, for a path outside its mount table.
  const bool is_of_path =
      is_among(name, {"FileAlreadyExistsException", "ParentNotDirectoryException", "NoLocationException",
                      "RouterResolveException"}) ||
      (name == "AccessControlException" && text.find("is not a directory") != std::string::npos);
  throw Refusal(is_of_path ? Cause::path : Cause::system, text);
}

[[noreturn]] void refuse_reply() { throw Refusal(Cause::system, "the server does not answer like WebHDFS"); }

template <class Read>
auto interpret(const http::Reply& reply, const Read& read, const Json::parser_callback_t& keeps = nullptr) {
  // Parsed, a token takes up to a hundred times its size. Only a folder's entries are many, and are not kept.
  constexpr int most_tokens = 1 << 16;
  int tokens = 0;
  int tokens_outside_entries = 0;
  const auto within_limit = [&](int depth, Json::parse_event_t event, Json& parsed) {
    if (++tokens > most_tokens) refuse_reply();
    if (depth == entry_depth && event == Json::parse_event_t::object_start)
      tokens_outside_entries = tokens - 1;
    if (!keeps || keeps(depth, event, parsed)) return true;
    tokens = tokens_outside_entries;
    return false;
  };
  try {
    return read(Json::parse(reply.body, within_limit));
  } catch (const Json::exception&) {
    refuse_reply();
  }
}

FileStatus status_in(const Json& fields) {
  for (const char* name : {"length", "modificationTime", "fileId"}) {
    if (fields.contains(name) && !fields[name].is_number_integer()) refuse_reply();
  }
  return {fields.at("pathSuffix"), fields.at("type") == "DIRECTORY", fields.at("length"),
          fields.at("modificationTime"), fields.value("fileId", std::uint64_t{0})};
}

bool is_true(const http::Reply& reply) {
  return interpret(reply, [](const Json& body) { return body.at("boolean").get<bool>(); });
}

std::string_view origin_of(std::string_view url) {
  return url.substr(0, url.find_first_of("/?", url.find("//") + 2));
}

/// A wheel's libcurl knows only where the system that built it keeps them.
std::string find_authorities() {
  if (std::string file = read_setting(Setting::hdfs_ca); !file.empty()) return file;
  for (const char* file :
       {"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem"}) {
    if (std::error_code unreadable; std::filesystem::exists(file, unreadable)) return file;
  }
  return {};
}

class Nothing final : public storage::InputFile {
 public:
  [[nodiscard]] std::uint64_t size() const override { return 0; }
  void read(std::uint64_t /*offset*/, std::span<std::byte> /*into*/) const override {}
};

}  // namespace

/// Spaces the tries of one operation, and ends them.
class Cluster::Patience {
 public:
  explicit Patience(const Cluster& cluster) : cluster_(cluster), causes_(cluster.origins_.size()) {}

  void note_progress() {
    since_.reset();
    pause_ = first_pause;
  }

  void bear(const Setback& setback) {
    if (setback.is_doubtful && ++doubtful_ == most_doubtful_setbacks)
      throw Refusal(Cause::system, setback.what());
    if (!since_) since_ = Clock::now() - setback.idle;
    const std::size_t nodes = cluster_.origins_.size();
    causes_[tries_++ % nodes] = setback.what();
    if (tries_ % nodes != 0) return;  // the next name node is asked at once

    const Duration waited = Clock::now() - *since_;
    // Whoever cleans up after a failure must not wait all over again, for each thing that it tries.
    if (Clock::now() < cluster_.given_up_until_.load())
      throw Refusal(Cause::system, "HDFS is still out of reach: " + causes());
    if (waited >= cluster_.timeout_) {
      cluster_.given_up_until_ = Clock::now() + cluster_.timeout_;
      throw Refusal(Cause::system, fmt::format("gave up after {:.3g} s ({}): {}", to_seconds(waited),
                                               name_of(Setting::hdfs_timeout), causes()));
    }
    if (waited >= warning_after && !std::exchange(has_warned_, true)) {
      log(LogLevel::warning, "waiting up to {:.3g} s for HDFS: {}", to_seconds(cluster_.timeout_), causes());
    }
    // At random, so that a job's ranks do not all come back together.
    std::random_device random;
    sleep_interruptibly(Duration{std::uniform_int_distribution(pause_.count() / 2, pause_.count())(random)});
    pause_ = std::min(2 * pause_, longest_pause);
  }

 private:
  [[nodiscard]] std::string causes() const {
    std::vector<std::string> distinct = causes_;
    distinct.erase(std::unique(distinct.begin(), distinct.end()), distinct.end());
    return fmt::format("{}", fmt::join(distinct, "; "));
  }

  const Cluster& cluster_;
  std::optional<Instant> since_;
  Duration pause_ = first_pause;
  std::size_t tries_ = 0;
  int doubtful_ = 0;
  bool has_warned_ = false;
  /// Of the last round of tries.
  std::vector<std::string> causes_;
};

template <class Attempt>
auto Cluster::retrying(const Attempt& attempt) const {
  for (Patience patience(*this);;) {
    try {
      return attempt(patience);
    } catch (const Setback& setback) {
      patience.bear(setback);
    }
  }
}

template <class Exchange>
http::Reply Cluster::at_name_node(const std::string& path, std::string_view query,
                                  const Exchange& exchange) const {
  std::size_t node = current_;
  try {
    require_active(node);
    http::Reply reply = exchange(
        fmt::format("{}/webhdfs/v1{}?op={}&{}", origins_[node], escaped(path), query, identity_.parameter()));
    if (reply.status == 200) given_up_until_ = Instant{};
    return reply;
  } catch (const Setback& setback) {
    if (!setback.is_doubtful) current_.compare_exchange_strong(node, (node + 1) % origins_.size());
    throw;
  }
}

const Cluster& Cluster::of(const Url& url) {
  // A list that only grows needs no lock, which a forked child could find taken.
  struct Known {
    std::string key;
    Cluster cluster;
    Known* next;
  };
  static std::atomic<Known*> first = nullptr;

  const std::string key = url.scheme + "://" + url.authority;
  for (const Known* known = first; known != nullptr; known = known->next) {
    if (known->key == key) return known->cluster;
  }
  auto* const added = new Known{key, Cluster(find_name_nodes(url)), first};
  while (!first.compare_exchange_weak(added->next, added)) {
  }
  return added->cluster;
}

Cluster::Cluster(const NameNodes& nodes)
    : origins_(nodes.origins),
      name_(std::ranges::min(origins_)),
      identity_(nodes),
      timeout_(to_duration(read_seconds(Setting::hdfs_timeout))),
      authorities_(find_authorities()),
      active_until_(origins_.size()) {}

std::optional<FileStatus> Cluster::status(const std::string& path) const {
  return retrying([&](Patience&) { return ask_status(path); });
}

std::vector<FileStatus> Cluster::list(const std::string& path) const {
  const http::Reply reply = retrying([&](Patience&) { return ask_name_node("GET", path, "LISTSTATUS"); });
  std::vector<FileStatus> entries;
  // Left in the document, a long list would take gigabytes, and the parser would scan it after each entry.
  const auto take_entries = [&](int depth, Json::parse_event_t event, const Json& parsed) {
    const bool is_entry = depth == entry_depth && event == Json::parse_event_t::object_end;
    if (is_entry) entries.push_back(status_in(parsed));
    return !is_entry;
  };
  const auto require_list = [](const Json& body) { std::ignore = body.at("FileStatuses").at("FileStatus"); };
  interpret(reply, require_list, take_entries);
  return entries;
}

void Cluster::make_folder(const std::string& path) const {
  if (!is_true(retrying([&](Patience&) { return ask_name_node("PUT", path, "MKDIRS"); })))
    throw Refusal(Cause::system, "HDFS refuses, and gives no reason");
}

void Cluster::remove(const std::string& path, bool recursive) const {
  const std::string query = fmt::format("DELETE&recursive={}", recursive);
  if (path == "/") throw Refusal(Cause::path, "it is the root");
  // False only says that it is not there.
  is_true(retrying([&](Patience&) { return ask_name_node("DELETE", path, query); }));
}

void Cluster::discard(const std::string& path) const noexcept {
  try {
    const InterruptionScope briefly([end = Clock::now() + 1s] { return Clock::now() >= end; });
    ask_name_node("DELETE", path, "DELETE");
  } catch (const std::exception&) {  // it is hidden, and `remove_temporaries` finds it
  }
}

bool Cluster::rename(const std::string& from, const FileStatus& source, const std::string& to,
                     bool replace) const {
  const std::string query =
      fmt::format("RENAME&destination={}{}", escaped(to), replace ? "&renameoptions=OVERWRITE" : "");
  try {
    const http::Reply reply = retrying([&](Patience&) { return ask_name_node("PUT", from, query); });
    if ((reply.status == 200 && reply.body.empty()) || is_true(reply)) return true;
  } catch (const Refusal& refusal) {
    if (refusal.cause != Cause::missing) throw;
  }
  // An earlier try may have done it, of which the reply was lost.
  const std::optional<FileStatus> target = status(to);
  const bool is_gone = !status(from);
  if (is_gone && source.lives_on_in(target)) return true;
  if (is_gone || !status(parent_of(to))) throw Refusal::missing();
  if (!replace) return false;
  throw Refusal(Cause::system,
                "this server cannot replace a file in one step. Use the name node's own address");
}

std::optional<std::string> Cluster::pinned(const std::string& path, const FileStatus& file) const {
  if (file.id == 0) return std::nullopt;
  std::string by_id = fmt::format("/.reserved/.inodes/{}", file.id);
  // Behind a router the number may be another file's, and in a snapshot it is the live one's.
  const std::optional<FileStatus> found = status(by_id);
  if (!found || found->is_folder != file.is_folder || !file.lives_on_in(found)) return std::nullopt;
  if (found->changed_ms == file.changed_ms) return by_id;
  // It may have changed meanwhile, as a writer's folder does with each renewal of its lease.
  const std::optional<FileStatus> later = status(path);
  const bool is_between = later && later->id == file.id && file.changed_ms < found->changed_ms &&
                          found->changed_ms <= later->changed_ms;
  return is_between ? std::optional(std::move(by_id)) : std::nullopt;
}

void Cluster::read(const std::string& path, const FileStatus& file, std::uint64_t offset,
                   std::span<std::byte> into) const {
  const auto require_same_file = [&] {
    if (!file.lives_on_in(ask_status(path)))
      throw Refusal(Cause::system, "it was replaced or removed while it was being read");
  };
  const auto fetch = [&](Patience& patience) {
    const auto receive = [&](const std::string& url) {
      http::Reply reply = send({.url = url, .into = into});
      if (reply.filled > 0) patience.note_progress();
      offset += reply.filled;
      into = into.subspan(reply.filled);
      check(reply, origin_of(url));
      if (reply.status == 200 && !into.empty())
        throw Setback(fmt::format("{}: too few bytes came", origin_of(url)));
      return reply;
    };
    const http::Reply first =
        at_name_node(path, fmt::format("OPEN&offset={}&length={}", offset, into.size()), receive);
    if (into.empty()) return;  // HttpFS sends the bytes itself
    receive(data_node_in(first));
    if (!into.empty()) throw Refusal(Cause::system, "the data node does not answer like WebHDFS");
  };
  retrying([&](Patience& patience) {
    try {
      if (!into.empty()) fetch(patience);
    } catch (const Cancelled&) {
      throw;
    } catch (const std::runtime_error&) {
      require_same_file();  // the better explanation
      throw;
    }
    // A data node looks up each block by the path, so only now is it certain whose bytes these are.
    require_same_file();
  });
}

FileStatus Cluster::create_in(const std::string& folder, const storage::InputFile& content) const {
  std::vector<std::string> names;
  const auto discard_first = [&](std::size_t count) {
    for (std::size_t i = 0; i < count; ++i) discard(child_of(folder, names[i]));
  };
  try {
    retrying([&](Patience&) {
      // A new name each time, since a try that we have given up may still be at work.
      const std::string name = storage::temporary_name();
      const std::string url =
          data_node_in(ask_name_node("PUT", child_of(folder, name), "CREATE&overwrite=false"));
      names.push_back(name);
      check(send({"PUT", url, &content}), origin_of(url));
    });
    std::optional<FileStatus> file = status(child_of(folder, names.back()));
    if (!file) throw Refusal::missing();
    if (file->size != content.size()) {
      throw Refusal(Cause::system, fmt::format("HDFS has kept {} of {} bytes", file->size, content.size()));
    }
    discard_first(names.size() - 1);
    file->name = names.back();
    return *file;
  } catch (...) {
    discard_first(names.size());
    throw;
  }
}

void Cluster::append(const std::string& path, std::uint64_t size, const storage::InputFile& content) const {
  const auto add = [&](const storage::InputFile& body, std::uint64_t from) {
    const std::string url = data_node_in(ask_name_node("POST", path, "APPEND"));
    check(send({"POST", url, &body, from}), origin_of(url));
  };
  const auto count_written = [&] {
    const std::optional<FileStatus> file = ask_status(path);
    if (!file) throw Refusal::missing();
    if (file->size < size || file->size > size + content.size())
      throw Refusal(Cause::system, "somebody else has written to it");
    return file->size - size;
  };
  std::optional<std::uint64_t> written;
  retrying([&](Patience& patience) {
    if (written) {
      // Only when a try has let go of the file does its length tell how much has arrived.
      add(Nothing{}, 0);
      const std::uint64_t now = count_written();
      if (now > std::exchange(*written, now)) patience.note_progress();
    } else {
      written = 0;
    }
    if (*written < content.size()) add(content, *written);
    if (count_written() != content.size()) throw Setback("a data node has kept too few bytes", {}, true);
  });
}

std::optional<FileStatus> Cluster::ask_status(const std::string& path) const {
  try {
    return interpret(ask_name_node("GET", path, "GETFILESTATUS"),
                     [](const Json& body) { return status_in(body.at("FileStatus")); });
  } catch (const Refusal& refusal) {
    if (refusal.cause == Cause::system) throw;
    return std::nullopt;
  }
}

http::Reply Cluster::ask_name_node(const char* method, const std::string& path,
                                   std::string_view query) const {
  return at_name_node(path, query, [&](const std::string& url) {
    http::Reply reply = send({method, url});
    check(reply, origin_of(url));
    return reply;
  });
}

void Cluster::require_active(std::size_t node) const {
  if (origins_.size() == 1 || Clock::now() < active_until_[node].load()) return;
  const std::string& origin = origins_[node];
  const http::Reply reply = send({.url = fmt::format("{}/isActive?{}", origin, identity_.parameter())});
  if (!reply.failure.empty()) check(reply, origin);
  // Gateways and old versions have no such page.
  if (reply.status == 405) throw Setback(origin + ": it is not the active name node");
  active_until_[node] = Clock::now() + stays_active;
}

std::string Cluster::data_node_in(const http::Reply& redirect) const {
  const std::string& url = redirect.location;
  if (url.starts_with("https://")) return url;
  if (!url.starts_with("http://")) throw Refusal(Cause::system, "the name node names no data node");
  if (origins_.front().starts_with("https://"))
    throw Refusal(Cause::system, "the name node has TLS, and names a data node without");
  return url;
}

http::Reply Cluster::send(http::Request request) const {
  request.silence = timeout_ / silences_in_a_timeout;
  request.authorities = authorities_;
  return http::send(request);
}

void Cluster::check(const http::Reply& reply, std::string_view origin) const {
  const auto says = [&](std::string_view what) {
    constexpr std::size_t most_letters = 400;
    const std::string text = identity_.without_secrets(std::string(what));
    return fmt::format("{}: {}", origin, text.substr(0, std::min(text.find('\n'), most_letters)));
  };
  // A refusal may come whole, though it cuts an upload short.
  if (const Json body = Json::parse(reply.status >= 400 ? reply.body : "", nullptr, false);
      body.contains("RemoteException")) {
    const auto field = [&](const char* name) {
      const Json& remote = body["RemoteException"];
      return remote.contains(name) && remote[name].is_string() ? remote[name].get<std::string>() : "";
    };
    throw_remote(field("exception"), says(field("exception") + ": " + field("message")));
  }
  if (reply.is_hopeless) {
    const std::string hint = fmt::format(". {} names the authorities to trust", name_of(Setting::hdfs_ca));
    throw Refusal(Cause::system, says(reply.failure) + (origin.starts_with("https") ? hint : ""));
  }
  if (!reply.failure.empty()) throw Setback(says(reply.failure), reply.idle);
  if (reply.status == 200 || reply.status == 201 || reply.status == 307) return;

  const std::string text = says(fmt::format("HTTP status {}", reply.status));
  if (reply.status >= 500 || reply.status == 408 || reply.status == 429) throw Setback(text, reply.idle);
  if (reply.status != 401) throw Refusal(Cause::system, text + ", which is no answer of WebHDFS");
  throw Refusal(Cause::system, fmt::format("{}. A cluster with Kerberos needs a delegation token, in {} or "
                                           "HADOOP_TOKEN_FILE_LOCATION",
                                           text, name_of(Setting::hdfs_token)));
}

}  // namespace gradwire::webhdfs
