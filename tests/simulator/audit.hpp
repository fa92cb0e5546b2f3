#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "cluster/council/council.hpp"

namespace gradwire::simulator {

/// One step's gradient. A batch that is computed again in another era gives another one.
struct Update {
  std::int64_t batch;
  std::uint32_t era;

  bool operator==(const Update&) const = default;
};

/// A model is the updates that have gone into it.
using Weights = std::vector<Update>;

/// Sees all that the processes of an elastic job do, which none of them can, and notes the first breach.
class Audit {
 public:
  void see_view(const wire::View& view);
  /// A process begins to train in an era.
  void see_start(int process, std::uint32_t era, const Weights& weights);
  /// It has just applied the last of these updates.
  void see_step(int process, const Weights& weights);
  void object(const std::string& text);

  [[nodiscard]] const wire::View& latest_view() const { return views_.rbegin()->second; }
  /// Empty if there was none.
  [[nodiscard]] const std::string& breach() const { return breach_; }

 private:
  std::map<std::uint32_t, wire::View> views_;
  /// The latest era in which any process has begun to train, and its first batch.
  Update reign_{0, 0};
  /// The updates that some process has built on. Only the one after them may yet be lost and repeated.
  Weights settled_;
  /// By process, the most updates that it has held.
  std::map<int, std::size_t> held_;
  std::string breach_;
};

}  // namespace gradwire::simulator
