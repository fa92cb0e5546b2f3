#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include <gradwire/communicator.hpp>

#include "benchmarks/sweep.hpp"

namespace gradwire::bench {

struct PushpullOptions : SweepOptions {
  /// As choose_device takes it.
  std::string device = "cpu";

  bool sparse = false;
  std::int64_t width = 16;
  std::int64_t rows = 10'000'000;
  /// In a request.
  std::int64_t keys = 16'384;
  /// Requests that are started at once.
  std::int64_t window = 16;
  std::string optimizer = "adagrad";
};

/// Serves or measures, by this process's role, and prints on rank 0. Throws at the end if a result was wrong.
int run_pushpull(const PushpullOptions& options);

/// One operation at one size.
struct PushpullResult {
  std::string_view operation;
  /// These three are for one request of one worker.
  std::uint64_t bytes = 0;
  double seconds = 0;
  std::uint64_t staged_bytes = 0;
  std::int64_t wrong = 0;
};

/// Prints on rank 0 alone, and keeps the total of wrong values.
class PushpullReport {
 public:
  PushpullReport(Communicator& world, const PushpullOptions& options) : world_(world), options_(options) {}

  /// For the table alone.
  void comment(const std::string& text) const;
  void head(const std::string& what, Device device, std::string_view rate, std::string_view unit) const;

  /// All workers call it together, each with its own result. `rate` is for the table, and `fields` for JSON.
  void add(PushpullResult result, Device device, double rate, const std::string& fields);

  [[nodiscard]] std::int64_t wrong() const { return wrong_; }

 private:
  void print(const std::string& line) const;

  Communicator& world_;
  const PushpullOptions& options_;
  std::int64_t wrong_ = 0;
};

void measure_dense(Communicator& world, const PushpullOptions& options, PushpullReport& report);
void measure_sparse(Communicator& world, const PushpullOptions& options, PushpullReport& report);

}  // namespace gradwire::bench
