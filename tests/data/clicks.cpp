// Shows what gradwire makes of click logs, for tests/process/test_click_logs.py.
//
//     clicks print PATH [NUMERIC_COLUMNS]   a row for each sample: label | numbers | keys
//     clicks count PATH                     the samples, and the peak resident memory in KiB
//     clicks auc PATH                       the AUC of each libsvm row's first value, over all ranks

#include <cstdio>
#include <fstream>
#include <functional>
#include <string>
#include <string_view>

#include <gradwire/gradwire.hpp>

namespace {

namespace gw = gradwire;

void for_each_batch(const gw::DataStream& stream, const std::function<void(const gw::Batch&)>& visit) {
  constexpr std::int64_t batch = 512;
  const auto reader = stream.open({.batch = batch});
  while (const auto chunk = reader->next()) {
    std::vector<std::int64_t> indices;
    for (std::int64_t index = 0; index < chunk->size(); ++index) {
      indices.push_back(index);
      if (std::ssize(indices) < batch && index + 1 < chunk->size()) continue;
      visit(chunk->get(indices));
      indices.clear();
    }
  }
}

void print(const gw::Batch& batch) {
  const gw::Tensor& numbers = batch[batch.contains("x") ? "x" : "values"];
  const auto row_of = [](auto elements, const gw::Tensor& table, std::int64_t row) {
    return elements.subspan(row * table.shape()[1], table.shape()[1]);
  };
  for (std::int64_t row = 0; row < batch.size(); ++row) {
    std::printf("%g |", batch["y"].values()[row]);
    for (const float number : row_of(numbers.values(), numbers, row)) std::printf(" %.9g", number);
    std::printf(" |");
    for (const long long key : row_of(batch["keys"].values<std::int64_t>(), batch["keys"], row))
      std::printf(" %lld", key);
    std::printf("\n");
  }
}

void count(const gw::DataStream& stream) {
  long long samples = 0;
  for_each_batch(stream, [&](const gw::Batch& batch) { samples += batch.size(); });
  // getrusage would count the memory of the program that forked this one.
  std::ifstream status("/proc/self/status");
  std::string word;
  while (status >> word && word != "VmHWM:") continue;
  status >> word;
  std::printf("%lld %s\n", samples, word.c_str());
}

void auc(const gw::DataStream& stream) {
  gw::Communicator world = gw::Communicator::connect();
  gw::Linear unused(1, 1);
  const auto loss_of = [](const gw::Batch& batch) {
    gw::Loss loss = gw::mean(batch["y"]);
    loss.predictions = {batch["values"], batch["y"]};
    return loss;
  };
  gw::Trainer trainer(world, unused, loss_of, gw::SGD{});
  std::printf("%.17g\n", trainer.evaluate(stream, {.batch = 4096}).metrics.at("auc"));
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc < 3) return 2;
  gw::ClickLogOptions options;
  if (argc > 3) options.numeric_columns = std::stoll(argv[3]);
  const gw::ClickLog log = gw::open_click_log(argv[2], options);
  const std::string_view command = argv[1];
  if (command == "print") for_each_batch(*log.train, print);
  if (command == "count") count(*log.train);
  if (command == "auc") auc(*log.train);
  return 0;
} catch (const gw::Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
