#pragma once

#include <gradwire/models.hpp>

namespace gradwire {

/// The most of each size, in a program and in a model folder alike.
inline constexpr GptOptions largest_gpt{.vocabulary = 1 << 24,
                                        .length = 1 << 24,
                                        .width = 1 << 16,
                                        .heads = 1 << 16,
                                        .layers = 1 << 10,
                                        .hidden = 1 << 18};

}  // namespace gradwire
