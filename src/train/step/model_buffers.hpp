#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <gradwire/communicator.hpp>
#include <gradwire/module.hpp>

namespace gradwire::train {

/// A model's buffers, which each rank's ops change in place, and on which the ranks then agree.
///
/// A buffer becomes the mean of those ranks that have changed it since they last met, by their samples. One
/// that none has changed keeps its bits. Means are of values, and not of changes to a stale value: those
/// would overshoot, down to a negative variance.
///
/// A step is `begin`, `read`, and `keep` or `undo`. A meeting is `average` or `take_mean`, and then `adopt`.
/// Without buffers none of them does anything.
class ModelBuffers {
 public:
  /// Moves them into one arena, so that a copy of all is one kernel.
  ModelBuffers(std::vector<NamedTensor> buffers, Device device);

  [[nodiscard]] std::span<const NamedTensor> named() const { return buffers_; }

  /// Gives every rank those of rank 0. All ranks call it together.
  void spread(Communicator& world);

  /// Takes them as they are for agreed, since the caller has made them the same on all ranks.
  void accept();

  void begin();

  /// Fetches them from the device. Returns the name of one in which a number has ceased to be finite.
  std::optional<std::string> read();

  /// The step counts, with this weight.
  void keep(double samples);

  /// Puts them back as they were at `begin`, unless the step was kept.
  void undo();

  /// Returns the `terms` of what was `read`, with this weight, and puts them back as they were at `begin`.
  /// The step goes on.
  [[nodiscard]] std::vector<double> rewind(double samples);

  /// Makes the ranks' mean the agreed value. All ranks call it together.
  void average(Communicator& world);

  /// The same in two halves, for a caller that adds up the ranks' terms in the background.
  [[nodiscard]] std::vector<double> terms() const { return terms_of(own_, samples_); }
  void take_mean(std::span<const double> sums);

  /// Gives the model the agreed values.
  void adopt();

  /// On the host. No step changes it before `average` or `take_mean`.
  [[nodiscard]] Tensor agreed(std::size_t buffer) const { return part_of(agreed_, buffer); }

 private:
  [[nodiscard]] Tensor part_of(const Tensor& arena, std::size_t buffer) const;
  [[nodiscard]] std::span<std::byte> bytes_of(const Tensor& arena, std::size_t buffer) const;
  template <class T>
  [[nodiscard]] std::span<T> values_of(const Tensor& arena, std::size_t buffer) const;

  void attach();
  /// For each buffer, the weight of these values in its mean.
  [[nodiscard]] std::vector<double> weights_of(const Tensor& values, double samples) const;
  [[nodiscard]] std::vector<double> terms_of(const Tensor& values, double samples) const;
  void append_terms(const Tensor& values, std::size_t buffer, double weight,
                    std::vector<double>& terms) const;
  /// Returns the sums that follow the buffer's.
  std::span<const double> take_mean(std::size_t buffer, double weight, std::span<const double> sums);

  std::vector<NamedTensor> buffers_;
  std::vector<std::size_t> offsets_;

  // Arenas of bytes on the device: the model's memory, and what it held at `begin`.
  Tensor live_;
  Tensor before_;
  // And on the host: at the last meeting, at `read`, after this rank's last step that counts, and the mean.
  Tensor base_;
  Tensor read_;
  Tensor own_;
  Tensor agreed_;

  /// This rank's since the last meeting.
  double samples_ = 0;
  bool is_in_step_ = false;
};

}  // namespace gradwire::train
