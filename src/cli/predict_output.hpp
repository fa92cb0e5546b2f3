#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "base/storage.hpp"

namespace gradwire::cli {

/// Standard output, or a file that appears whole or not at all. A process has at most one.
class Output {
 public:
  /// "-" is standard output, and so is any path to it. Other links are followed, and stay. Refuses a file
  /// that holds anything but predictions. From now on, SIGTERM and SIGINT remove the unfinished file as they
  /// end the process.
  explicit Output(const std::string& file);

  void write(std::string_view text);
  void finish();

 private:
  std::unique_ptr<storage::OutputFile> file_;
};

}  // namespace gradwire::cli
