#include "train/strategies/tables.hpp"

#include <algorithm>
#include <utility>

#include "base/fail.hpp"
#include "collective/backstage.hpp"
#include "ps/connect.hpp"

namespace gradwire::train {

Tables::Tables(Communicator& world, std::vector<ps::NamedBag> bags, std::size_t first_parameter,
               const std::shared_ptr<ps::Client>& client)
    : world_(world), bags_(std::move(bags)), first_parameter_(first_parameter) {
  for (const auto& [name, bag] : bags_) {
    if (!bag->table || (client && ps::is_heir(*client))) {
      tables_.push_back({std::make_shared<ps::SparseRemote>(client, name, bag->options)});
      continue;
    }
    if (ps::describe(bag->table->options()) != ps::describe(bag->options)) {
      fail("Trainer: '{}' has {}, and uses a table with {}. Give both the same options", name,
           ps::describe(bag->options), ps::describe(bag->table->options()));
    }
    // Rounds are counted by each worker, so all that share a table must take every step.
    if (ps::workers_of(*bag->table->client()) != Backstage::members(world))
      fail(
          "Trainer: the table of '{}' was made by other workers than these. Save it, and load it into one of "
          "theirs",
          name);
    if (std::ranges::count(tables_, bag->table, &Table::remote) > 0)
      fail("Trainer: '{}' uses the same table as another bag. Call one bag twice instead", name);
    tables_.push_back({bag->table});
  }
}

void Tables::hand_over() {
  for (std::size_t index = 0; index < tables_.size(); ++index) {
    const std::shared_ptr<ps::SparseRemote>& remote = tables_[index].remote;
    std::int64_t steps = remote->steps();
    world_.broadcast(std::span{&steps, 1});
    remote->set_steps(steps);
    bags_[index].bag->table = remote;
  }
}

std::vector<NamedTable> Tables::named() const {
  std::vector<NamedTable> named;
  named.reserve(tables_.size());
  for (std::size_t index = 0; index < tables_.size(); ++index)
    named.push_back({bags_[index].name, tables_[index].remote.get()});
  return named;
}

void Tables::begin() {
  for (std::size_t index = 0; index < tables_.size(); ++index) {
    Table& table = tables_[index];
    table.round = table.remote->next_round();
    table.steps_before = table.remote->steps();
    bags_[index].bag->gradients->clear();
  }
}

void Tables::require_same_tables() const {
  for (std::size_t index = 0; index < tables_.size(); ++index) {
    if (bags_[index].bag->table != tables_[index].remote)
      fail("'{}' has been given another table since this Trainer was made. Make a new one",
           bags_[index].name);
  }
}

UpdateOptions Tables::options_for(std::size_t table, const Update& update) const {
  return {.lr = bags_[table].bag->options.optimizer.lr() * update.rate_share, .scale = update.gradient_scale};
}

template <class Request>
std::uint64_t Tables::send_gradients(const Request& request) {
  std::uint64_t bytes = 0;
  for (std::size_t index = 0; index < tables_.size(); ++index) {
    ps::RowGradients& gradients = *bags_[index].bag->gradients;
    if (gradients.keys().empty()) continue;
    in_flight_.add(request(index, gradients));
    bytes += gradients.values().size_bytes();
  }
  in_flight_.wait();
  return bytes;
}

std::uint64_t Tables::stage() {
  return send_gradients([&](std::size_t index, ps::RowGradients& gradients) {
    return tables_[index].remote->stage(tables_[index].round, gradients.keys(), gradients.values());
  });
}

double Tables::gradient_squares(const std::vector<bool>& used) {
  if (tables_.empty()) return 0;
  double squares = 0;
  for (std::size_t index = world_.rank(); index < tables_.size(); index += world_.size()) {
    if (used[first_parameter_ + index])
      squares += tables_[index].remote->staged_squares(tables_[index].round);
  }
  world_.allreduce(std::span{&squares, 1});  // which also keeps any rank from committing too soon
  return squares;
}

Works Tables::commit(const Update& update) {
  Works commits;
  for (std::size_t index = 0; index < tables_.size(); ++index) {
    if (update.used[first_parameter_ + index])
      commits.add(tables_[index].remote->commit(tables_[index].round, options_for(index, update)));
  }
  return commits;
}

std::vector<Tables::Mark> Tables::marks() const {
  std::vector<Mark> marks;
  marks.reserve(tables_.size());
  for (const Table& table : tables_) marks.push_back({table.round, table.remote->steps()});
  return marks;
}

void Tables::return_to(std::span<const Mark> marks) {
  for (std::size_t index = 0; index < tables_.size(); ++index) {
    tables_[index].round = marks[index].round;
    tables_[index].remote->set_steps(marks[index].steps);
  }
}

std::uint64_t Tables::push(const Update& update) {
  return send_gradients([&](std::size_t index, ps::RowGradients& gradients) {
    return tables_[index].remote->push(gradients.keys(), gradients.values(), options_for(index, update));
  });
}

void Tables::set_clocks(bool step_counts) {
  for (std::size_t index = 0; index < tables_.size(); ++index) {
    const bool ticks = step_counts && bags_[index].bag->stand_in.requires_grad();
    tables_[index].remote->set_steps(tables_[index].steps_before + (ticks ? 1 : 0));
  }
}

}  // namespace gradwire::train
