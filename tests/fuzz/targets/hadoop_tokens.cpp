// A file of Hadoop's delegation tokens.

#include <cstdlib>

#include "base/webhdfs/identity.hpp"
#include "fuzz/target.hpp"

namespace gradwire::fuzz {
namespace {

void run(std::string_view input) {
  setenv("HADOOP_TOKEN_FILE_LOCATION", file_with(input, "tokens").c_str(), 1);
  setenv("HADOOP_USER_NAME", "user", 1);
  unsetenv("GRADWIRE_HDFS_TOKEN");
  const std::string parameter =
      webhdfs::Identity({{"http://name-node.invalid:9870"}, {"cluster"}}).parameter();
  expect(parameter.find_first_of("?#&% ") == std::string::npos, "a token cannot change the request");
}

const Named target("hadoop_tokens", run);

}  // namespace
}  // namespace gradwire::fuzz
