#pragma once

// Which of `gradwire train`'s flags suit which models.

#include <initializer_list>
#include <string_view>

#include "cli/given_flags.hpp"
#include "cli/train_arguments.hpp"

namespace gradwire::cli {

inline constexpr std::initializer_list<const char*> picture_flags{"--picture-size", "--augmentation",
                                                                  "--skip-unreadable"};

void check_flags_for(std::string_view model, const TrainArguments& arguments);

}  // namespace gradwire::cli
