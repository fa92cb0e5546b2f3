#include <cmath>
#include <limits>
#include <numeric>

#include <gradwire/click_log.hpp>
#include <gradwire/data.hpp>

#include "data/contents.hpp"
#include "support/catch.hpp"
#include "support/errors.hpp"
#include "support/scratch.hpp"

namespace gradwire {
namespace {

using Keys = std::vector<std::int64_t>;
using Floats = std::vector<float>;

Batch all_of(const Dataset& chunk) {
  Keys indices(chunk.size());
  std::iota(indices.begin(), indices.end(), 0);
  return chunk.get(indices);
}

Keys keys_of(const Batch& batch) { return batch["keys"].to_vector<std::int64_t>(); }

Keys keys_of(const DataStream& stream) {
  Keys keys;
  const auto reader = stream.open({});
  while (const auto chunk = reader->next())
    std::ranges::copy(keys_of(all_of(*chunk)), std::back_inserter(keys));
  return keys;
}

/// The first chunk of a file with this content.
Batch read(const std::string& content, const ClickLogOptions& options = {}) {
  const Scratch scratch;
  return all_of(*open_click_log(scratch.write("log", content), options).train->open({})->next());
}

std::string refusal_of(const std::string& content, const ClickLogOptions& options = {}) {
  return error_of<IoError>([&] { read(content, options); });
}

TEST_CASE("libsvm rows are padded to the longest") {
  const Batch batch = read("+1 3:0.5 7:-2 3:1e-50\n-1\n1.0 0:+4\n");
  CHECK(batch["y"].to_vector() == Floats{1, 0, 1});
  CHECK(batch["keys"].shape() == Shape{3, 3});
  CHECK(keys_of(batch) == Keys{3, 7, 3, -1, -1, -1, 0, -1, -1});
  CHECK(batch["values"].to_vector() == Floats{0.5, -2, 0, 0, 0, 0, 4, 0, 0});
  CHECK(keys_of(read("0\n1\n")) == Keys{-1, -1});
}

TEST_CASE("libsvm is read however it was saved") {
  const std::string plain = "1 1:2 5:3\n0 2:4\n";
  const std::string content = GENERATE_COPY(
      as<std::string>{}, "1 1:2 5:3\r\n0 2:4", "1 1:2 5:3 # a note\r0 2:4\r", "1 1.0:2 \u00a05:3\n0 2.00:4\n",
      "\xef\xbb\xbf+1 1:2 5:3\n\xef\xbb\xbf-1 2:4\n",
      "#title\n\n1 qid:7 1:2 5:3 # 9:9\n \t\r\n0 qid:7 2:4#\n\n", "1\t1:2\t5:3\t\n  0   02:4. \n",
      gzipped(plain), gzipped("1 1:2 5") + gzipped("") + gzipped(":3\n0 2:4") + std::string(9, '\0'));
  const Batch batch = read(content);
  CHECK(batch["y"].to_vector() == Floats{1, 0});
  CHECK(keys_of(batch) == Keys{1, 5, 2, -1});
  CHECK(batch["values"].to_vector() == Floats{2, 3, 4, 0});
}

TEST_CASE("an index of 64 bits is its own key") {
  using Limits = std::numeric_limits<std::int64_t>;
  CHECK(keys_of(read("1 9223372036854775807:1 18446744073709551614:1 -9223372036854775808:1 -5:1 +6:1")) ==
        Keys{Limits::max(), -2, Limits::min(), -5, 6});
}

TEST_CASE("a malformed libsvm line is named") {
  const auto [line, cause] = GENERATE(table<std::string, std::string>({
      {"2 1:1", "the label is '2'"},
      {"-1 1:1", "the label is -1, and an earlier one was 0"},
      {"1:1 2:1", "the label is '1:1'"},
      {"1,1:1", "separated by tabs"},
      {"1 5", "'5' is not of the form index:value"},
      {"1 :5", "':5' is not of the form"},
      {"1 5:", "the value in '5:'"},
      {"1 5:nan", "the value in '5:nan' is not a finite"},
      {"1 5:-inf", "not a finite"},
      {"1 5:1e39", "not a finite"},
      {"1 5:+-1", "not a finite"},
      {"1 5:1,5", "not a finite"},
      {"1 5:16:1", "not a finite"},
      {"1 5:\xff\x1b", R"('5:\xff\x1b')"},
      {"1 -1:1", "the index -1 is reserved"},
      {"1 18446744073709551615:1", "is reserved"},
      {"1 18446744073709551616:1", "does not fit in 64 bits"},
      {"1 -9223372036854775809:1", "does not fit in 64 bits"},
  }));
  CHECK_THAT(refusal_of("0 1:1\n\n# note\n" + line + "\n1 1:1\n"), has_text("/log:4: ") && has_text(cause));
}

TEST_CASE("the limits of a line hold exactly") {
  const std::string widest = "1" + repeated(" 1:1", 65'536);
  CHECK(read(widest)["keys"].shape() == Shape{1, 65'536});
  CHECK_THAT(refusal_of(widest + " 1:1"), has_text(":1: the line has more than the limit of 65536 features"));
  CHECK_THAT(refusal_of(repeated("0\n", 2048) + widest), has_text(":2049: ") && has_text("smaller batch"));

  const std::string longest = "1 7:1" + std::string((4 << 20) - 5, ' ');
  CHECK(keys_of(read("0\n" + longest + "\n0")) == Keys{-1, 7, -1});
  CHECK_THAT(refusal_of("0\n" + longest + " \n0"), has_text(":2: the line is longer than the limit"));
}

TEST_CASE("tab-separated columns become squashed numbers and keys") {
  const Batch batch = read("# y\tx\n1\t3\t\ta\ta\r\n0\t -2.5 \t1e6\t\ta\n", {.numeric_columns = 2});
  CHECK(batch["y"].to_vector() == Floats{1, 0});
  CHECK(batch["x"].to_vector() ==
        Floats{float(std::log(4)), 0, float(-std::log(3.5)), float(std::log(1'000'001))});
  const Keys keys = keys_of(batch);
  CHECK(keys[1] == keys[3]);
  CHECK(keys[0] != keys[1]);
  CHECK((keys[2] != keys[0] && keys[2] != -1));
  CHECK(read("1\thttp://a\n", {.numeric_columns = 0})["x"].shape() == Shape{1, 0});
}

TEST_CASE("tab-separated columns are read however they were saved") {
  const Batch plain = read("1\t3\tcaf\u00e9\t5\" disk\n0\t\tred\t\n", {.numeric_columns = 1});
  const std::string content =
      GENERATE(as<std::string>{}, "1\t3\tcafe\u0301\t5\" disk\r0\t\tred\t\r\t\t\t\r",
               "1 \t 3\t caf\u00e9\u00a0\t5\" disk \n0\t \tred \t \n",
               "\"1\"\t\"3\"\t\"caf\u00e9\"\t\"5\"\" disk\"\r\n\"0\"\t\"\"\t\"red\"\t\"\"\r\n");
  const Batch batch = read(content, {.numeric_columns = 1});
  CHECK(batch["y"].to_vector() == plain["y"].to_vector());
  CHECK(batch["x"].to_vector() == plain["x"].to_vector());
  CHECK(keys_of(batch) == keys_of(plain));
}

TEST_CASE("text is hashed in the form NFC, in every script") {
  CHECK(keys_of(read("1\t\u0627\u0653\t\u212b\n", {.numeric_columns = 0})) ==
        keys_of(read("1\t\u0622\t\u00c5\n", {.numeric_columns = 0})));
}

TEST_CASE("forty fields are Criteo's layout, and other counts must be explained") {
  const Scratch scratch;
  const ClickLog log = open_click_log(scratch.write("log", "1" + std::string(39, '\t')));
  CHECK(
      (log.format == ClickLog::Format::criteo && log.numeric_columns == 13 && log.categorical_columns == 26));
  CHECK(read("1" + repeated("\t1:1", 39)).contains("values"));
  CHECK_THAT(refusal_of("1\t2\ta\n"), has_text("3 tab-separated fields") && has_text("numeric_columns"));
  CHECK_THAT(refusal_of("1\t2\ta\n", {.numeric_columns = 2}), has_text("none to be categorical"));
  CHECK_THAT(error_of([] { read("1\ta", {.numeric_columns = -1}); }), has_text("numeric_columns is -1"));
}

TEST_CASE("a malformed tab-separated line is named") {
  const auto [line, cause] = GENERATE(table<std::string, std::string>({
      {"1\t2", "has 2 tab-separated fields, and must have 3"},
      {"1\t2\ta\t", "has 4 tab-separated fields"},
      {"1\tNaN\ta", "field 2 is 'NaN'"},
      {"1\t1 000\ta", "field 2 is '1 000'"},
      {"\t1\ta", "the label is ''"},
      {"1 0\t1\ta", "the label is '1 0'"},
      {"0.5\t1\ta", "the label is '0.5'"},
      {"label\tI1\tC1", "start it with '# '"},
      {"#N/A\t1\ta", "the label is '#N/A'"},
      {"#\t1\ta", "the label is '#'"},
      {"\"1\t1\ta\"", "not be in quotes"},
  }));
  CHECK_THAT(refusal_of("0\t1\ta\n" + line, {.numeric_columns = 1}), has_text("/log:2: ") && has_text(cause));
}

TEST_CASE("what is no click log is called by its name") {
  CHECK_THAT(refusal_of(""), has_text("holds no samples"));
  CHECK_THAT(refusal_of("# nothing\n\n"), has_text("holds no samples"));
  CHECK_THAT(refusal_of("BZh91AY"), has_text("bzip2"));
  CHECK_THAT(refusal_of("\xff\xfe"
                        "1"),
             has_text("UTF-16"));
  CHECK_THAT(refusal_of(std::string(99, '\0')), has_text("not text"));
  CHECK_THAT(error_of<IoError>([] { open_click_log("/no/such/log"); }), has_text("/no/such/log"));
}

TEST_CASE("a damaged gzip file is never taken for a shorter one") {
  const std::string member = gzipped("1 1:1\n0 2:1\n");
  for (std::size_t bytes = 1; bytes < member.size(); ++bytes) {
    CHECK_THAT(refusal_of(member + member.substr(0, bytes)), has_text("/log:") && has_text("cut short"));
  }
  std::string flipped = member;
  flipped[flipped.size() - 6] ^= 1;
  CHECK_THAT(refusal_of(flipped), has_text("damaged"));
  CHECK_THAT(refusal_of(member + "1 3:1\n"), has_text("damaged"));
}

TEST_CASE("a folder's parts are read in the order of their names") {
  const Scratch folder;
  folder.write("train-2.gz", gzipped("1 2:1"));
  folder.write("train-1", "1 1:1");
  folder.write("train-1.gz", gzipped("1 1:1"));
  folder.write("train-3", "");
  folder.write("train-4.svm", "0 4:1\n");
  std::filesystem::create_directory(folder / "training_runs");
  for (const char* stray : {"README", "._train-1", ".train-1.crc", "train-1~", "train-1.md5", "train.py"}) {
    folder.write(stray, "no data");
  }
  const ClickLog log = open_click_log(folder.path());
  CHECK((log.format == ClickLog::Format::libsvm && log.test == nullptr));
  CHECK(keys_of(*log.train) == Keys{1, 2, 4});

  folder.write("Test.txt", "1 8:1");
  CHECK(keys_of(*open_click_log(folder.path()).test) == Keys{8});
  CHECK(open_click_log(folder / "train-1").test == nullptr);
  CHECK(keys_of(*open_click_log(folder / "train-1", {.validation = {folder.path()}}).test) == Keys{8});
  CHECK(keys_of(*open_click_log(folder.path(), {.validation = {folder.write("held-out", "1 9:1")}}).test) ==
        Keys{9});
  CHECK_THAT(
      error_of<InvalidArgument>([&] { open_click_log(folder.path(), {.validation = {.fraction = 0.1}}); }),
      has_text("no fraction"));

  folder.write("test.tsv", "1\t2\ta");
  CHECK_THAT(error_of<IoError>([&] { open_click_log(folder.path()); }), has_text("test.tsv:1: "));
  CHECK_THAT(error_of<IoError>([&] { open_click_log(folder / "training_runs"); }),
             has_text("starts with 'train'"));
}

TEST_CASE("chunks hold whole batches across parts, and last as long as they are held") {
  const Scratch folder;
  Keys expected(150'000);
  std::iota(expected.begin(), expected.end(), 0);
  std::array<std::string, 2> parts;
  for (const std::int64_t key : expected) parts[key < 70'001 ? 0 : 1] += "1 " + std::to_string(key) + ":1\n";
  folder.write("train-a", parts[0]);
  folder.write("train-b", gzipped(parts[1]));

  std::vector<std::unique_ptr<Dataset>> chunks;
  for (const auto reader = open_click_log(folder.path()).train->open({.batch = 1000});
       auto chunk = reader->next();) {
    chunks.push_back(std::move(chunk));
  }
  Keys sizes;
  Keys keys;
  for (const auto& chunk : chunks) {
    sizes.push_back(chunk->size());
    std::ranges::copy(keys_of(all_of(*chunk)), std::back_inserter(keys));
  }
  CHECK(sizes == Keys{66'000, 66'000, 18'000});
  CHECK((keys == expected));
}

TEST_CASE("long lines make a chunk shorter") {
  const Scratch scratch;
  const auto file = scratch.write("log", repeated(gzipped("1" + std::string(1 << 20, ' ') + "\n"), 40));
  CHECK(open_click_log(file).train->open({.batch = 5})->next()->size() == 35);
}

}  // namespace
}  // namespace gradwire
