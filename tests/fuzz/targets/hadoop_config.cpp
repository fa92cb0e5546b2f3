// Hadoop's core-site.xml, and files 1, 2 and so on for it to include. No name node is contacted.

#include <cstdlib>
#include <pugixml.hpp>

#include "base/webhdfs/name_nodes.hpp"
#include "fuzz/target.hpp"

namespace gradwire::fuzz {
namespace {

bool includes_from_elsewhere(std::string_view xml) {
  pugi::xml_document document;
  document.load_buffer(xml.data(), xml.size());
  return !document
              .find_node([](const pugi::xml_node node) {
                const std::string_view file = node.attribute("href").value();
                return file.find('/') != std::string_view::npos || file.ends_with("..");
              })
              .empty();
}

void run(std::string_view input) {
  std::vector<std::string_view> files = split(input);
  files.resize(8, "<configuration/>");
  for (std::size_t number = 0; number < files.size(); ++number) {
    if (includes_from_elsewhere(files[number])) return;
    const auto file = file_with(files[number], number == 0 ? "core-site.xml" : std::to_string(number));
    setenv("HADOOP_CONF_DIR", file.parent_path().c_str(), 1);
  }
  unsetenv("GRADWIRE_HDFS_NAME_NODES");
  const webhdfs::NameNodes nodes = webhdfs::find_name_nodes(webhdfs::Url("hdfs:///"));
  expect(!nodes.origins.empty(), "there is a name node");
  for (const std::string& origin : nodes.origins)
    expect(webhdfs::is_authority(origin.substr(origin.find("//") + 2)), "a name node is a host and a port");
}

const Named target("hadoop_config", run);

}  // namespace
}  // namespace gradwire::fuzz
