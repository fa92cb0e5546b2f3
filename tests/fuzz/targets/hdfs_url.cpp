// A URL of HDFS.

#include "base/webhdfs/url.hpp"
#include "fuzz/target.hpp"

namespace gradwire::fuzz {
namespace {

void run(std::string_view input) {
  const webhdfs::Url url(input);
  expect(url.path.starts_with('/') && (url.path + '/').find("/../") == std::string::npos,
         "a path stays below the root");
  expect(webhdfs::escaped(url.path).find_first_of("?#& ") == std::string::npos,
         "a path cannot change the request");
  expect(webhdfs::Url(url.scheme + "://" + url.authority + url.path).path == url.path,
         "a URL survives being written");
}

const Named target("hdfs_url", run);

}  // namespace
}  // namespace gradwire::fuzz
