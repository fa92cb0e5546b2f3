#include "tensor/objections.hpp"

#include <cstring>
#include <utility>

#include <gradwire/context.hpp>

#include "base/dtype.hpp"
#include "base/fail.hpp"
#include "base/placement.hpp"
#include "tensor/impl.hpp"

namespace gradwire {
namespace {

using kernels::Objection;
using kernels::Requirement;

/// A GPU that this thread has used, and where its checks there file their objection.
struct Docket {
  Device device;
  std::shared_ptr<std::byte> memory;
  /// A check was queued since it was last read.
  bool is_open = false;
  /// It may hold an objection that has been dealt with.
  bool is_stale = true;
};

// Behind a pointer, since the destructors of statics may use a GPU after the thread's own have run.
thread_local std::vector<Docket>* own_dockets = nullptr;

struct Reaper {
  ~Reaper() { delete std::exchange(own_dockets, nullptr); }
  void arm() const {}
};
thread_local const Reaper reaper;

std::span<Docket> dockets() { return own_dockets != nullptr ? std::span(*own_dockets) : std::span<Docket>{}; }

Docket& docket_for(Device device) {
  for (Docket& docket : dockets()) {
    if (docket.device == device) return docket;
  }
  reaper.arm();
  if (own_dockets == nullptr) own_dockets = new std::vector<Docket>;
  return own_dockets->emplace_back(Docket{device});
}

[[noreturn]] void raise(const Objection& objection) {
  const std::string value = visit_dtype(objection.dtype, [&]<class T>() {
    T element{};
    std::memcpy(&element, &objection.bits, sizeof element);
    return fmt::format("{}", element);
  });
  const Requirement& broken = objection.requirement;
  switch (broken.kind) {
    case Requirement::Kind::probability:
      fail("{}: the target {} is not a probability from 0 to 1", broken.op, value);
    case Requirement::Kind::fits:
      fail("{}: {} does not fit in {}", broken.op, value, to_string(broken.target));
    default:
      fail("{}: {} {} is out of range: it must be from 0 to {}", broken.op,
           broken.kind == Requirement::Kind::label ? "label" : "index", value,
           static_cast<std::int64_t>(broken.under) - 1);
  }
}

}  // namespace

void note_use_of(Device gpu) { docket_for(gpu); }

void require_values(const Tensor& x, const Requirement& requirement) {
  const auto check = [&](Objection* objection) {
    launch(x.device(),
           kernels::Check{requirement, x.shape().elements(), x.dtype(), data_of<void>(x), objection});
  };
  if (x.device().is_cpu()) {
    Objection objection{};
    check(&objection);
    if (objection.filed != 0) raise(objection);
    return;
  }
  Docket& docket = docket_for(x.device());
  Gpu& gpu = gpu_of(x.device());
  const Stream stream = stream_of(x.device());
  if (!docket.memory) docket.memory = gpu.allocate(sizeof(Objection), stream);
  if (std::exchange(docket.is_stale, false)) gpu.clear(docket.memory.get(), sizeof(Objection), stream);
  docket.is_open = true;
  check(reinterpret_cast<Objection*>(docket.memory.get()));
}

void download_checked(Device device, std::vector<Gpu::Download> parts) {
  Docket& docket = docket_for(device);
  Objection objection{};
  if (docket.is_open)
    parts.push_back({std::as_writable_bytes(std::span(&objection, 1)), docket.memory.get()});
  gpu_of(device).download(parts, stream_of(device));
  docket.is_open = false;
  if (objection.filed == 0) return;
  docket.is_stale = true;
  raise(objection);
}

void raise_objections() {
  for (const Docket& docket : dockets()) {
    if (docket.is_open) download_checked(docket.device, {});
  }
}

void forget_objections() noexcept {
  for (Docket& docket : dockets()) docket.is_stale |= std::exchange(docket.is_open, false);
}

void synchronize() {
  if (!current_device().is_cpu()) note_use_of(current_device());  // for the program's own kernels
  for (const Docket& docket : dockets()) download_checked(docket.device, {});
}

}  // namespace gradwire
