#include "train/step/model_buffers.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <type_traits>
#include <utility>

#include "base/dtype.hpp"
#include "base/placement.hpp"
#include "tensor/backward.hpp"
#include "tensor/impl.hpp"
#include "tensor/transfer.hpp"

namespace gradwire::train {
namespace {

constexpr std::size_t line_bytes = 64;

bool same_bytes(std::span<const std::byte> a, std::span<const std::byte> b) {
  return a.empty() || std::memcmp(a.data(), b.data(), a.size()) == 0;
}

void copy_bytes(const Tensor& to, const Tensor& from) { std::ranges::copy(from.bytes(), to.bytes().begin()); }

// An integer travels as its change, since a double cannot hold all 64 bits.

template <class T>
double term_of(T value, T base) {
  if constexpr (std::is_floating_point_v<T>)
    return value;
  else
    return static_cast<std::int64_t>(static_cast<std::uint64_t>(value) - static_cast<std::uint64_t>(base));
}

template <class T>
T value_of(double mean, T base) {
  if constexpr (std::is_floating_point_v<T>)
    return static_cast<T>(mean);
  else
    return static_cast<T>(static_cast<std::uint64_t>(base) + static_cast<std::uint64_t>(std::llround(mean)));
}

/// An infinity that a mask has always had is sound.
template <class T>
bool is_sound(T value, T base) {
  return std::isfinite(value) || value == base || (std::isnan(value) && std::isnan(base));
}

}  // namespace

ModelBuffers::ModelBuffers(std::vector<NamedTensor> buffers, Device device) : buffers_(std::move(buffers)) {
  if (buffers_.empty()) return;
  std::size_t bytes = 0;
  for (const NamedTensor& buffer : buffers_) {
    offsets_.push_back(bytes);
    bytes += (stored_bytes(buffer.tensor).size() + line_bytes - 1) / line_bytes * line_bytes;
  }
  const Shape shape{static_cast<std::int64_t>(bytes)};
  for (Tensor* arena : {&live_, &before_}) *arena = Tensor::zeros(shape, DType::uint8, device);
  for (Tensor* arena : {&base_, &read_, &own_, &agreed_})
    *arena = Tensor::zeros(shape, DType::uint8, Device::cpu());
  attach();
}

Tensor ModelBuffers::part_of(const Tensor& arena, std::size_t buffer) const {
  const Tensor& like = buffers_[buffer].tensor;
  const Storage& whole = *impl_of(arena).storage;
  return make_tensor_at({{whole.memory, bytes_of(arena, buffer).data()}, whole.device}, like.shape(),
                        like.dtype());
}

std::span<std::byte> ModelBuffers::bytes_of(const Tensor& arena, std::size_t buffer) const {
  const Tensor& like = buffers_[buffer].tensor;
  return stored_bytes(arena).subspan(offsets_[buffer], like.shape().elements() * size_of(like.dtype()));
}

template <class T>
std::span<T> ModelBuffers::values_of(const Tensor& arena, std::size_t buffer) const {
  const std::span<std::byte> bytes = bytes_of(arena, buffer);
  return {reinterpret_cast<T*>(bytes.data()), bytes.size() / sizeof(T)};
}

/// Another Trainer of the same model may have taken them.
void ModelBuffers::attach() {
  for (std::size_t index = 0; index < buffers_.size(); ++index) {
    const Tensor& buffer = buffers_[index].tensor;
    if (data_of<std::byte>(buffer) != bytes_of(live_, index).data())
      move_values(buffer, part_of(live_, index));
  }
}

void ModelBuffers::spread(Communicator& world) {
  if (buffers_.empty()) return;
  const std::span<std::byte> bytes = stored_bytes(live_);
  world.broadcast({bytes.data(), bytes.size(), DType::uint8, live_.device()}, 0, stream_of(live_.device()));
  accept();
}

void ModelBuffers::accept() {
  if (buffers_.empty()) return;
  overwrite(own_, live_);
  copy_bytes(agreed_, own_);
  adopt();
}

void ModelBuffers::begin() {
  if (buffers_.empty()) return;
  attach();
  copy_into(before_, live_);
  is_in_step_ = true;
}

std::optional<std::string> ModelBuffers::read() {
  if (buffers_.empty()) return std::nullopt;
  overwrite(read_, live_);
  for (std::size_t index = 0; index < buffers_.size(); ++index) {
    const auto is_sound_after = [&](const Tensor& earlier) {
      return visit_dtype(buffers_[index].tensor.dtype(), [&]<class T> {
        return std::ranges::equal(values_of<T>(read_, index), values_of<T>(earlier, index), is_sound<T>);
      });
    };
    // The second may wait for a GPU. It has what the program has written between the steps.
    if (!is_sound_after(own_) && !is_sound_after(before_.to(Device::cpu()))) return buffers_[index].name;
  }
  return std::nullopt;
}

void ModelBuffers::keep(double samples) {
  if (!std::exchange(is_in_step_, false)) return;
  std::swap(own_, read_);
  samples_ += samples;
}

void ModelBuffers::undo() {
  if (std::exchange(is_in_step_, false)) copy_into(live_, before_);
}

std::vector<double> ModelBuffers::rewind(double samples) {
  copy_into(live_, before_);
  return terms_of(read_, samples);
}

std::vector<double> ModelBuffers::weights_of(const Tensor& values, double samples) const {
  std::vector<double> weights(buffers_.size());
  for (std::size_t index = 0; index < buffers_.size(); ++index)
    weights[index] = same_bytes(bytes_of(values, index), bytes_of(base_, index)) ? 0 : samples;
  return weights;
}

void ModelBuffers::append_terms(const Tensor& values, std::size_t buffer, double weight,
                                std::vector<double>& terms) const {
  const std::size_t first = terms.size();
  terms.resize(first + buffers_[buffer].tensor.shape().elements());
  if (weight == 0) return;
  visit_dtype(buffers_[buffer].tensor.dtype(), [&]<class T> {
    std::ranges::transform(values_of<T>(values, buffer), values_of<T>(base_, buffer), terms.data() + first,
                           [&](T value, T base) { return weight * term_of(value, base); });
  });
}

std::span<const double> ModelBuffers::take_mean(std::size_t buffer, double weight,
                                                std::span<const double> sums) {
  if (weight > 0) {
    visit_dtype(buffers_[buffer].tensor.dtype(), [&]<class T> {
      std::ranges::transform(sums, values_of<T>(base_, buffer), values_of<T>(agreed_, buffer).begin(),
                             [&](double sum, T base) { return value_of(sum / weight, base); });
    });
  }
  return sums.subspan(buffers_[buffer].tensor.shape().elements());
}

// Only those that some rank has changed travel, so a frozen or constant one costs no traffic.
void ModelBuffers::average(Communicator& world) {
  if (buffers_.empty()) return;
  if (world.size() == 1) return copy_bytes(agreed_, own_);
  const std::vector<double> own = weights_of(own_, samples_);
  std::vector<double> totals = own;
  world.allreduce(std::span{totals});

  std::vector<double> sums;
  for (std::size_t index = 0; index < buffers_.size(); ++index) {
    if (totals[index] > 0) append_terms(own_, index, own[index], sums);
  }
  if (sums.empty()) return;
  world.allreduce(std::span{sums});
  std::span<const double> rest = sums;
  for (std::size_t index = 0; index < buffers_.size(); ++index) {
    if (totals[index] > 0) rest = take_mean(index, totals[index], rest);
  }
}

std::vector<double> ModelBuffers::terms_of(const Tensor& values, double samples) const {
  std::vector<double> terms = weights_of(values, samples);
  for (std::size_t index = 0; index < buffers_.size(); ++index)
    append_terms(values, index, terms[index], terms);
  return terms;
}

void ModelBuffers::take_mean(std::span<const double> sums) {
  if (buffers_.empty()) return;
  copy_bytes(agreed_, base_);
  std::span<const double> rest = sums.subspan(buffers_.size());
  for (std::size_t index = 0; index < buffers_.size(); ++index) rest = take_mean(index, sums[index], rest);
}

void ModelBuffers::adopt() {
  if (buffers_.empty()) return;
  if (!same_bytes(agreed_.bytes(), own_.bytes())) {
    overwrite(live_, agreed_);
    copy_bytes(own_, agreed_);
  }
  copy_bytes(base_, agreed_);
  samples_ = 0;
}

}  // namespace gradwire::train
