// Saving and loading sparse tables, on a worker that keeps them itself.

#include <cmath>
#include <filesystem>
#include <numeric>
#include <vector>

#include <gradwire/parameter_server.hpp>

#include "support/catch.hpp"
#include "support/errors.hpp"
#include "support/scratch.hpp"
#include "tensor/safetensors.hpp"

namespace gradwire {
namespace {

namespace fs = std::filesystem;
using Keys = std::vector<std::uint64_t>;

class Tables {
 public:
  SparseTable make(const SparseOptions& options) { return client_.sparse(std::to_string(count_++), options); }

 private:
  Communicator world_ = Communicator::connect({.size = 1});
  ParameterClient client_{world_};
  int count_ = 0;
};

Keys key_range(std::uint64_t first, std::size_t count) {
  Keys keys(count);
  std::iota(keys.begin(), keys.end(), first);
  return keys;
}

void push(SparseTable& table, const Keys& keys, float first_gradient = 1) {
  std::vector<float> gradients(keys.size() * table.options().width);
  for (std::size_t i = 0; i < gradients.size(); ++i)
    gradients[i] = first_gradient + static_cast<float>(i % 7);
  table.push(keys, std::span(gradients)).wait();
}

std::vector<float> pull(SparseTable& table, const Keys& keys) {
  std::vector<float> rows(keys.size() * table.options().width);
  table.pull(keys, std::span(rows)).wait();
  return rows;
}

TEST_CASE("a loaded table goes on as the saved one does") {
  const SparseOptimizer optimizer =
      GENERATE(values<SparseOptimizer>({SGD{}, Adagrad{}, Adam{}, FTRL{.l1 = 1}}));
  const bool is_choosy = GENERATE(false, true);
  const SparseOptions options{
      .width = 3, .optimizer = optimizer, .admit_at = is_choosy ? 3 : 1, .max_age = is_choosy ? 4 : 0};
  const Scratch folder;
  Tables tables;
  SparseTable saved = tables.make(options);
  SparseTable loaded = tables.make(options);
  for (int step = 0; step < 9; ++step) push(saved, key_range(step * 100, 450));
  for (int step = 0; step < 3; ++step) push(loaded, key_range(1400, 100));
  saved.save(folder / "new/table");
  loaded.load(folder / "new/table");
  CHECK(loaded.steps() == 9);
  for (int step = 0; step < 4; ++step) {
    CHECK((pull(loaded, key_range(0, 1500)) == pull(saved, key_range(0, 1500))));
    for (SparseTable* table : {&saved, &loaded}) push(*table, key_range(700 - step * 100, 600), -3);
  }
}

TEST_CASE("an empty table is saved and loaded, and a folder in use is refused") {
  const Scratch folder;
  Tables tables;
  SparseTable table = tables.make({});
  table.save(folder.path());
  push(table, {1, 2});
  CHECK_THAT(error_of<IoError>([&] { table.save(folder.path()); }), has_text("not empty"));
  table.load(folder.path());
  CHECK(table.counts().rows == 0);
  CHECK(table.steps() == 0);
}

TEST_CASE("a missing, swapped or damaged file is named, and the table stays as it was") {
  const Scratch folder;
  Tables tables;
  SparseTable table = tables.make({.width = 4096, .optimizer = Adam{}});
  const Keys keys = key_range(0, 700);
  push(table, keys);
  table.save(folder / "a");
  const std::vector<float> saved = pull(table, keys);
  push(table, {0});
  const std::vector<float> before = pull(table, {0, 699});

  const fs::path first = folder / "a/part-00000.safetensors";
  const fs::path last = folder / "a/part-00001.safetensors";
  const fs::path manifest = folder / "a/manifest.safetensors";
  CHECK(fs::file_size(first) <= (32U << 20U) + 1024);
  const auto check_refusal = [&](const fs::path& file, const auto& harm, const std::string& cause) {
    const std::string content = content_of(file);
    harm(file);
    const std::string error = error_of<IoError>([&] { table.load(folder / "a"); });
    CHECK_THAT(error, has_text(file.string()) && has_text(cause));
    CHECK(table.steps() == 2);
    CHECK((pull(table, {0, 699}) == before));
    folder.write(file, content);
  };
  const auto remove = [](const fs::path& file) { fs::remove(file); };
  check_refusal(last, remove, "No such file");
  check_refusal(manifest, remove, "did not finish");
  check_refusal(
      last, [](const fs::path& file) { fs::resize_file(file, 5000); }, "cut short");
  check_refusal(
      last, [&](const fs::path& file) { folder.write(file, content_of(first)); }, "another part");
  const auto replacing = [&](const std::string& from, const std::string& to) {
    return [=, &folder](const fs::path& file) {
      std::string content = content_of(file);
      folder.write(file, content.replace(content.rfind(from), from.size(), to));
    };
  };
  check_refusal(last, replacing({'\0'}, "x"), "checksum");
  check_refusal(manifest, replacing(R"("steps":"1")", R"("steps":"7")"), "checksum");
  const auto renew = [](const fs::path& file) {
    Safetensors content = read_safetensors(file);
    content.metadata["gradwire_table"] = "2";
    write_safetensors(file, content, Checksum::yes);
  };
  check_refusal(manifest, renew, "format version 2");

  table.load(folder / "a");
  CHECK((pull(table, keys) == saved));
}

TEST_CASE("a table loads under other rates, admission, ageing and limits, but not as another kind") {
  const Scratch folder;
  Tables tables;
  SparseTable saved = tables.make({.admit_at = 2});
  push(saved, key_range(0, 1000));
  for (int step = 0; step < 5; ++step) push(saved, key_range(500, 1000));
  saved.save(folder.path());
  const Keys keys = key_range(0, 1600);

  SparseTable other = tables.make({.optimizer = Adagrad{.lr = 1}, .max_age = 1, .max_shard_bytes = 1 << 20});
  other.load(folder.path());
  CHECK(other.counts().rows == 1000);
  CHECK(other.counts().candidates == 0);
  push(other, {5000});
  CHECK((pull(other, keys) == pull(saved, keys)));

  SparseTable small = tables.make({.max_shard_bytes = 50'000});
  push(small, {1});
  CHECK_THAT(error_of<OutOfMemory>([&] { small.load(folder.path()); }), has_text("is now empty"));
  CHECK(small.counts().rows == 0);
  CHECK(small.steps() == 0);

  const auto refusal = [&](const SparseOptions& options) {
    return error_of([&] { tables.make(options).load(folder.path()); });
  };
  CHECK_THAT(refusal({.width = 8}), has_text("width was 16 and is now 8"));
  CHECK_THAT(refusal({.optimizer = FTRL{}}), has_text("optimizer was adagrad and is now ftrl"));
  CHECK_THAT(refusal({.seed = 4}), has_text("seed was 0 and is now 4"));
  CHECK_THAT(refusal({.initial_range = 0.5}), has_text("initial_range was 0.01 and is now 0.5"));
}

// The fixture has seen pushes to {7, max}, {7, max} and {7, 9}. test_table_files.py reads it from Python.
TEST_CASE("a table of format 1 loads, and is saved as the same bytes") {
  Tables tables;
  SparseTable table = tables.make({.width = 2,
                                   .optimizer = Adagrad{.lr = 0.5},
                                   .initial_range = 1,
                                   .seed = 5,
                                   .admit_at = 2,
                                   .max_age = 9});
  table.load(TABLE_V1);
  CHECK(table.steps() == 3);

  const std::vector<float> rows = pull(table, {7, UINT64_MAX, 9});
  const std::vector<double> first{-0.5325811, -0.4944553, -0.6801246, 0.8334941, -0.2673810, -0.8981955};
  const double twice = 0.5 + 0.5 / std::sqrt(2);
  const std::vector<double> moved{twice, twice, 0.5, 0.5, 0, 0};
  for (std::size_t i = 0; i < rows.size(); ++i) CHECK(rows[i] == Approx(first[i] - moved[i]).margin(1e-6));

  const Scratch folder;
  table.save(folder.path());
  for (const char* name : {"manifest.safetensors", "part-00000.safetensors"}) {
    CHECK(content_of(folder / name) == content_of(fs::path(TABLE_V1) / name));
  }
}

}  // namespace
}  // namespace gradwire
