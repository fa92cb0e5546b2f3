#pragma once

#include "kernels/kernels.hpp"

namespace gradwire::kernels::cpu {

/// Whether `a` has so many zeros that skipping them beats the dense product.
bool gains_from_zeros(const MatMul& product);

/// The product without its bias and ReLU.
void multiply_skipping_zeros(const MatMul& product);

}  // namespace gradwire::kernels::cpu
