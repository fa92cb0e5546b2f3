#pragma once

namespace gradwire::kernels::cpu {

/// Whether this processor has instructions that multiply bfloat16, and oneDNN uses them.
bool multiplies_bf16();

}  // namespace gradwire::kernels::cpu
