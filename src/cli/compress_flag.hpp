#pragma once

#include <array>
#include <string>
#include <vector>

#include <gradwire/trainer.hpp>

#include "cli/command.hpp"

namespace gradwire::cli {

/// In the order of the enumerators.
inline constexpr std::array compression_names{"none", "bf16", "int8"};

inline void add_compress_flag(CLI::App& parser, Compression& to) {
  const auto store = [&to](const std::string& name) {
    for (std::size_t index = 0; index < compression_names.size(); ++index) {
      if (name == compression_names.at(index)) to = static_cast<Compression>(index);
    }
  };
  parser
      .add_option_function<std::string>("--compress", store,
                                        "How gradients travel between workers, for slow links")
      ->default_str("none")
      ->check(CLI::IsMember(std::vector<std::string>(compression_names.begin(), compression_names.end())));
}

}  // namespace gradwire::cli
