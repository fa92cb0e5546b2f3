#include "transport/verbs/diagnosis.hpp"

#include <fmt/core.h>

#include <string_view>

#include "base/settings.hpp"

namespace gradwire::verbs {
namespace {

struct Advice {
  std::string_view symptom;
  std::string cause_and_step;
};

constexpr const char* run_doctor = "Run `gradwire doctor` on both hosts";
constexpr const char* read_kernel_log = "Look at `dmesg` on both hosts";
constexpr const char* read_own_kernel_log = "Look at `dmesg` on the first host";

Advice advise(std::string_view symptom, std::string_view cause, std::string_view step) {
  return {symptom, fmt::format("{}. {}", cause, step)};
}

std::string_view why_packets_vanish(const Path& path) {
  if (!path.near.port.is_ethernet) {
    return "A cable or switch may be down, or the ports may lie in different subnets or partitions";
  }
  if (path.near.gid.kind == rdma::Gid::Kind::roce_v1) {
    return "A cable or switch may be down, or a router may lie between them, which RoCE v1 cannot cross";
  }
  return "A firewall or switch may drop UDP port 4791, a cable may be down, or the addresses may have no "
         "route";
}

Advice advice_on(ibv_wc_status status, const Path& path) {
  switch (status) {
    case IBV_WC_RETRY_EXC_ERR:
    case IBV_WC_RESP_TIMEOUT_ERR:
      return advise("RDMA retries were exhausted", why_packets_vanish(path),
                    fmt::format("{}; if the fabric is only congested, raise {}", run_doctor,
                                name_of(Setting::retry_timeout)));
    case IBV_WC_RNR_RETRY_EXC_ERR:
      return advise("the receiver had no buffer ready", "Its adapter has lost receives, or is overloaded",
                    read_kernel_log);
    case IBV_WC_WR_FLUSH_ERR:
      return advise("RDMA work was flushed", "The adapter has put the connection into its error state",
                    read_kernel_log);
    case IBV_WC_LOC_QP_OP_ERR:
      return advise("the adapter could not carry out a request",
                    "Its port may have lost its link or its address", run_doctor);
    case IBV_WC_LOC_PROT_ERR:
    case IBV_WC_LOC_ACCESS_ERR:
    case IBV_WC_MW_BIND_ERR:
      return advise("the adapter could not reach local memory",
                    "An IOMMU or PCIe access control may block it, or the memory was freed",
                    read_own_kernel_log);
    case IBV_WC_REM_ACCESS_ERR:
      return advise("the receiver refused a write", "It has freed the memory, as happens when it shuts down",
                    "Look for an earlier error on the second host");
    case IBV_WC_LOC_LEN_ERR:
    case IBV_WC_REM_INV_REQ_ERR:
    case IBV_WC_BAD_RESP_ERR:
      return advise("an RDMA packet was not what its receiver expected",
                    "The ports' MTUs may have changed, or the fabric damages packets", run_doctor);
    case IBV_WC_REM_OP_ERR:
    case IBV_WC_REM_ABORT_ERR:
      return advise("the receiver's adapter could not finish a transfer",
                    "It may be unable to reach its memory, or the process is shutting down",
                    "Look at `dmesg` on the second host");
    default:
      return advise("the adapter reported an error", "Its firmware or driver has failed",
                    read_own_kernel_log);
  }
}

Advice advice_on(ibv_event_type event) {
  switch (event) {
    case IBV_EVENT_PORT_ERR:
      return advise("the first port went down",
                    "Its cable, switch port or network interface has lost the link",
                    "Check them; transfers go on if it returns in time");
    case IBV_EVENT_PORT_ACTIVE:
      return advise("the first port came up", "Its link is back", "If this repeats, check its cable");
    case IBV_EVENT_LID_CHANGE:
      return advise("the first port got a new LID", "A subnet manager has renumbered the fabric",
                    "Peers still send to the old one, so restart the job");
    case IBV_EVENT_PKEY_CHANGE:
      return advise("the first port's partitions changed", "The subnet manager was reconfigured",
                    "If transfers fail, check that both ports still share a partition");
    case IBV_EVENT_GID_CHANGE:
      return advise("the first port's GID table changed",
                    "An address was added to or removed from its interface",
                    "If it was the one in use, restart the job");
    case IBV_EVENT_SM_CHANGE:
    case IBV_EVENT_CLIENT_REREGISTER:
      return advise("the subnet manager changed", "It was restarted, or a standby took over",
                    "If this repeats, read its log");
    case IBV_EVENT_DEVICE_FATAL:
      return advise("the first adapter failed", "It was reset or removed, or its firmware crashed",
                    read_own_kernel_log);
    case IBV_EVENT_QP_ACCESS_ERR:
    case IBV_EVENT_QP_REQ_ERR:
      return advise("the first adapter refused a request of the peer",
                    "It was for memory that is not open to it, or the fabric damages packets", run_doctor);
    default:
      return advise("the first adapter reported on a queue", "Its firmware or driver has met a problem",
                    read_own_kernel_log);
  }
}

}  // namespace

Gravity gravity_of(ibv_event_type event) {
  switch (event) {
    case IBV_EVENT_DEVICE_FATAL:
    case IBV_EVENT_CQ_ERR:
    case IBV_EVENT_QP_FATAL:
    case IBV_EVENT_QP_ACCESS_ERR:
    case IBV_EVENT_QP_REQ_ERR:
      return Gravity::fatal;
    case IBV_EVENT_PORT_ERR:
    case IBV_EVENT_LID_CHANGE:
    case IBV_EVENT_PKEY_CHANGE:
      return Gravity::disruptive;
    default:
      return Gravity::routine;
  }
}

std::string explain_event(ibv_event_type event, const Path& path) {
  const Advice advice = advice_on(event);
  return fmt::format("{}, {} (event: {}). {}", path.text(), advice.symptom, ibv_event_type_str(event),
                     advice.cause_and_step);
}

std::string explain_status(ibv_wc_status status, std::uint32_t vendor_error, const Path& path) {
  const Advice advice = advice_on(status, path);
  return fmt::format("{}, {} (status {}: {}{}). {}", path.text(), advice.symptom, static_cast<int>(status),
                     ibv_wc_status_str(status),
                     vendor_error == 0 ? "" : fmt::format("; vendor error {:#x}", vendor_error),
                     advice.cause_and_step);
}

std::string explain_silence(Duration waited, const Path& path) {
  return fmt::format("{}, no RDMA packet has been acknowledged for {:.1f} s. {}", path.text(),
                     to_seconds(waited), advice_on(IBV_WC_RETRY_EXC_ERR, path).cause_and_step);
}

std::string explain_no_route(const std::string& cause, const Path& path) {
  return fmt::format(
      "{}, there is no route ({}). The addresses may lie in networks that are not joined. Check "
      "with `ping`, or choose others with {} and {}",
      path.text(), cause, name_of(Setting::hca), name_of(Setting::gid_index));
}

std::string explain_lost_probe(bool small_one_passed, const Path& path) {
  if (small_one_passed) {
    return fmt::format(
        "{}, small RDMA packets pass but those of {} bytes do not. A switch or router on the way may "
        "have a smaller MTU than the ports. Raise it there, or lower it on the ports",
        path.text(), path.mtu());
  }
  return fmt::format("{}, RDMA packets do not pass, although TCP works. {}. {}", path.text(),
                     why_packets_vanish(path), run_doctor);
}

}  // namespace gradwire::verbs
