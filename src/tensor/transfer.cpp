#include "tensor/transfer.hpp"

#include <map>

#include "base/placement.hpp"
#include "tensor/objections.hpp"
#include "tensor/tape.hpp"

namespace gradwire {

void overwrite(const Tensor& to, const Tensor& from) {
  if (to.device() == from.device()) {
    copy_into(to, from);
  } else if (to.device().is_cpu()) {
    download_checked(from.device(), {{stored_bytes(to), data_of<void>(from)}});
  } else {
    const Tensor on_host = from.detach().to(Device::cpu());
    gpu_of(to.device()).upload(data_of<void>(to), stored_bytes(on_host), stream_of(to.device()));
    note_use_of(to.device());
  }
}

std::vector<Tensor> to_host(std::span<const Tensor> tensors) {
  std::vector<Tensor> copies;
  std::map<int, std::vector<Gpu::Download>> by_gpu;
  for (const Tensor& x : tensors) {
    copies.push_back(x.device().is_cpu() ? x.detach() : make_like(x, Device::cpu()));
    if (!x.device().is_cpu())
      by_gpu[x.device().index].push_back({stored_bytes(copies.back()), data_of<void>(x)});
  }
  for (auto& [index, parts] : by_gpu) download_checked(Device::cuda(index), std::move(parts));
  return copies;
}

Tensor Tensor::copy_to(Device target) const {
  const Tensor copy = make_like(*this, target);
  overwrite(copy, *this);
  return record(copy, {*this},
                [source = device()](const Tensor& dy, Gradients& inputs) { inputs.add(0, dy.to(source)); });
}

Tensor Tensor::to(Device target) const { return target == device() ? *this : copy_to(target); }

}  // namespace gradwire
