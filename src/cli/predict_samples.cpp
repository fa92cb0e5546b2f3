// The rounds of pictures, arrays and prompts.

#include <algorithm>
#include <optional>

#include <gradwire/error.hpp>
#include <gradwire/ops.hpp>

#include "cli/predict_lines.hpp"
#include "cli/predict_queue.hpp"
#include "cli/predict_rounds.hpp"
#include "data/reading.hpp"

namespace gradwire::cli {
namespace {

class SampleRounds final : public Rounds {
 public:
  SampleRounds(const PredictArguments& arguments, const LoadedModel& model)
      : arguments_(arguments),
        model_(model),
        reader_(reader_for(model.config())),
        writer_(arguments.top_k, model.labels()) {}

  void list(std::span<const std::string> paths) override {
    queue_.emplace(*reader_, paths, arguments_.skip_unreadable);
    listed_ = queue_->size();
  }

  [[nodiscard]] bool reads(const std::filesystem::path& file) const override { return queue_->has(file); }

  Round deal(int workers) override {
    const std::vector<Ticket> tickets =
        queue_->take(arguments_.micro_batch.value_or(reader_->micro_batch()) * workers);
    dealt_ += std::ssize(tickets);
    return {pack(tickets), static_cast<double>(dealt_) / static_cast<double>(listed_)};
  }

  Answers answer(const Texts& inputs, Seat seat) override {
    std::vector<Ticket> round = unpack(inputs);
    std::span<Ticket> tickets = seat.share_of(std::span{round});
    read(tickets);
    Answers answers;
    while (!tickets.empty()) {
      const Ticket& first = tickets.front();
      std::int64_t count = 1;
      if (first.error.empty()) {
        const auto differs = [&](const Ticket& other) {
          return !other.error.empty() || other.sample.shape() != first.sample.shape();
        };
        count = std::ranges::find_if(tickets, differs) - tickets.begin();
        predict(tickets.first(count));
        answers.answered += count;
      } else {
        if (!arguments_.skip_unreadable) throw IoError(first.error);
        writer_.add_error({first.input.file, first.input.row}, first.error);
        ++answers.skipped;
      }
      tickets = tickets.subspan(count);
    }
    answers.lines = writer_.take();
    return answers;
  }

 private:
  void read(std::span<Ticket> tickets) const {
    const auto read_one = [&](std::int64_t at) {
      try {
        if (tickets[at].error.empty()) tickets[at].sample = reader_->read(tickets[at].input);
      } catch (const IoError& error) {
        tickets[at].error = error.what();
      }
    };
    if (reader_->wants_threads()) return read_in_parallel(std::ssize(tickets), read_one);
    for (std::int64_t at = 0; at < std::ssize(tickets); ++at) read_one(at);
  }

  /// For samples of one shape.
  void predict(std::span<const Ticket> tickets) {
    std::vector<Tensor> samples;
    samples.reserve(tickets.size());
    for (const Ticket& ticket : tickets) samples.push_back(ticket.sample);
    const Tensor outputs = model_.outputs({{"x", cat(samples)}});
    const std::span<const float> logits = outputs.values();
    const std::size_t classes = logits.size() / tickets.size();
    for (std::size_t at = 0; at < tickets.size(); ++at) {
      const Input& input = tickets[at].input;
      writer_.add_classes({input.file, input.row}, logits.subspan(at * classes, classes));
    }
  }

  const PredictArguments& arguments_;
  const LoadedModel& model_;
  std::unique_ptr<InputReader> reader_;
  LineWriter writer_;
  std::optional<InputQueue> queue_;
  std::int64_t listed_ = 0;
  std::int64_t dealt_ = 0;
};

}  // namespace

std::unique_ptr<Rounds> rounds_of_samples(const PredictArguments& arguments, const LoadedModel& model) {
  return std::make_unique<SampleRounds>(arguments, model);
}

}  // namespace gradwire::cli
