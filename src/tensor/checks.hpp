#pragma once

// Checks of an op's arguments. Each message starts with the op's name.

#include <cstdint>
#include <optional>
#include <string_view>

#include <gradwire/tensor.hpp>

#include "base/fail.hpp"
#include "kernels/requirement.hpp"

namespace gradwire {

/// The axis counted from the front.
int resolve_axis(std::string_view op, const Shape& shape, int axis);

void require_defined(std::string_view op, const Tensor& x);
void require_float(std::string_view op, const Tensor& x);

/// `role` and `axes` are for the message: "the weight", "[out, in]".
void require_axes(std::string_view op, const Tensor& x, int count, std::string_view role,
                  std::string_view axes);

void require_same_device(std::string_view op, const Tensor& a, const Tensor& b);

/// `vector` is absent, or float32 [extent] on the device of `x`. `role` is for the message: "the bias".
void require_vector(std::string_view op, const Tensor& vector, std::int64_t extent, std::string_view role,
                    const Tensor& x);

void require_probability(std::string_view op, float probability);

/// Integers from 0 to `limit`, exclusive, as a row-major int64 tensor. `role` is a label or an index.
Tensor checked_indices(const char* op, const Tensor& indices, std::int64_t limit,
                       kernels::Requirement::Kind role, std::optional<std::int64_t> ignored = {});

inline bool is_integer(DType dtype) { return dtype != DType::float32 && dtype != DType::float64; }

}  // namespace gradwire
