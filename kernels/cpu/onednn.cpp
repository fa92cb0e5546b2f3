#include "kernels/cpu/onednn.hpp"

#include "kernels/cpu/memory.hpp"
#include "kernels/cpu/signal_shield.hpp"

namespace gradwire::kernels::cpu {

using dnnl::memory;

OneDnn::OneDnn() { attributes_.set_scratchpad_mode(dnnl::scratchpad_mode::user); }

const dnnl::engine& OneDnn::engine() {
  // Never destroyed, like the back end.
  static const auto* const instance = new dnnl::engine(dnnl::engine::kind::cpu, 0);
  return *instance;
}

void OneDnn::accumulate() {
  dnnl::post_ops tail;
  tail.append_sum();
  attributes_.set_post_ops(tail);
}

memory OneDnn::wrap(const memory::desc& layout, const void* data) {
  return {layout, engine(), const_cast<void*>(data)};  // NOLINT(*-const-cast): oneDNN has no const memory
}

memory OneDnn::scratch(const memory::desc& layout) {
  return {layout, engine(), blocks_.emplace_back(allocate_block(layout.get_size())).get()};
}

void OneDnn::reorder(const memory& from, const memory& to) {
  execute(dnnl::reorder::primitive_desc(from, to, attributes_), {{DNNL_ARG_FROM, from}, {DNNL_ARG_TO, to}});
}

void OneDnn::execute(const dnnl::primitive_desc_base& plan, std::unordered_map<int, memory> arguments) {
  std::erase_if(arguments, [](const auto& argument) { return argument.second.get_desc().is_zero(); });
  arguments.emplace(DNNL_ARG_SCRATCHPAD, scratch(plan.scratchpad_desc()));
  const dnnl::primitive primitive(plan.get());
  const SignalShield shield;  // some convolutions are products
  primitive.execute(stream_, arguments);
  stream_.wait();
}

}  // namespace gradwire::kernels::cpu
