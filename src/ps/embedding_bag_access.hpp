#pragma once

// What a trainer needs from an EmbeddingBag.

#include <memory>
#include <string>
#include <vector>

#include <gradwire/embedding_bag.hpp>

#include "ps/embedding_bag_rows.hpp"
#include "ps/sparse_remote.hpp"

namespace gradwire {

namespace ps {

struct Bag {
  SparseOptions options;
  Pooling pooling;
  /// The table's place on the tape; see nn/module_access.hpp.
  Tensor stand_in;
  /// Where a trainer's backward pass adds up the gradient. The tape may hold it longer than the bag lives.
  std::shared_ptr<RowGradients> gradients;
  /// Null until a trainer or `EmbeddingBag::use` gives it one.
  std::shared_ptr<SparseRemote> table;
};

struct NamedBag {
  /// "NAME.weight"
  std::string name;
  Bag* bag;
};

}  // namespace ps

struct BagAccess {
  static std::vector<ps::NamedBag> bags_of(const Module& model);
};

}  // namespace gradwire
