#pragma once

#include <array>
#include <cstdint>
#include <memory>

#include <gradwire/models.hpp>

namespace gradwire {

/// Two 3 x 3 convolutions, or one between two of 1 x 1.
enum class ResidualBlock : std::uint8_t { basic, bottleneck };

/// `depths` counts the blocks of each stage.
std::unique_ptr<Module> make_resnet(ResidualBlock block, const std::array<int, 4>& depths,
                                    const ModelOptions& options);

}  // namespace gradwire
