#pragma once

#include <filesystem>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace pugi {
class xml_node;  // NOLINT(readability-identifier-naming)
}

namespace gradwire::webhdfs {

/// The properties in core-site.xml and hdfs-site.xml, in the folder where Hadoop's own programs look for
/// them.
class HadoopConfig {
 public:
  /// Empty if the files are not there. Throws if they are malformed.
  HadoopConfig();

  /// With "${other.name}", "${env.NAME}" and "${env.NAME:-default}" filled in. Empty if it is not set.
  [[nodiscard]] std::string get(const std::string& name) const;

  [[nodiscard]] bool is_empty() const { return values_.empty(); }
  [[nodiscard]] const std::filesystem::path& folder() const { return folder_; }

 private:
  void read(const std::filesystem::path& file, int depth);
  void read_children(const pugi::xml_node& parent, const std::filesystem::path& file, int depth);

  std::filesystem::path folder_;
  std::map<std::string, std::string> values_;
  /// The names whose values no later property replaces.
  std::set<std::string> finals_;
  int files_read_ = 0;
};

/// The items of a list with commas, without the space around them. Throws if they are too many.
std::vector<std::string> items_of(std::string_view list);

}  // namespace gradwire::webhdfs
