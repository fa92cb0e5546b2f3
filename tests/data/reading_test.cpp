#include "data/reading.hpp"

#include <atomic>
#include <latch>
#include <vector>

#include <gradwire/pictures.hpp>

#include "base/fail.hpp"
#include "data/loader.hpp"
#include "support/catch.hpp"
#include "support/errors.hpp"
#include "support/scratch.hpp"
#include "tensor/context.hpp"

namespace gradwire {
namespace {

TEST_CASE("reading runs on all its threads at once, and reads each number once") {
  const ContextScope scope({.threads = 3});
  std::latch all_there(3);
  std::vector<int> reads(100);
  read_in_parallel(100, [&](std::int64_t number) {
    if (number < 3) all_there.arrive_and_wait();
    ++reads[number];
  });
  CHECK(reads == std::vector(100, 1));
}

TEST_CASE("the lowest failure is reported, and ends the reading") {
  const ContextScope scope({.threads = 2});
  std::latch later_one_fails(1);
  std::atomic<int> reads = 0;
  const auto read = [&](std::int64_t number) {
    ++reads;
    if (number == 5) later_one_fails.wait();
    if (number == 6) later_one_fails.count_down();
    if (number >= 5) fail("number {}", number);
  };
  CHECK(error_of([&] { read_in_parallel(100, read); }) == "number 5");
  CHECK(reads == 7);
}

TEST_CASE("a loader lends its number of threads to a dataset") {
  struct Asking final : Dataset {
    [[nodiscard]] std::int64_t size() const override { return 1; }
    [[nodiscard]] Batch get(std::span<const std::int64_t> /*indices*/) const override {
      return {{"threads", Tensor::full({1}, static_cast<float>(reading_threads()))}};
    }
  } const dataset;
  Loader loader(dataset, {.threads = 5});
  REQUIRE(loader.next_chunk());
  CHECK(loader.next_share().batch["threads"].item() == 5);
}

// The tests in Python compare pixels with Pillow's, but no sanitizer sees those.
TEST_CASE("pictures are decoded side by side, whole or cut short") {
  const ContextScope scope({.threads = 4});
  const Scratch scratch;
  for (const char* fixture : {GRADWIRE_FIXTURES "/turned.jpg", GRADWIRE_FIXTURES "/turned.png"}) {
    const std::string content = content_of(fixture);
    std::vector<std::filesystem::path> files;
    for (std::size_t length = 0; length + 2 < content.size(); length += 41)
      files.push_back(scratch.write(std::to_string(length), content.substr(0, length)));
    const std::filesystem::path whole = files.emplace_back(scratch.write("whole", content));
    CHECK(readable_pictures(files) == std::vector{whole});

    const PictureDataset pictures({whole}, {.size = 19}, {}, Augmentation{});
    CHECK(pictures.get(std::vector<std::int64_t>(50))["x"].shape() == Shape{50, 3, 19, 19});
  }
}

}  // namespace
}  // namespace gradwire
