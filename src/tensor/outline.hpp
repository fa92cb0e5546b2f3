#pragma once

// An outline is a tensor with a shape and a dtype, and no memory. A model made of outlines costs nothing
// whatever its size, so it can be compared with a file first, and then take that file's tensors as its own.

#include <gradwire/tensor.hpp>

namespace gradwire {

/// On the CPU. No op may be given it.
GRADWIRE_API Tensor outline(const Shape& shape, DType dtype = DType::float32);

/// Gives an outline, and all its handles, the memory of `values`: a row-major CPU tensor of its kind.
void fill_in(const Tensor& outline, const Tensor& values);

/// While it lives, `Tensor::zeros`, `full`, `uniform`, `normal` and `clone` give this thread outlines.
class Outlining {
 public:
  Outlining();
  ~Outlining();
  Outlining(const Outlining&) = delete;
  Outlining& operator=(const Outlining&) = delete;

  static bool is_on();

 private:
  bool was_on_;
};

}  // namespace gradwire
