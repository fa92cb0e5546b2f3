// A table as a whole: its files, its validation set, and its size.

#include <fmt/format.h>
#include <malloc.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <optional>
#include <random>

#include "base/interruption.hpp"
#include "base/settings.hpp"
#include "data/csv/open_csv.hpp"
#include "data/kind.hpp"
#include "data/tables.hpp"
#include "support/captured_log.hpp"
#include "support/catch.hpp"

namespace gradwire::tables {
namespace {

/// Column "a" counts from `first`.
std::string counting(int rows, int first = 0) {
  return table_of("a,b,y", rows,
                  [&](int row) { return fmt::format("{},w{},{}", first + row, row % 3, row % 2); });
}

/// Undoes the standardising of that column.
Values counts_in(const Dataset& rows, const Columns& columns) {
  Values counts = values_of(rows, "x");
  for (double& count : counts)
    count = std::round(count * columns.inputs[0].deviation + columns.inputs[0].mean);
  return counts;
}

/// Writes rows of the same made-up table in a way of its own.
class Saver {
 public:
  /// Zero is the plain way.
  explicit Saver(unsigned way) : random_(way), is_plain_(way == 0) {
    if (!is_plain_) std::ranges::shuffle(order_, random_);
  }

  std::string save(int begin, int end, bool keeps_order) {
    if (keeps_order) std::ranges::sort(order_);
    std::string text = pick({"", "\xef\xbb\xbf", "A title\n\n"});
    text += line({"price", keeps_order ? "share" : "SHARE", "zip", "flag", "town", "y"}, "");
    const std::string zip_start = pick({"", "0"});
    const std::string zip_end = pick({"", decimal_ + "0", decimal_ + "00"});
    for (int row = begin; row < end; ++row) {
      const int cents = row * 7919 % 500'000;
      const std::string whole =
          cents >= 100'000 && pick({"", "grouped"}) == "grouped"
              ? fmt::format("{}{}{:03}", cents / 100'000, decimal_ == "." ? "," : ".", cents / 100 % 1000)
              : std::to_string(cents / 100);
      const std::string gap = pick({"", "NA", "#N/A", "null"});
      const std::string zeros = pick({"", decimal_ + "0", decimal_ + "00"});
      text += line(
          {row % 11 == 5 ? gap : fmt::format("{}{}{}{:02}", pick({"", "$"}), whole, decimal_, cents % 100),
           pick({fmt::format("0{}{:02}", decimal_, row % 97), fmt::format("{}%", row % 97)}),
           fmt::format("{}{}{}", zip_start, 1000 + row % 5, zip_end),
           row % 3 == 0 ? pick({"true", "TRUE"}) : pick({"false", "False"}),
           row % 13 == 0 ? gap : fmt::format("Köln, {}", row % 9), std::to_string(row % 4) + zeros},
          std::to_string(row));
    }
    return text;
  }

 private:
  std::string pick(const Words& choices) { return choices[is_plain_ ? 0 : random_() % choices.size()]; }

  std::string line(const Words& fields, const std::string& index) {
    Words written(has_index_ ? 1 : 0, index);
    for (const int column : order_) {
      const std::string& field = fields[column];
      const bool needs_quotes = field.find(delimiter_) != std::string::npos;
      written.push_back(needs_quotes ? fmt::format("\"{}\"", field)
                                     : pick({field, fmt::format(" {} ", field)}));
    }
    return fmt::format("{}{}", fmt::join(written, delimiter_), line_end_);
  }

  std::mt19937 random_;
  bool is_plain_;
  std::vector<int> order_{0, 1, 2, 3, 4, 5};
  std::string delimiter_ = pick({",", ";", "\t"});
  std::string decimal_ = pick({".", ","});
  std::string line_end_ = pick({"\n", "\r\n"});
  bool has_index_ = pick({"", "index"}) == "index";
};

TEST_CASE("every way of saving and splitting a table gives the same bits") {
  const CsvOptions options{.label = "Y", .text = {"zip"}, .validation = {.fraction = 0.2, .seed = 3}};
  const CsvSplits plain = open_text(Saver(0).save(0, 200, true), options);
  REQUIRE(plain.columns.numbers() == 3);
  for (int way = 1; way <= 30; ++way) {
    CAPTURE(way);
    const Scratch scratch;
    const int cut = way * 6;
    const std::vector files{scratch.write("1.csv", Saver(way).save(0, cut, true)),
                            scratch.write("2.csv", Saver(way + 100).save(cut, 200, false))};
    CHECK(are_equal(open_csv(files, options), plain));
    CHECK(are_equal(open_csv(files, {.validation = options.validation, .columns = plain.columns}), plain));
  }
}

TEST_CASE("a folder's parts are read in natural order") {
  const Scratch scratch;
  scratch.write("part-10.csv", counting(2, 4));
  scratch.write("part-2.CSV", counting(2, 2));
  scratch.write("part-1", counting(2));
  scratch.write("part-2.CSV.gz", "its packed copy");
  for (const char* other : {"part-3.csv", "_SUCCESS"}) scratch.write(other, "");
  for (const char* other : {".part-1.crc", "README.md"}) scratch.write(other, "words");
  const CsvSplits table = open_csv({scratch.path()}, {.label = "y"});
  CHECK(counts_in(*table.train, table.columns) == Values{0, 1, 2, 3, 4, 5});
  CHECK_THAT(notes_of(table), has_text("not reading " + (scratch / "part-2.CSV.gz").string()));
  CHECK_THAT(error_of<IoError>([&] {
               open_csv({scratch.path(), scratch / "part-1"}, {.label = "y"});
             }),
             has_text("given twice"));
}

TEST_CASE("a first row that has the label's name among its values is not taken for the header") {
  const std::string wines = "1,14.2,1.7\n2,12.3,0.9\n1,13.2,1.8\n2,12.1,1.1\n";
  CHECK_THAT(refusal_of(wines, {.label = "1"}),
             has_text("t.csv:1: this looks like a row of data") && has_text("label on line 3"));
  CHECK_THAT(refusal_of("5.1,red,setosa\n6.3,blue,virginica\n4.9,red,setosa\n", {.label = "setosa"}),
             has_text("--header-line 1"));
  CHECK(open_text(wines, {.label = "1", .format = {.header_line = 1}}).train->size() == 3);

  const auto [header, label] = GENERATE(
      table<std::string, std::string>({{"0,1,2", "1"}, {"age,0,height", "0"}, {"400.5,class,401", "class"}}));
  CHECK(open_text(header + "\n3,0,5\n4,1,7\n", {.label = label}).train->size() == 2);
}

TEST_CASE("later files need the first one's columns") {
  const Scratch scratch;
  const auto open_with = [&](const std::string& second) {
    return open_csv({scratch.write("1.csv", counting(6)), scratch.write("2.csv", second)}, {.label = "y"});
  };
  CHECK_THAT(error_of<IoError>([&] { open_with("a,y\n1,0\n"); }),
             has_text("2.csv:1: there is no column 'b'"));
  const CapturedLog warnings;
  CHECK(open_with("a,b,c,y\n1,w0,1,0\n").train->size() == 7);
  REQUIRE(warnings.lines().size() == 1);
  CHECK_THAT(warnings.lines()[0], has_text("2.csv: leaving out 'c'"));
}

TEST_CASE("a validation set is read by what the training rows taught") {
  const Scratch scratch;
  const auto train = scratch.write("train.csv", counting(6));
  scratch.write("sample_submission.csv", "id,y\n1,0\n");
  const auto open_with = [&](const std::string& test) {
    scratch.write("test.csv", test);
    return open_csv({scratch.path()}, {.label = "y"});
  };
  const CsvSplits table = open_with("y;b;a\n1,0;w2;100\n0e0;w0;7\n");
  CHECK(table.columns == open_text(counting(6)).columns);
  CHECK(counts_in(*table.test, table.columns) == Values{100, 7});
  CHECK(values_of(*table.test, "categories") == Values{3, 1});
  CHECK(values_of(*table.test, "y") == Values{1, 0});
  CHECK(are_equal(table, open_csv({train}, {.label = "y", .validation = {scratch / "test.csv"}})));
  CHECK(are_equal(table, open_csv({train}, {.label = "y", .validation = {scratch.path()}})));

  CHECK_THAT(error_of<IoError>([&] { open_with("a,b,y\n1,w0,0\n1,w0,2\n"); }),
             has_text("test.csv:3: '2' in column 'y' is no class"));
  CHECK_THAT(error_of<IoError>([&] { open_csv({train}, {.label = "y", .validation = {train}}); }),
             has_text("in the validation set"));

  const CsvSplits competition = open_with("a,b\n1,w0\n");
  CHECK(competition.test == nullptr);
  CHECK_THAT(notes_of(competition), has_text("which has no label"));
  CHECK_THROWS_AS(open_csv({train}, {.label = "y", .validation = {scratch / "test.csv"}}), IoError);
}

TEST_CASE("a fraction holds out its share, which has no part in the statistics") {
  const int rows = GENERATE(5, 17, 1000);
  const double fraction = GENERATE(1e-30, 0.1, 0.5);
  CAPTURE(rows, fraction);
  const CsvSplits table = open_text(counting(rows), {.validation = {.fraction = fraction}});
  Values counts = counts_in(*table.train, table.columns);
  CHECK(table.columns.inputs[0].mean ==
        Approx(std::accumulate(counts.begin(), counts.end(), 0.0) / counts.size()));
  CHECK(std::abs(table.test->size() - fraction * rows) <= 1);
  std::ranges::copy(counts_in(*table.test, table.columns), std::back_inserter(counts));
  std::ranges::sort(counts);
  Values all(rows);
  std::iota(all.begin(), all.end(), 0);
  CHECK(counts == all);
}

TEST_CASE("the seed chooses the held-out rows, and some are always left") {
  const auto held_out = [](std::uint64_t seed) {
    const CsvSplits table = open_text(counting(100), {.validation = {.fraction = 0.2, .seed = seed}});
    return counts_in(*table.test, table.columns);
  };
  CHECK(held_out(1) == held_out(1));
  CHECK(held_out(1) != held_out(2));
  const Columns columns = open_text(counting(6)).columns;
  CHECK(open_text(counting(3), {.validation = {.fraction = 0.999}, .columns = columns}).train->size() == 1);
  CHECK_THAT(refusal_of(counting(1), {.validation = {.fraction = 0.5}}), has_text("at least two rows"));
}

/// Each row takes 800 bytes once it is read.
std::string wide_table(int rows) {
  std::string header = "y,a,b";
  std::string rest;
  for (int column = 3; column < 100; ++column) {
    header += fmt::format(",c{}", column);
    rest += ",1";
  }
  return table_of(header, rows,
                  [&](int row) { return fmt::format("{},{},w{}{}", row % 2, row, row % 7, rest); });
}

TEST_CASE("rows in a temporary file equal those in memory") {
  const Scratch scratch;
  const std::vector files{scratch.write("t.csv", wide_table(6000))};
  const CsvOptions options{.label = "y", .validation = {.fraction = 0.3}};
  const CsvSplits in_memory = open_csv(files, options);
  CHECK_THAT(notes_of(in_memory), !has_text("temporary file"));
  for (const std::uint64_t bytes : {0, 1 << 20}) {
    const CsvSplits spilled = csv::open_within(files, options, bytes);
    CHECK_THAT(notes_of(spilled), has_text("temporary file"));
    CHECK(are_equal(spilled, in_memory));
  }
}

TEST_CASE("the temporary file has no name, and a folder that cannot take it is an error") {
  const Scratch scratch;
  const Scratch temporary;
  const std::vector files{scratch.write("t.csv", wide_table(3000))};
  const std::optional<std::string> before = environment("TMPDIR");
  ::setenv("TMPDIR", (temporary / "absent").c_str(), 1);
  const std::string message = error_of<IoError>([&] { csv::open_within(files, {.label = "y"}, 0); });
  ::setenv("TMPDIR", temporary.path().c_str(), 1);
  const CsvSplits table = csv::open_within(files, {.label = "y"}, 0);
  before ? ::setenv("TMPDIR", before->c_str(), 1) : ::unsetenv("TMPDIR");
  CHECK_THAT(message, has_text("absent: No such file") && has_text("TMPDIR"));
  CHECK_THAT(notes_of(table), has_text(temporary.path().string()));
  CHECK(std::filesystem::is_empty(temporary.path()));
}

// A sanitizer's allocator keeps no such count.
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
TEST_CASE("memory stays level when a table grows tenfold") {
  const auto allocated = [] {
    return static_cast<std::int64_t>(::mallinfo2().uordblks + ::mallinfo2().hblkhd);
  };
  const auto peak_for = [&](int rows, std::uint64_t bytes) {
    const Scratch scratch;
    const std::vector files{scratch.write("t.csv", wide_table(rows))};
    const std::int64_t before = allocated();
    std::int64_t peak = 0;
    const InterruptionScope watch([&] {
      peak = std::max(peak, allocated() - before);
      return false;
    });
    const CsvSplits table = csv::open_within(files, {.label = "y", .validation = {.fraction = 0.5}}, bytes);
    return std::max(peak, allocated() - before);
  };
  const std::int64_t small = peak_for(6000, 1 << 20);
  CHECK(peak_for(60'000, 1 << 20) < small + 100'000);
  CHECK(peak_for(60'000, 1 << 30) > small + 40'000'000);
}
#endif

TEST_CASE("a long read can be interrupted") {
  int asked = 0;
  const InterruptionScope scope([&] { return ++asked > 4; });
  CHECK_THROWS_AS(open_text(counting(30'000)), Cancelled);
}

TEST_CASE("a table is known by its name, and is text to whoever wants text") {
  const Scratch scratch;
  CHECK(kind_of_data(scratch.write("a.CSV", "")) == DataKind::csv);
  CHECK(kind_of_data(scratch.write("b.tsv.gz", "")) == DataKind::csv);
  CHECK(kind_of_data(scratch.write("README", "")) == DataKind::text);
  CHECK(kind_of_data(scratch.path()) == DataKind::csv);
  CHECK(kind_preferring_text(scratch.path()) == DataKind::text);
  CHECK(kind_preferring_text(scratch / "a.CSV") == DataKind::text);
}

}  // namespace
}  // namespace gradwire::tables
