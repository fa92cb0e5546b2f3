#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include <gradwire/communicator.hpp>

#include "ps/embedding_bag_access.hpp"
#include "train/storage/table_folders.hpp"
#include "train/strategies/updater.hpp"
#include "train/strategies/works.hpp"

namespace gradwire::train {

/// The sparse tables of a model's EmbeddingBags. In a list of parameters they follow those of the arenas.
class Tables {
 public:
  /// Where a table stands before a step's commit.
  struct Mark {
    std::uint64_t round = 0;
    std::int64_t steps = 0;
  };

  /// Makes the tables that the bags lack, for which it needs a client, or finds those that the client has
  /// inherited. The ranks must meet before they use them.
  Tables(Communicator& world, std::vector<ps::NamedBag> bags, std::size_t first_parameter,
         const std::shared_ptr<ps::Client>& client);

  /// Gives the bags their tables, and every rank the clocks of rank 0. Until then a failure leaves the bags
  /// as they were. All ranks call it together.
  void hand_over();

  [[nodiscard]] std::span<const ps::NamedBag> bags() const { return bags_; }
  [[nodiscard]] std::vector<NamedTable> named() const;

  /// Drops the last step's gradients.
  void begin();

  /// Throws if a bag has been given another table.
  void require_same_tables() const;

  /// A synchronous step is `stage`, which returns the bytes sent, and then `commit` unless it is given up.
  /// All ranks call the last two together.
  std::uint64_t stage();
  double gradient_squares(const std::vector<bool>& used);
  [[nodiscard]] Works commit(const Update& update);

  /// After `return_to`, `commit` is that of the marked step, even if that was in an earlier era.
  [[nodiscard]] std::vector<Mark> marks() const;
  void return_to(std::span<const Mark> marks);

  /// With staleness it is `push` if this rank has a sound gradient, and then `set_clocks` on every rank, so
  /// that those agree whoever has pushed.
  std::uint64_t push(const Update& update);
  void set_clocks(bool step_counts);

 private:
  struct Table {
    std::shared_ptr<ps::SparseRemote> remote;
    /// Of this step.
    std::uint64_t round = 0;
    std::int64_t steps_before = 0;
  };

  [[nodiscard]] UpdateOptions options_for(std::size_t table, const Update& update) const;
  template <class Request>
  std::uint64_t send_gradients(const Request& request);

  Communicator& world_;
  std::vector<ps::NamedBag> bags_;
  std::size_t first_parameter_;
  std::vector<Table> tables_;
  Works in_flight_;
};

}  // namespace gradwire::train
