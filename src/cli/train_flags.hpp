#pragma once

// Which of `gradwire train`'s flags suit which models. One that would have no effect is refused.

#include <initializer_list>
#include <string_view>

#include "cli/train_arguments.hpp"

namespace gradwire::cli {

inline constexpr std::initializer_list<const char*> picture_flags{"--picture-size", "--augment",
                                                                  "--skip-unreadable"};

/// Throws for the first of `flags` that was given. `why` follows its name.
void refuse_flags(const TrainArguments& arguments, std::initializer_list<const char*> flags,
                  std::string_view why);

void check_flags_for(std::string_view model, const TrainArguments& arguments);

}  // namespace gradwire::cli
