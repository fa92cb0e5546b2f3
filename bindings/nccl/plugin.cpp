// libnccl-net-gradwire.so: the functions that NCCL calls. None blocks, and no exception leaves them.

#include <atomic>
#include <climits>
#include <cstring>
#include <mutex>

#include "base/fail.hpp"
#include "base/log.hpp"
#include "base/settings.hpp"
#include "bindings/nccl/abi.hpp"
#include "bindings/nccl/devices.hpp"
#include "bindings/nccl/meeting.hpp"

namespace gradwire::nccl {
namespace {

// NCCL learns a message's length as an int.
constexpr std::size_t max_message_bytes = std::size_t{1} << 30;

std::atomic<Logger> logger = nullptr;

// Made once, and never destroyed: NCCL's threads may still run while the process exits.
std::deque<NetDevice>& devices() {
  static auto* const found = new std::deque<NetDevice>(find_devices());
  return *found;
}

NetDevice& device_at(int index) {
  if (index < 0 || std::cmp_greater_equal(index, devices().size())) {
    fail("there is no device {}; this host has {}", index, devices().size());
  }
  return devices()[index];
}

void tell_nccl(int level, const char* text) {
  if (const Logger write = logger)
    write(level, init_and_net_subsystems, "gradwire", 0, "NET/gradwire: %s", text);
}

Result report(const std::exception& error, Result result) {
  tell_nccl(warning_level, error.what());
  return result;
}

/// Gives `function` the signature that NCCL expects.
template <auto function, class... Arguments>
Result exported(Arguments... arguments) noexcept {
  try {
    function(arguments...);
    return Result::success;
  } catch (const RemoteError& error) {
    return report(error, Result::remote_error);
  } catch (const InvalidArgument& error) {
    return report(error, Result::invalid_usage);
  } catch (const std::exception& error) {
    return report(error, Result::system_error);
  }
}

Connection& as_connection(void* connection) { return *static_cast<Connection*>(connection); }

// NCCL 2.28 crashes if this fails, so whatever can is left to the next call.
void init(Logger nccl_logger, void* /*profiler*/) { logger = nccl_logger; }

void count_devices(int* count) {
  try {
    *count = static_cast<int>(devices().size());
  } catch (const std::exception& error) {
    // NCCL overwrites its last error with one that names no cause.
    log(LogLevel::error, "NCCL's network plugin cannot start: {}", error.what());
    throw;
  }
  static std::once_flag announced;
  std::call_once(announced, [] {
    std::string summary = fmt::format("using {} on", devices().front().transport().name());
    for (const NetDevice& device : devices()) summary += " " + device.description().name;
    tell_nccl(info_level, summary.c_str());
  });
}

void describe(int index, Properties* properties) {
  const NetDevice::Description& device = device_at(index).description();
  // That depends on a kernel module, so one device answers for all, and the others can stay closed.
  const bool takes_addresses = devices().front().transport().capabilities().takes_device_addresses;
  *properties = {.name = device.name.c_str(),
                 .pci_path = device.pci_path.empty() ? nullptr : device.pci_path.c_str(),
                 .chip = device.chip,
                 .memory_kinds = host_memory | (takes_addresses ? cuda_memory : 0) |
                                 (device.takes_dma_bufs ? dma_buf_memory : 0),
                 .megabits_per_s = device.megabits_per_s,
                 .port = device.port,
                 .max_connections = 65536,
                 .max_grouped_receives = 1,
                 .merged_device_count = 1,
                 .merged_devices = {index},
                 .max_p2p_bytes = max_message_bytes,
                 .max_collective_bytes = max_message_bytes};
}

void listen(int index, void* handle, void** listener) {
  auto host = std::make_unique<Host>(device_at(index));
  std::memcpy(handle, &host->invitation(), handle_bytes);
  *listener = host.release();
}

// NCCL calls again with the same handle until there is a connection, so the attempt is kept in there.
void connect(int index, void* /*config*/, void* handle, void** connection, void** /*offload*/) {
  *connection = nullptr;
  Invitation invitation;
  std::memcpy(&invitation, handle, handle_bytes);
  std::unique_ptr<Caller> caller(std::exchange(invitation.caller, nullptr));
  std::memcpy(handle, &invitation, handle_bytes);
  if (!caller) caller = std::make_unique<Caller>(device_at(index), invitation);
  *connection = caller->poll().release();
  if (*connection != nullptr) return;
  invitation.caller = caller.release();
  std::memcpy(handle, &invitation, handle_bytes);
}

void accept(void* listener, void** connection, void** /*offload*/) {
  *connection = nullptr;
  *connection = static_cast<Host*>(listener)->poll().release();
}

void register_dma_buf(void* connection, void* data, std::size_t size, int kind, std::uint64_t offset,
                      int file, void** memory) {
  Region region{{static_cast<std::byte*>(data), size}};
  if (kind != host_memory) region = {region.bytes, file, {Device::Kind::cuda}, offset};
  NetDevice& device = as_connection(connection).device();
  *memory = &device.registry().hold(device.transport(), region);
}

void register_memory(void* connection, void* data, std::size_t size, int kind, void** memory) {
  register_dma_buf(connection, data, size, kind, 0, -1, memory);
}

void deregister_memory(void* connection, void* memory) {
  if (memory == nullptr) return;
  auto& entry = *static_cast<Registry::Entry*>(memory);
  as_connection(connection).let_go_of(entry);
  as_connection(connection).device().registry().release(entry);
}

void* start(void* connection, Connection::Action action, void* data, std::size_t size, void* memory) {
  if (size > INT_MAX) fail("a message has {} bytes; the limit is {}", size, INT_MAX);
  return as_connection(connection)
      .start(action, {static_cast<std::byte*>(data), size}, static_cast<Registry::Entry*>(memory));
}

void send(void* connection, void* data, std::size_t size, int /*tag*/, void* memory, void* /*profile*/,
          void** request) {
  *request = start(connection, Connection::Action::send, data, size, memory);
}

void receive(void* connection, int count, void** data, std::size_t* sizes, int* /*tags*/, void** memories,
             void** /*profiles*/, void** request) {
  if (count != 1) fail("NCCL grouped {} receives; the limit is 1", count);
  *request = start(connection, Connection::Action::receive, data[0], sizes[0], memories[0]);
}

// Here NCCL takes a null request to mean done, not "try later".
void flush(void* connection, int /*count*/, void** data, int* sizes, void** memories, void** request) {
  *request = nullptr;
  if (sizes[0] <= 0) return;
  *request = start(connection, Connection::Action::fence, data[0], sizes[0], memories[0]);
  if (*request == nullptr) fail("NCCL has too many requests open to flush");
}

void test(void* open_request, int* done, int* sizes) {
  auto& request = *static_cast<Connection::Request*>(open_request);
  *done = 0;
  const std::optional<std::size_t> length = request.connection->poll(request);
  *done = length ? 1 : 0;
  if (length && sizes != nullptr) sizes[0] = static_cast<int>(*length);
}

template <class Object>
void destroy(void* object) {
  delete static_cast<Object*>(object);
}

}  // namespace

extern "C" GRADWIRE_API const Plugin ncclNetPlugin_v10{.name = "gradwire",
                                                       .init = exported<init>,
                                                       .devices = exported<count_devices>,
                                                       .properties = exported<describe>,
                                                       .listen = exported<listen>,
                                                       .connect = exported<connect>,
                                                       .accept = exported<accept>,
                                                       .register_memory = exported<register_memory>,
                                                       .register_dma_buf = exported<register_dma_buf>,
                                                       .deregister_memory = exported<deregister_memory>,
                                                       .send = exported<send>,
                                                       .receive = exported<receive>,
                                                       .flush = exported<flush>,
                                                       .test = exported<test>,
                                                       .close_send = exported<destroy<Connection>>,
                                                       .close_receive = exported<destroy<Connection>>,
                                                       .close_listener = exported<destroy<Host>>};

}  // namespace gradwire::nccl
