#include "kernels/self_check.hpp"

#include <algorithm>

#include "support/catch.hpp"
#include "support/errors.hpp"

namespace gradwire::kernels {
namespace {

/// The CPU, after `tamper` has had its way with each kernel. It is skipped if that returns false.
class Tampered final : public Backend {
 public:
  explicit Tampered(std::function<bool(Kernel&)> tamper) : tamper_(std::move(tamper)) {}

  std::shared_ptr<std::byte> allocate(std::size_t bytes, Stream stream) override {
    return cpu_.allocate(bytes, stream);
  }
  void launch(const Kernel& kernel, const Queue& queue) override {
    if (Kernel changed = kernel; tamper_(changed)) cpu_.launch(changed, queue);
  }
  [[nodiscard]] bool fuses_pooling(const ConvShape& /*shape*/, bool /*needs_dx*/) const override {
    return true;
  }
  [[nodiscard]] bool has_bf16() const override { return cpu_.has_bf16(); }
  [[nodiscard]] bool gains_from_bf16(const ConvShape& /*shape*/, ConvTail /*tail*/) const override {
    return true;
  }

 private:
  Backend& cpu_ = backend_for(Device::cpu());
  std::function<bool(Kernel&)> tamper_;
};

std::string verdict_on(std::function<bool(Kernel&)> tamper) {
  Tampered backend(std::move(tamper));
  const auto upload = [](std::byte* to, std::span<const std::byte> from) { std::ranges::copy(from, to); };
  const auto download = [](std::span<std::byte> to, const std::byte* from) {
    std::copy_n(from, to.size(), to.begin());
  };
  return error_of<Error>([&] { compare_with_cpu({"the suspect", backend, {}, upload, download}); });
}

bool needs_bf16(std::size_t index) {
  return std::ranges::any_of(std::array<Kernel, 3>{MatMulBf16{}, ConvBf16{}, ConvBf16Backward{}},
                             [&](const Kernel& kernel) { return kernel.index() == index; });
}

TEST_CASE("the check on first use passes a sound back end, and misses no kernel that does nothing") {
  CHECK(verdict_on([](Kernel& /*kernel*/) { return true; }) == "no error");
  for (std::size_t idle = 0; idle < std::variant_size_v<Kernel>; ++idle) {
    CAPTURE(idle);
    if (needs_bf16(idle) && !backend_for(Device::cpu()).has_bf16()) {
      WARN("skipped: this processor has no bfloat16");
      continue;
    }
    CHECK_THAT(verdict_on([&](Kernel& kernel) { return kernel.index() != idle; }),
               has_text("the suspect fails its check"));
  }
}

TEST_CASE("the check on first use sees attention that drops other weights") {
  const bool may_round = GENERATE(false, true);
  if (may_round && !backend_for(Device::cpu()).has_bf16()) {
    WARN("skipped: this processor has no bfloat16");
    return;
  }
  const auto verdict = [&]<class Attention>(const Attention& /*type*/) {
    return verdict_on([&](Kernel& kernel) {
      auto* const attention = std::get_if<Attention>(&kernel);
      if (attention != nullptr && attention->may_round == may_round) ++attention->dropout.first_counter;
      return true;
    });
  };
  const std::string ending = may_round ? " in bf16:" : ":";
  CHECK_THAT(verdict(CausalAttention{}), has_text("in causal_attention" + ending));
  CHECK_THAT(verdict(CausalAttentionBackward{}), has_text("in causal_attention's gradient" + ending));
}

TEST_CASE("the check on first use names the op and the values") {
  const auto divides_wrongly = [](Kernel& kernel) {
    if (auto* const sum = std::get_if<Sum>(&kernel)) sum->divisor *= 1.1;
    return true;
  };
  CHECK_THAT(verdict_on(divides_wrongly), has_text("in mean: element") && has_text("where the CPU has"));

  const auto breaks = [](Kernel& kernel) {
    return std::holds_alternative<Conv>(kernel) ? throw Error("no engine") : true;
  };
  CHECK_THAT(verdict_on(breaks), has_text("in conv2d: no engine"));
}

}  // namespace
}  // namespace gradwire::kernels
