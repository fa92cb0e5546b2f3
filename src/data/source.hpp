#pragma once

#include <memory>
#include <string>

#include <gradwire/data.hpp>

namespace gradwire {

/// Either kind of data, read in one way: a Dataset is a stream of one chunk. It does not own the data.
class Source {
 public:
  Source(const Dataset& dataset) : dataset_(&dataset) {}
  Source(const DataStream& stream) : stream_(&stream) {}

  /// Null for a stream.
  [[nodiscard]] const Dataset* dataset() const { return dataset_; }

  [[nodiscard]] std::unique_ptr<DataStream::Reader> open(const DataStream::Pass& pass) const;
  [[nodiscard]] std::string signature() const { return stream_ != nullptr ? stream_->signature() : ""; }

 private:
  const Dataset* dataset_ = nullptr;
  const DataStream* stream_ = nullptr;
};

}  // namespace gradwire
