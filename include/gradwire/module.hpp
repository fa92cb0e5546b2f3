#pragma once

#include <concepts>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <gradwire/export.hpp>
#include <gradwire/tensor.hpp>

namespace gradwire {

/// A parameter or buffer and its path in the model, as PyTorch spells it: "encoder.0.weight".
struct NamedTensor {
  std::string name;
  Tensor tensor;
};

/// A model, or part of one: named parameters, named sub-modules, and a forward function.
///
///     struct Net : gw::Module {
///       gw::Linear& hidden = add<gw::Linear>("hidden", 784, 128);
///       gw::Linear& head = add<gw::Linear>("head", 128, 10);
///       gw::Tensor forward(const gw::Tensor& x) const override { return head(gw::relu(hidden(x))); }
///     };
///
/// A model with several inputs or outputs defines whatever functions it likes instead, for the loss to call.
class GRADWIRE_API Module {
 public:
  Module();
  virtual ~Module();
  Module(const Module&) = delete;
  Module& operator=(const Module&) = delete;

  /// Throws unless it is overridden.
  [[nodiscard]] virtual Tensor forward(const Tensor& x) const;
  Tensor operator()(const Tensor& x) const { return forward(x); }

  /// All parameters, frozen ones too: this module's own, then each sub-module's, in the order of adding. An
  /// EmbeddingBag's table is no tensor, and not among them.
  [[nodiscard]] std::vector<NamedTensor> parameters() const;

  /// All buffers, in the same order: tensors that are saved with the parameters but have no gradient, such as
  /// batch norm's running statistics.
  [[nodiscard]] std::vector<NamedTensor> buffers() const;

  /// Stops or resumes the training of parameters whose name matches a shell pattern such as "encoder.*".
  /// An EmbeddingBag's table counts as its "weight". Throws if none matches. All ranks must do the same
  /// before the same step.
  void freeze(std::string_view pattern = "*");
  void unfreeze(std::string_view pattern = "*");

  /// Moves the parameters and buffers to `device`, and drops the gradients. Handles to them follow.
  void move_to(Device device);

 protected:
  /// Makes a sub-module that this one owns. A name is unique in its module, not empty, and has no dot.
  template <std::derived_from<Module> M, class... Args>
  M& add(std::string name, Args&&... args) {
    return static_cast<M&>(add_module(std::move(name), std::make_unique<M>(std::forward<Args>(args)...)));
  }
  /// The same for one that is made already.
  Module& add_module(std::string name, std::unique_ptr<Module> module);

  /// Makes a parameter that starts as a copy of `initial`.
  Tensor add_parameter(std::string name, const Tensor& initial);

  /// The same for a buffer, of any dtype.
  Tensor add_buffer(std::string name, const Tensor& initial);

 private:
  friend struct ModuleAccess;
  struct Members;
  std::unique_ptr<Members> members_;
};

/// Writes the parameters and buffers as a safetensors file with PyTorch's names and layouts. The file appears
/// whole or not at all. It holds no EmbeddingBag's rows: a Trainer saves those beside it, as
/// `SparseTable::save` does.
GRADWIRE_API void save_weights(const Module& model, const std::filesystem::path& file);

/// Reads them from a safetensors file. A missing, surplus or misshapen tensor throws, and leaves
/// the model unchanged. An EmbeddingBag gets its rows from `EmbeddingBag::use` instead.
GRADWIRE_API void load_weights(Module& model, const std::filesystem::path& file);

}  // namespace gradwire
