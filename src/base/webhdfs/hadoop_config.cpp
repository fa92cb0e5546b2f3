#include "base/webhdfs/hadoop_config.hpp"

#include <algorithm>
#include <pugixml.hpp>

#include "base/fail.hpp"
#include "base/settings.hpp"

namespace gradwire::webhdfs {
namespace {

constexpr int most_levels = 32;         // of files and <configuration> elements together
constexpr int most_substitutions = 20;  // as in Hadoop
constexpr int most_files = 64;
constexpr std::uintmax_t most_file_bytes = 16 << 20;
constexpr std::size_t most_items = 256;

std::filesystem::path find_folder() {
  if (const auto folder = environment("HADOOP_CONF_DIR")) return *folder;
  if (const auto home = environment("HADOOP_HOME")) return std::filesystem::path(*home) / "etc/hadoop";
  return "/etc/hadoop/conf";
}

/// Since Hadoop 3 it may be an attribute.
std::string field_of(const pugi::xml_node& property, const char* name) {
  return property.child(name).text().as_string(property.attribute(name).value());
}

/// Of "NAME", "NAME:-default" or "NAME-default".
std::optional<std::string> from_environment(const std::string& variable) {
  const std::size_t dash = variable.find('-');
  std::optional<std::string> value = environment(variable.substr(0, variable.find_first_of(":-")).c_str());
  return value || dash == std::string::npos ? value : variable.substr(dash + 1);
}

}  // namespace

HadoopConfig::HadoopConfig() : folder_(find_folder()) {
  for (const char* name : {"core-site.xml", "hdfs-site.xml"}) read(folder_ / name, 0);
}

void HadoopConfig::read(const std::filesystem::path& file, int depth) {
  if (++files_read_ > most_files)
    fail("the configuration in {} has more than {} files", folder_.string(), most_files);
  // The size of a pipe or a folder is an error, and then the largest number.
  if (std::error_code error; exists(file, error) && file_size(file, error) > most_file_bytes)
    fail("{} must be a file of at most {} bytes", file.string(), most_file_bytes);
  pugi::xml_document document;
  const pugi::xml_parse_result result =
      document.load_file(file.c_str(), pugi::parse_default | pugi::parse_trim_pcdata);
  if (result.status == pugi::status_file_not_found) return;
  if (!result) fail("{} is not sound XML at byte {}: {}", file.string(), result.offset, result.description());
  read_children(document, file, depth);
}

void HadoopConfig::read_children(const pugi::xml_node& parent, const std::filesystem::path& file, int depth) {
  if (depth > most_levels) fail("{} includes itself, or nests more than {} deep", file.string(), most_levels);
  for (const pugi::xml_node node : parent.children()) {
    const std::string_view tag = node.name();
    if (tag == "property") {
      const std::string name = field_of(node, "name");
      const std::string value = field_of(node, "value");
      if (!value.empty() && !finals_.contains(name)) values_[name] = value;
      if (field_of(node, "final") == "true") finals_.insert(name);
    } else if (tag == "configuration") {
      read_children(node, file, depth + 1);
    } else if (tag.ends_with(":include")) {
      constexpr std::string_view scheme = "file:";
      std::string_view other = node.attribute("href").value();
      if (other.starts_with(scheme)) other.remove_prefix(scheme.size());
      read(file.parent_path() / other, depth + 1);
    }
  }
}

std::string HadoopConfig::get(const std::string& name) const {
  const auto raw = [&](const std::string& key) {
    const auto found = values_.find(key);
    return found == values_.end() ? std::nullopt : std::optional(found->second);
  };
  std::string value = raw(name).value_or("");
  for (int round = 0; round < most_substitutions; ++round) {
    const std::size_t start = value.rfind("${");
    const std::size_t end = value.find('}', start);
    if (end == std::string::npos) return value;
    const std::string variable = value.substr(start + 2, end - start - 2);
    const auto filling = variable.starts_with("env.") ? from_environment(variable.substr(4)) : raw(variable);
    if (!filling) fail("{} in {} uses ${{{}}}, which is not set", name, folder_.string(), variable);
    value.replace(start, end + 1 - start, *filling);
  }
  fail("{} in {} is defined by itself", name, folder_.string());
}

std::vector<std::string> items_of(std::string_view list) {
  std::vector<std::string> items;
  while (!list.empty()) {
    const std::string_view item = list.substr(0, list.find_first_of(", \t\r\n"));
    list.remove_prefix(std::min(item.size() + 1, list.size()));
    if (!item.empty()) items.emplace_back(item);
    if (items.size() > most_items)
      fail("a list of name nodes or services, from {} on, has more than {}", items[0], most_items);
  }
  return items;
}

}  // namespace gradwire::webhdfs
