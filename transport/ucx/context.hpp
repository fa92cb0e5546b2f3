#pragma once

#include <ucp/api/ucp.h>

#include <cstdio>
#include <functional>
#include <memory>
#include <span>
#include <string>

#include <gradwire/transport.hpp>
#include "base/descriptor.hpp"
#include "transport/ucx/config.hpp"

namespace gradwire::ucx {

/// The devices of one transport, opened. Its links and registrations share it.
class Context {
 public:
  /// Throws InvalidArgument for a bad setting, and Error if UCX has nothing to run on.
  explicit Context(const RdmaOptions& options);

  [[nodiscard]] ucp_context_h get() const { return context_.get(); }

  /// All that UCX may choose from, as in "rc_verbs/mlx5_0:1, tcp/eth0".
  [[nodiscard]] const std::string& devices() const { return devices_; }

  [[nodiscard]] bool has_adapter() const;

  /// A forked child shares its parent's queues and sockets, so it must leave all of UCX's objects alone.
  [[nodiscard]] bool is_inherited() const { return generation_ != fork_generation(); }

 private:
  Owned<ucp_context, ucp_cleanup> context_;
  std::string devices_;
  std::uint32_t generation_ = fork_generation();
};

class Memory final : public Registration {
 public:
  /// Throws Error.
  Memory(std::shared_ptr<const Context> context, std::span<std::byte> bytes);
  Memory(const Memory&) = delete;
  Memory& operator=(const Memory&) = delete;
  ~Memory() override;

  [[nodiscard]] ucp_mem_h handle() const { return handle_; }

 private:
  std::shared_ptr<const Context> context_;
  ucp_mem_h handle_ = nullptr;
};

/// The "transport/device" words on those lines of a UCX report that hold `marker`. UCX 1.13 has no other way
/// to tell.
std::string devices_in_report(const std::function<void(FILE*)>& print, std::string_view marker);

}  // namespace gradwire::ucx
