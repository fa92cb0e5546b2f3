#include "tensor/ops/factor.hpp"

#include "tensor/context.hpp"

namespace gradwire {

bool multiplies_in_bf16(Device device) { return context().precision == Precision::bf16 && has_bf16(device); }

template <>
Factor<float>::Factor(const Tensor& x) : elements_(x.detach()) {}

template <>
Factor<BFloat16>::Factor(const Tensor& x)
    : elements_(Tensor::empty({x.shape().elements(), sizeof(BFloat16)}, DType::uint8, x.device())) {
  launch(x.device(), kernels::RoundToBf16{x.shape().elements(), data_of(x), data_of<BFloat16>(elements_)});
}

}  // namespace gradwire
