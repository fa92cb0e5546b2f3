#include "base/webhdfs/http.hpp"

#include <curl/curl.h>
#include <pthread.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>
#include <exception>
#include <map>
#include <mutex>
#include <new>
#include <vector>

#include "base/descriptor.hpp"
#include "base/interruption.hpp"
#include "base/openssl.hpp"
#include "base/owned.hpp"
#include "base/thread.hpp"

namespace gradwire::http {
namespace {

/// A folder's list takes about 300 bytes a name, and HDFS allows a million names.
constexpr std::size_t most_reply_bytes = std::size_t{1} << 30U;
/// Of an error or a redirect.
constexpr std::size_t most_other_bytes = std::size_t{1} << 20U;
constexpr long buffer_bytes = 512L << 10U;

/// The connections of one thread at a time.
class Connections {
 public:
  Connections() : multi_(curl_multi_init()) {
    if (!multi_) throw std::bad_alloc();
    curl_multi_setopt(multi_.get(), CURLMOPT_MAXCONNECTS, 4L);
  }

  [[nodiscard]] CURLM* multi() const { return multi_.get(); }

  /// libcurl's own sockets would live on in a forked child.
  void lend_sockets_to(CURL* easy) {
    curl_easy_setopt(easy, CURLOPT_OPENSOCKETFUNCTION, &open_socket);
    curl_easy_setopt(easy, CURLOPT_OPENSOCKETDATA, this);
    curl_easy_setopt(easy, CURLOPT_CLOSESOCKETFUNCTION, &close_socket);
    curl_easy_setopt(easy, CURLOPT_CLOSESOCKETDATA, this);
  }

 private:
  static curl_socket_t open_socket(void* self, curlsocktype /*purpose*/, curl_sockaddr* address) noexcept {
    Descriptor socket = Descriptor::open(
        [&] { return ::socket(address->family, address->socktype | SOCK_CLOEXEC, address->protocol); });
    const int number = socket.get();
    if (socket) static_cast<Connections*>(self)->sockets_[number] = std::move(socket);
    return number;
  }

  static int close_socket(void* self, curl_socket_t number) noexcept {
    static_cast<Connections*>(self)->sockets_.erase(number);
    return 0;
  }

  std::map<int, Descriptor> sockets_;
  Owned<CURLM, curl_multi_cleanup> multi_;
};

/// Those that no thread uses. Threads that read data come and go with each batch, so they keep none.
class Pool {
 public:
  /// Never destroyed. A forked child starts a new one, since it has the old one's lock in any state.
  static Pool& instance() {
    static Pool* pool = [] {
      keep_openssl_through_exit();
      curl_global_init(CURL_GLOBAL_DEFAULT);
      pthread_atfork(nullptr, nullptr, [] { pool = new Pool; });
      return new Pool;
    }();
    return *pool;
  }

  std::unique_ptr<Connections> take() {
    const std::scoped_lock lock(mutex_);
    if (idle_.empty()) return std::make_unique<Connections>();
    std::unique_ptr<Connections> last = std::move(idle_.back());
    idle_.pop_back();
    return last;
  }

  void give_back(std::unique_ptr<Connections> connections) {
    const std::scoped_lock lock(mutex_);
    idle_.push_back(std::move(connections));
  }

 private:
  std::mutex mutex_;
  std::vector<std::unique_ptr<Connections>> idle_;
};

/// Around libcurl's work. Its resolver's thread then takes no signals, and SIGPIPE, which older versions let
/// OpenSSL raise, never reaches the host.
class NoSignals {
 public:
  NoSignals() = default;
  NoSignals(const NoSignals&) = delete;
  NoSignals& operator=(const NoSignals&) = delete;

  ~NoSignals() {
    sigset_t broken_pipe;
    sigemptyset(&broken_pipe);
    sigaddset(&broken_pipe, SIGPIPE);
    const timespec at_once{};
    sigtimedwait(&broken_pipe, nullptr, &at_once);
  }

 private:
  SignalsBlocked blocked_;
};

class Transfer {
 public:
  Transfer(const Request& request, Connections& connections)
      : request_(request), multi_(connections.multi()), easy_(curl_easy_init()), sent_(request.body_offset) {
    if (!easy_) throw std::bad_alloc();
    connections.lend_sockets_to(easy_.get());
    describe_request();
    if (curl_multi_add_handle(multi_, easy_.get()) != CURLM_OK) throw std::bad_alloc();
  }

  Transfer(const Transfer&) = delete;
  Transfer& operator=(const Transfer&) = delete;

  ~Transfer() {
    const NoSignals no_signals;
    curl_multi_remove_handle(multi_, easy_.get());
  }

  Reply run() {
    // A request that is quick is never interrupted, so that cleaning up after an interruption works.
    for (Instant next_poll = Clock::now() + interruption_poll; advance();) {
      const Instant now = Clock::now();
      if (now - moved_at_ >= request_.silence) {
        reply_.failure = fmt::format("no answer for {:.3g} s", to_seconds(request_.silence));
        break;
      }
      if (now >= next_poll) {
        if (is_interrupted()) fail<Cancelled>("interrupted");
        next_poll = now + interruption_poll;
      }
      constexpr int longest_sleep_ms = 50;
      curl_multi_poll(multi_, nullptr, 0, longest_sleep_ms, nullptr);
    }
    if (thrown_) std::rethrow_exception(thrown_);
    reply_.status = status();
    reply_.idle = Clock::now() - moved_at_;
    char* location = nullptr;
    curl_easy_getinfo(easy_.get(), CURLINFO_REDIRECT_URL, &location);
    if (location != nullptr) reply_.location = location;
    return std::move(reply_);
  }

