#include "transport/ucx/endpoint.hpp"

#include <utility>

#include "base/fail.hpp"
#include "base/thread.hpp"
#include "transport/ucx/log.hpp"

namespace gradwire::ucx {
namespace {

constexpr unsigned message_id = 0;
// Cancelling is local and takes microseconds. What is left after this ends with the worker.
constexpr std::chrono::milliseconds max_drain{100};

void check(ucs_status_t status, const Complaints& complaints, std::string_view what) {
  if (status != UCS_OK) fail<Error>("UCX cannot {}: {}", what, complaints.explain(status));
}

ucp_request_param_t parameters_for(const Buffer& buffer) {
  ucp_request_param_t parameters{};
  parameters.op_attr_mask = UCP_OP_ATTR_FIELD_MEMORY_TYPE;
  parameters.memory_type = UCS_MEMORY_TYPE_HOST;
  if (!buffer.bytes.empty()) parameters.op_attr_mask |= UCP_OP_ATTR_FIELD_MEMH;
  parameters.memh = buffer.handle;
  return parameters;
}

}  // namespace

Endpoint::Endpoint(std::shared_ptr<const Context> context, Receiver receiver)
    : context_(std::move(context)), receiver_(std::move(receiver)) {
  const SignalsBlocked inherited_by_ucx_thread;
  const Complaints complaints;
  const ucp_worker_params_t parameters{.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
                                       .thread_mode = UCS_THREAD_MODE_SERIALIZED};
  ucp_worker_h worker = nullptr;
  check(ucp_worker_create(context_->get(), &parameters, &worker), complaints, "make a worker");
  worker_.reset(worker);
  check(ucp_worker_get_efd(worker, &events_), complaints, "give a descriptor to sleep on");
  const ucp_am_handler_param_t handler{
      .field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_FLAGS |
                    UCP_AM_HANDLER_PARAM_FIELD_CB | UCP_AM_HANDLER_PARAM_FIELD_ARG,
      .id = message_id,
      .flags = UCP_AM_FLAG_WHOLE_MSG,
      .cb = on_message,
      .arg = this};
  check(ucp_worker_set_am_recv_handler(worker, &handler), complaints, "receive messages");
}

Endpoint::~Endpoint() {
  if (context_->is_inherited()) return;
  const Complaints about_what_is_cancelled(Complaints::Warnings::are_expected);
  // A drain could let the peer's request in after its endpoint has gone. Until that comes, none is needed.
  const bool awaits_request = std::exchange(caller_, std::nullopt) && is_ready_for_caller();
  if (endpoint_ != nullptr && !awaits_request) disconnect();
  worker_.reset();
}

void Endpoint::disconnect() {
  ucp_request_param_t parameters{};
  parameters.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS;
  parameters.flags = UCP_EP_CLOSE_FLAG_FORCE;
  Operation closing;
  track(closing, ucp_ep_close_nbx(std::exchange(endpoint_, nullptr), &parameters));
  const Instant deadline = Clock::now() + max_drain;
  while ((progress() || !requests_.empty()) && Clock::now() < deadline) {
  }
  for (const Request& request : requests_) {
    ucp_request_free(request.handle);
    end(*request.operation, UCS_ERR_CANCELED);
  }
}

std::string Endpoint::address() const {
  const Complaints complaints;
  ucp_worker_attr_t attributes{.field_mask = UCP_WORKER_ATTR_FIELD_ADDRESS};
  check(ucp_worker_query(worker_.get(), &attributes), complaints, "tell its address");
  const auto release = [&](ucp_address_t* address) { ucp_worker_release_address(worker_.get(), address); };
  const std::unique_ptr<ucp_address_t, decltype(release)> address(attributes.address, release);
  return {reinterpret_cast<const char*>(address.get()), attributes.address_length};
}

void Endpoint::connect(const std::string& address) {
  const auto on_error = [](void* self, ucp_ep_h, ucs_status_t status) {
    static_cast<Endpoint*>(self)->note(status);
  };
  const ucp_ep_params_t parameters{.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS |
                                                 UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE |
                                                 UCP_EP_PARAM_FIELD_ERR_HANDLER,
                                   .address = reinterpret_cast<const ucp_address_t*>(address.data()),
                                   .err_mode = UCP_ERR_HANDLING_MODE_PEER,
                                   .err_handler = {on_error, this}};
  const Complaints complaints;
  ucp_ep_h endpoint = nullptr;
  check(ucp_ep_create(worker_.get(), &parameters, &endpoint), complaints, "connect");
  endpoint_ = endpoint;
}

void Endpoint::answer(std::string address) {
  caller_ = std::move(address);
  if (context_->has_adapter()) return;
  connect(*caller_);
  const ucp_request_param_t parameters{};
  track(connecting_, ucp_ep_flush_nbx(endpoint_, &parameters));
}

void Endpoint::connect_to_caller() {
  const std::string address = *std::exchange(caller_, std::nullopt);
  try {
    if (endpoint_ == nullptr) connect(address);
  } catch (const Error& error) {
    failure_ = error.what();
  }
}

void Endpoint::send(Operation& operation, std::span<const std::byte> header, const Buffer& payload) {
  post(operation, header, payload, UCP_AM_SEND_FLAG_EAGER);
}

void Endpoint::offer(Operation& operation, std::span<const std::byte> header, const Buffer& payload) {
  post(operation, header, payload, UCP_AM_SEND_FLAG_RNDV);
}

void Endpoint::post(Operation& operation, std::span<const std::byte> header, const Buffer& payload,
                    unsigned flags) {
  if (!failure_.empty()) return end(operation, UCS_ERR_NOT_CONNECTED);
  ucp_request_param_t parameters = parameters_for(payload);
  parameters.op_attr_mask |= UCP_OP_ATTR_FIELD_FLAGS;
  parameters.flags = flags;
  track(operation, ucp_am_send_nbx(endpoint_, message_id, header.data(), header.size(), payload.bytes.data(),
                                   payload.bytes.size(), &parameters));
}

void Endpoint::fetch(Operation& operation, void* offer, const Buffer& room) {
  if (!failure_.empty()) return end(operation, UCS_ERR_NOT_CONNECTED);
  const ucp_request_param_t parameters = parameters_for(room);
  track(operation,
        ucp_am_recv_data_nbx(worker_.get(), offer, room.bytes.data(), room.bytes.size(), &parameters));
}

bool Endpoint::progress() {
  const bool had_failed = !failure_.empty();
  const unsigned events = ucp_worker_progress(worker_.get());
  if (caller_ && has_heard_) connect_to_caller();
  const std::size_t ended = std::erase_if(requests_, [&](const Request& request) {
    const ucs_status_t status = ucp_request_check_status(request.handle);
    if (status == UCS_INPROGRESS) return false;
    ucp_request_free(request.handle);
    end(*request.operation, status);
    return true;
  });
  return events > 0 || ended > 0 || had_failed == failure_.empty();
}

void Endpoint::watch(WaitSet& reasons) {
  const ucs_status_t status = ucp_worker_arm(worker_.get());
  if (status == UCS_OK) return reasons.wake_on_readable(events_);
  if (status != UCS_ERR_BUSY) note(status);
  reasons.wake_now();
}

std::string Endpoint::route() const {
  if (endpoint_ == nullptr || !failure_.empty()) return "";
  return devices_in_report([&](FILE* out) { ucp_ep_print_info(endpoint_, out); }, " lane[");
}

ucs_status_t Endpoint::on_message(void* self, const void* header, std::size_t header_bytes, void* data,
                                  std::size_t bytes, const ucp_am_recv_param_t* parameters) noexcept {
  Endpoint& endpoint = *static_cast<Endpoint*>(self);
  endpoint.has_heard_ = true;
  const bool is_offer = (parameters->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV) != 0;
  const Arrival arrival{.header = {static_cast<const std::byte*>(header), header_bytes},
                        .size = bytes,
                        .payload = is_offer ? nullptr : static_cast<const std::byte*>(data),
                        .offer = is_offer ? data : nullptr};
  if (!endpoint.receiver_(arrival) && endpoint.failure_.empty()) endpoint.failure_ = "a message is damaged";
  return is_offer ? UCS_INPROGRESS : UCS_OK;
}

void Endpoint::track(Operation& operation, ucs_status_ptr_t result) {
  if (!UCS_PTR_IS_PTR(result)) return end(operation, UCS_PTR_STATUS(result));
  operation = {.running = true};
  requests_.push_back({result, &operation});
}

void Endpoint::end(Operation& operation, ucs_status_t status) {
  operation = {.failed = status != UCS_OK};
  note(status);
}

void Endpoint::note(ucs_status_t status) {
  if (status != UCS_OK && failure_.empty()) failure_ = ucs_status_string(status);
}

}  // namespace gradwire::ucx
