#pragma once

#include <cstdint>
#include <memory>

#include <gradwire/export.hpp>
#include <gradwire/module.hpp>
#include <gradwire/parameter_server.hpp>
#include <gradwire/sparse.hpp>

namespace gradwire {

/// How a bag's rows become one.
enum class Pooling : std::uint8_t { sum, mean };

/// Pools rows of a sparse table, as torch.nn.EmbeddingBag does, but under any 64-bit keys. A Trainer puts the
/// table on the job's servers, and trains it with the optimizer in `options`. The bag keeps it afterwards.
class GRADWIRE_API EmbeddingBag final : public Module {
 public:
  /// Fills the places of a bag that has fewer keys than the others.
  static constexpr std::int64_t no_key = -1;

  explicit EmbeddingBag(const SparseOptions& options, Pooling pooling = Pooling::sum);
  ~EmbeddingBag() override;

  /// From int64 keys [..., bag] to [..., width], on the keys' device. An empty bag gives zeros.
  [[nodiscard]] Tensor forward(const Tensor& keys) const override;

  /// Multiplies each row by its float32 weight first. The weights have the keys' shape, and must need no
  /// gradient.
  [[nodiscard]] Tensor operator()(const Tensor& keys, const Tensor& weights) const;
  using Module::operator();

  /// What it was made with.
  [[nodiscard]] const SparseOptions& options() const;

  /// Reads from this table, such as one that was loaded to predict with. It has the bag's width, and a
  /// Trainer goes on training it if it has all the bag's options.
  void use(const SparseTable& table);

  /// What the table holds.
  [[nodiscard]] SparseCounts counts() const;

 private:
  friend struct BagAccess;
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace gradwire
