#pragma once

#include <ucp/api/ucp.h>

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/wait_set.hpp"
#include "transport/ucx/context.hpp"

namespace gradwire::ucx {

/// An operation that UCX was given. It must stay in its place while it is running.
struct Operation {
  bool running = false;
  bool failed = false;

  [[nodiscard]] bool succeeded() const { return !running && !failed; }
};

/// Bytes with the handle that covers them.
struct Buffer {
  std::span<std::byte> bytes;
  ucp_mem_h handle = nullptr;
};

/// An active message. Its spans end with the call that it is passed to.
struct Arrival {
  std::span<const std::byte> header;
  std::size_t size = 0;
  /// The payload, if it came along.
  const std::byte* payload = nullptr;
  /// Or else what fetch() takes.
  void* offer = nullptr;
};

/// A worker with one endpoint. With a worker of its own, a link needs no lock, has its own descriptor to
/// sleep on, and can be cut off from memory for certain: UCX cancels nothing smaller.
///
/// After the destructor, nothing touches the buffers or the operations.
class Endpoint {
 public:
  /// Returns whether the message made sense.
  using Receiver = std::function<bool(const Arrival&)>;

  /// Throws Error.
  Endpoint(std::shared_ptr<const Context> context, Receiver receiver);
  Endpoint(const Endpoint&) = delete;
  Endpoint& operator=(const Endpoint&) = delete;
  ~Endpoint();

  [[nodiscard]] std::string address() const;

  /// Throws Error.
  void connect(const std::string& address);
  /// For the other end, which sends nothing until the peer's first message has come. Throws Error.
  ///
  /// UCX 1.13 aborts the process if a link ends while its reply to the peer's request waits for a TCP
  /// connection. So without an adapter this end makes that connection first, and the peer must wait for
  /// `is_ready_for_caller`. With one, it takes over the endpoint that UCX makes for the request.
  void answer(std::string address);
  [[nodiscard]] bool is_ready_for_caller() const { return connecting_.succeeded(); }
  [[nodiscard]] bool is_connected() const { return endpoint_ != nullptr && !caller_; }

  /// The header and the payload must last until the operation ends.
  void send(Operation& operation, std::span<const std::byte> header, const Buffer& payload);
  /// The same, but the payload stays where it is until the peer fetches it.
  void offer(Operation& operation, std::span<const std::byte> header, const Buffer& payload);
  void fetch(Operation& operation, void* offer, const Buffer& room);

  bool progress();

  /// Covers only what happens from now on, so progress() must follow before a sleep.
  void watch(WaitSet& reasons);

  /// Empty while all is well.
  [[nodiscard]] const std::string& failure() const { return failure_; }

  /// The transports and devices that UCX chose.
  [[nodiscard]] std::string route() const;

 private:
  struct Request {
    void* handle;
    Operation* operation;
  };

  static ucs_status_t on_message(void* self, const void* header, std::size_t header_bytes, void* data,
                                 std::size_t bytes, const ucp_am_recv_param_t* parameters) noexcept;
  void post(Operation& operation, std::span<const std::byte> header, const Buffer& payload, unsigned flags);
  void track(Operation& operation, ucs_status_ptr_t result);
  void end(Operation& operation, ucs_status_t status);
  void note(ucs_status_t status);
  void connect_to_caller();
  void disconnect();

  std::shared_ptr<const Context> context_;
  Receiver receiver_;
  std::string failure_;
  std::optional<std::string> caller_;
  Operation connecting_;
  bool has_heard_ = false;
  std::vector<Request> requests_;
  Owned<ucp_worker, ucp_worker_destroy> worker_;
  ucp_ep_h endpoint_ = nullptr;
  int events_ = -1;
};

}  // namespace gradwire::ucx
