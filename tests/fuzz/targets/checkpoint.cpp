// A checkpoint, as tensor_file.hpp has it, for a model of one parameter.

#include "train/storage/checkpoint.hpp"
#include "fuzz/target.hpp"
#include "fuzz/tensor_file.hpp"
#include "train/storage/records.hpp"

namespace gradwire::fuzz {
namespace {

void run(std::string_view input) {
  const auto file = signed_file_with(tensors_in(input), "checkpoint.safetensors");
  const std::vector<NamedTensor> weights{{"weight", Tensor::empty({2}, DType::float32, Device::cpu())}};
  std::vector<NamedTensor> residuals;
  const train::RunIdentity identity{"sgd", 3, R"({"labels": ["a", "b"], "model": {"name": "tiny"}})"};
  const train::Progress progress =
      train::read_checkpoint(file, identity, {weights, {}, {}, {}, residuals}).progress;
  expect(progress.steps >= 0 && progress.position <= progress.dataset_size, "the run stands within its data");
  expect(train::progress_from_json(train::to_json(progress)).steps == progress.steps,
         "it can be saved again");
}

const Named target("checkpoint", run);

}  // namespace
}  // namespace gradwire::fuzz
