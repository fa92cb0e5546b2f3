#pragma once

// Ways out of a Trainer's wait for a slow Dataset or DataStream.

#include <functional>

#include <gradwire/export.hpp>

namespace gradwire {

/// While it lives, this thread calls `poll` about ten times a second when it waits for data. What `poll`
/// throws counts as the dataset's failure.
class GRADWIRE_API DataWaitScope {
 public:
  explicit DataWaitScope(std::function<void()> poll);
  ~DataWaitScope();
  DataWaitScope(const DataWaitScope&) = delete;
  DataWaitScope& operator=(const DataWaitScope&) = delete;

 private:
  std::function<void()> outer_;
};

/// In `Dataset::get` or `DataStream::Reader::next`: whether the Trainer now waits only for this call to end,
/// and will drop whatever it returns or throws.
GRADWIRE_API bool is_data_unwanted();

}  // namespace gradwire
