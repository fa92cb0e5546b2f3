#include "cli/predict_queue.hpp"

#include <algorithm>
#include <utility>

#include "base/log.hpp"
#include "base/storage.hpp"

namespace gradwire::cli {

Texts pack(std::span<const Ticket> tickets) {
  Texts texts;
  for (const auto& [input, error, sample] : tickets)
    texts.insert(texts.end(), {input.file, input.row ? std::to_string(*input.row) : "", error});
  return texts;
}

std::vector<Ticket> unpack(const Texts& texts) {
  std::vector<Ticket> tickets;
  for (std::size_t at = 0; at + 3 <= texts.size(); at += 3) {
    tickets.push_back({{texts[at]}, texts[at + 2]});
    if (!texts[at + 1].empty()) tickets.back().input.row = std::stoll(texts[at + 1]);
  }
  return tickets;
}

InputQueue::InputQueue(InputReader& reader, std::span<const std::string> paths, bool skip) {
  for (const std::string& path : paths) {
    try {
      for (InputFile& file : reader.list(path)) {
        if (file.rows == 0) {
          log(LogLevel::warning, "{} has no rows to predict", file.file);
        } else {
          entries_.push_back({std::move(file)});
        }
      }
    } catch (const IoError& error) {
      if (!skip) throw;
      entries_.push_back({{path}, error.what()});
    }
  }
}

bool InputQueue::has(const std::filesystem::path& file) const {
  return std::ranges::any_of(entries_, [&](const Entry& entry) {
    try {
      return storage::are_same(entry.listed.file, file);
    } catch (const IoError&) {  // an input that is no sound URL, and is skipped
      return false;
    }
  });
}

std::int64_t InputQueue::size() const {
  std::int64_t inputs = 0;
  for (const Entry& entry : entries_) inputs += entry.listed.rows.value_or(1);
  return inputs;
}

std::vector<Ticket> InputQueue::take(std::int64_t count) {
  std::vector<Ticket> tickets;
  while (std::ssize(tickets) < count && entry_ < entries_.size()) {
    const auto& [listed, error] = entries_[entry_];
    tickets.push_back({{listed.file, listed.rows ? std::optional(row_) : std::nullopt}, error});
    if (++row_ < listed.rows.value_or(1)) continue;
    ++entry_;
    row_ = 0;
  }
  return tickets;
}

}  // namespace gradwire::cli
