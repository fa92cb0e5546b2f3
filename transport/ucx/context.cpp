#include "transport/ucx/context.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <sstream>
#include <utility>
#include <vector>

#include "base/fail.hpp"
#include "base/thread.hpp"
#include "transport/rdma/locked_memory.hpp"
#include "transport/ucx/log.hpp"

namespace gradwire::ucx {

Context::Context(const RdmaOptions& options) {
  const Config config = make_config(options);
  // Without UCP_FEATURE_RMA, a peer learns a key only for memory that a message is moving.
  const ucp_params_t parameters{.field_mask = UCP_PARAM_FIELD_FEATURES | UCP_PARAM_FIELD_MT_WORKERS_SHARED,
                                .features = UCP_FEATURE_AM | UCP_FEATURE_WAKEUP,
                                .mt_workers_shared = 1};
  const SignalsBlocked inherited_by_ucx_thread;
  const Complaints complaints;
  ucp_context_h context = nullptr;
  if (const ucs_status_t status = ucp_init(&parameters, config.get(), &context); status != UCS_OK) {
    fail<Error>("UCX cannot start: {}. Compare UCX_TLS, UCX_NET_DEVICES and GRADWIRE_HCA with `ucx_info -d`",
                complaints.explain(status));
  }
  context_.reset(context);
  devices_ = devices_in_report([&](FILE* out) { ucp_context_print_info(context, out); }, " resource ");
}

bool Context::has_adapter() const {
  return devices_.find("_verbs/") != std::string::npos || devices_.find("_mlx5/") != std::string::npos;
}

Memory::Memory(std::shared_ptr<const Context> context, std::span<std::byte> bytes)
    : context_(std::move(context)) {
  const ucp_mem_map_params_t parameters{.field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS |
                                                      UCP_MEM_MAP_PARAM_FIELD_LENGTH |
                                                      UCP_MEM_MAP_PARAM_FIELD_MEMORY_TYPE,
                                        .address = bytes.data(),
                                        .length = bytes.size(),
                                        .memory_type = UCS_MEMORY_TYPE_HOST};
  const Complaints complaints;
  const ucs_status_t status = ucp_mem_map(context_->get(), &parameters, &handle_);
  if (status == UCS_OK) return;
  const std::string limit = rdma::explain_locked_memory(bytes.size());
  fail<Error>("UCX cannot register {} bytes: {}", bytes.size(),
              limit.empty() ? complaints.explain(status) : limit);
}

Memory::~Memory() {
  if (!context_->is_inherited()) ucp_mem_unmap(context_->get(), handle_);
}

std::string devices_in_report(const std::function<void(FILE*)>& print, std::string_view marker) {
  char* text = nullptr;
  std::size_t size = 0;
  if (const Owned<FILE, std::fclose> stream{open_memstream(&text, &size)}) print(stream.get());
  const Owned<char, std::free> report(text);
  std::istringstream lines(std::string(text, size));
  std::vector<std::string> devices;
  for (std::string line; std::getline(lines, line);) {
    const std::size_t slash = line.find('/');
    if (slash == std::string::npos || line.find(marker) == std::string::npos) continue;
    const std::size_t start = line.find_last_of(": ", slash) + 1;
    const std::size_t end = line.find(' ', slash);
    // On a lane, the number of its path follows: "0:rc_verbs/mlx5_0:1.0".
    const bool is_lane = start > 0 && line[start - 1] == ':';
    const std::string device = line.substr(start, (is_lane ? line.rfind('.', end) : end) - start);
    if (std::ranges::count(devices, device) == 0) devices.push_back(device);
  }
  return fmt::format("{}", fmt::join(devices, ", "));
}

}  // namespace gradwire::ucx