 private:
  template <class Value>
  void set(CURLoption option, Value value) {
    curl_easy_setopt(easy_.get(), option, value);
  }

  void describe_request() {
    set(CURLOPT_URL, request_.url.c_str());
    set(CURLOPT_CUSTOMREQUEST, request_.method);
    set(CURLOPT_HTTP_VERSION, long{CURL_HTTP_VERSION_1_1});
    set(CURLOPT_NOSIGNAL, 1L);
    set(CURLOPT_PROXY, "");  // http_proxy is for the way out of a cluster, and would see the token
    set(CURLOPT_ERRORBUFFER, explanation_.data());
    set(CURLOPT_WRITEFUNCTION, &on_received);
    set(CURLOPT_WRITEDATA, this);
    if (!request_.into.empty()) set(CURLOPT_BUFFERSIZE, buffer_bytes);
    if (!request_.authorities.empty()) {
      set(CURLOPT_CAINFO, request_.authorities.c_str());
      set(CURLOPT_CAPATH, static_cast<const char*>(nullptr));
    }
    if (std::string_view{request_.method} == "GET") return;

    set(CURLOPT_UPLOAD, 1L);
    set(CURLOPT_INFILESIZE_LARGE, static_cast<curl_off_t>(unsent()));
    set(CURLOPT_READFUNCTION, &on_sending);
    set(CURLOPT_READDATA, this);
    set(CURLOPT_UPLOAD_BUFFERSIZE, buffer_bytes);
    headers_.reset(curl_slist_append(nullptr, "Content-Type: application/octet-stream"));
    if (!headers_ || curl_slist_append(headers_.get(), "Expect:") == nullptr) throw std::bad_alloc();
    set(CURLOPT_HTTPHEADER, headers_.get());
    // On a kept connection that has closed, libcurl would send it again behind the caller's back.
    if (request_.body != nullptr) set(CURLOPT_FRESH_CONNECT, 1L);
  }

  /// False once it has ended.
  bool advance() {
    const NoSignals no_signals;
    int count = 0;
    if (const CURLMcode code = curl_multi_perform(multi_, &count); code != CURLM_OK) {
      reply_.failure = curl_multi_strerror(code);
      return false;
    }
    const CURLMsg* const end = curl_multi_info_read(multi_, &count);
    if (end == nullptr) return true;
    const CURLcode code = end->data.result;
    if (code != CURLE_OK && reply_.failure.empty())
      reply_.failure = explanation_[0] != '\0' ? explanation_.data() : curl_easy_strerror(code);
    reply_.is_hopeless = code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CACERT_BADFILE ||
                         code == CURLE_URL_MALFORMAT || code == CURLE_UNSUPPORTED_PROTOCOL ||
                         code == CURLE_WRITE_ERROR;
    return false;
  }

  [[nodiscard]] long status() const {
    long status = 0;
    curl_easy_getinfo(easy_.get(), CURLINFO_RESPONSE_CODE, &status);
    return status;
  }

  [[nodiscard]] std::uint64_t unsent() const {
    return request_.body == nullptr ? 0 : request_.body->size() - sent_;
  }

  bool receive(std::string_view bytes) {
    const bool is_content = !request_.into.empty() && status() == 200;
    const std::size_t most_bytes = status() == 200 ? most_reply_bytes : most_other_bytes;
    if (bytes.size() >
        (is_content ? request_.into.size() - reply_.filled : most_bytes - reply_.body.size())) {
      reply_.failure = "the reply is too long";
      return false;
    }
    if (is_content) {
      std::memcpy(request_.into.data() + reply_.filled, bytes.data(), bytes.size());
      reply_.filled += bytes.size();
    } else {
      reply_.body += bytes;
    }
    moved_at_ = Clock::now();
    return true;
  }

  std::size_t fill(std::span<std::byte> buffer) {
    buffer = buffer.first(std::min<std::uint64_t>(buffer.size(), unsent()));
    if (!buffer.empty()) request_.body->read(sent_, buffer);
    sent_ += buffer.size();
    moved_at_ = Clock::now();
    return buffer.size();
  }

  static std::size_t on_received(char* data, std::size_t /*one*/, std::size_t size, void* self) noexcept {
    auto& transfer = *static_cast<Transfer*>(self);
    try {
      return transfer.receive({data, size}) ? size : 0;
    } catch (...) {
      transfer.thrown_ = std::current_exception();
      return 0;
    }
  }

  static std::size_t on_sending(char* data, std::size_t /*one*/, std::size_t size, void* self) noexcept {
    auto& transfer = *static_cast<Transfer*>(self);
    try {
      return transfer.fill(std::as_writable_bytes(std::span{data, size}));
    } catch (...) {
      transfer.thrown_ = std::current_exception();
      return CURL_READFUNC_ABORT;
    }
  }

  const Request& request_;
  CURLM* multi_;
  Owned<curl_slist, curl_slist_free_all> headers_;
  std::array<char, CURL_ERROR_SIZE> explanation_{};
  Owned<CURL, curl_easy_cleanup> easy_;
  std::uint64_t sent_;
  Instant moved_at_ = Clock::now();
  Reply reply_;
  std::exception_ptr thrown_;
};

}  // namespace

Reply send(const Request& request) {
  std::unique_ptr<Connections> connections = Pool::instance().take();
  Reply reply = Transfer(request, *connections).run();
  Pool::instance().give_back(std::move(connections));
  return reply;
}

}  // namespace gradwire::http
