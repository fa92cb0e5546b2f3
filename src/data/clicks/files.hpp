#pragma once

#include <string_view>
#include <vector>

#include "base/storage.hpp"

namespace gradwire::clicks {

/// The files in `folder` whose names start with `split`, in any case, in the order of their names. It leaves
/// out what is plainly not data, and the packed twin of a file that is also there unpacked.
std::vector<storage::Path> files_of_split(const storage::Path& folder, std::string_view split);

}  // namespace gradwire::clicks
