#include "kernels/cpu/backend.hpp"

#include "kernels/cpu/bf16.hpp"
#include "kernels/cpu/conv.hpp"
#include "kernels/cpu/cores.hpp"
#include "kernels/cpu/memory.hpp"
#include "kernels/cpu/parallel.hpp"

namespace gradwire::kernels::cpu {
namespace {

class CpuBackend final : public Backend {
 public:
  std::shared_ptr<std::byte> allocate(std::size_t bytes, Stream /*stream*/) override {
    return allocate_block(bytes);
  }

  void launch(const Kernel& kernel, const Queue& queue) override {
    const ThreadLimit limit(queue.threads > 0 ? queue.threads : all_cores_);
    std::visit([](const auto& arguments) { run(arguments); }, kernel);
  }

  bool fuses_pooling(const ConvShape& shape, bool needs_dx) const override {
    return can_pool(choose_algorithm(shape, needs_dx));
  }

  bool has_bf16() const override { return has_bf16_; }

  bool gains_from_bf16(const ConvShape& shape, ConvTail tail) const override {
    const ConvAlgorithm algorithm = choose_algorithm(shape, false);
    return has_bf16_ && algorithm != ConvAlgorithm::direct &&
           !(can_pool(algorithm) && tail == ConvTail::relu_pool);
  }

 private:
  bool has_bf16_ = multiplies_bf16();
  int all_cores_ = usable_cores();
};

}  // namespace

Backend& backend() {
  // Never destroyed: other threads may still compute while the process exits.
  static auto* const instance = new CpuBackend;
  return *instance;
}

}  // namespace gradwire::kernels::cpu
