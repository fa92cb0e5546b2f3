#include <gradwire/data.hpp>
#include <gradwire/ops.hpp>

#include "support/catch.hpp"
#include "support/errors.hpp"

namespace gradwire {
namespace {

using Floats = std::vector<float>;
using Indices = std::vector<std::int64_t>;

Batch three_samples() {
  return {{"x", Tensor::copy_of<float>({0, 1, 10, 11, 20, 21}, {3, 2})},
          {"y", Tensor::copy_of<std::int64_t>({7, 8, 9}, {3})}};
}

TEST_CASE("a batch is sliced without a copy") {
  const Batch batch = three_samples();
  const Batch part = batch.slice(1, 3);
  CHECK(part.size() == 2);
  CHECK(part["y"].to_vector<std::int64_t>() == Indices{8, 9});
  CHECK(part["x"].values().data() == batch["x"].values().data() + 2);
  CHECK(batch.slice(3, 3).size() == 0);
  CHECK(batch.slice(3, 3).contains("x"));
  CHECK(Batch{}.slice(0, 0).size() == 0);
}

TEST_CASE("a batch refuses what does not belong in it") {
  Batch batch = three_samples();
  CHECK_THAT(error_of([&] { batch.add("y", Tensor::zeros({3})); }), has_text("already a field \"y\""));
  CHECK_THAT(error_of([&] { batch.add("z", Tensor::zeros({2})); }), has_text("2 samples, but \"x\" has 3"));
  CHECK_THAT(error_of([&] { batch.add("z", Tensor::zeros({})); }), has_text("scalar"));
  CHECK_THAT(error_of([&] { batch.add("z", {}); }), has_text("undefined"));
  CHECK_THAT(error_of([&] { (void)batch["z"]; }), has_text("no field \"z\"; it has \"x\", \"y\""));
  CHECK_THAT(error_of([&] { (void)batch.slice(2, 4); }), has_text("2 to 4 are not among its 3"));
}

TEST_CASE("a memory dataset gathers samples in the order asked") {
  const MemoryDataset dataset(three_samples());
  CHECK(dataset.size() == 3);
  const Batch batch = dataset.get(Indices{2, 0, 2, 1});
  CHECK(batch["x"].to_vector() == Floats{20, 21, 0, 1, 20, 21, 10, 11});
  CHECK(batch["y"].to_vector<std::int64_t>() == Indices{9, 7, 9, 8});
  CHECK(to_string(dataset.get({})["x"].shape()) == "[0, 2]");
  CHECK_THAT(error_of([&] { (void)dataset.get(Indices{3}); }), has_text("no sample 3 among 3"));
  CHECK_THAT(error_of([&] { (void)dataset.get(Indices{-1}); }), has_text("no sample -1"));
}

TEST_CASE("a memory dataset takes computed features, without their history") {
  const Tensor features = max_pool2d(Tensor::uniform({3, 2, 4, 4}).set_requires_grad(), 2);
  const Batch batch = MemoryDataset({{"x", features}}).get(Indices{1});
  CHECK(batch["x"].to_vector() == slice(features, 0, 1, 2).to_vector());
  CHECK_FALSE(batch["x"].requires_grad());
}

}  // namespace
}  // namespace gradwire
