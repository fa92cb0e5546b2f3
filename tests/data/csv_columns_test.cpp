// How a table's columns are judged, and read again for a trained model.

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "data/tables.hpp"
#include "support/captured_log.hpp"
#include "support/catch.hpp"

namespace gradwire::tables {
namespace {

using Kind = Column::Kind;

/// Column "a" has these fields, beside a sound input and a label.
std::string with_column(int rows, const std::function<std::string(int)>& field) {
  return table_of("a;b;y", rows,
                  [&](int row) { return fmt::format("{};{};{}", field(row), row % 7, row % 2); });
}

std::string with_column(const Words& fields) {
  return with_column(static_cast<int>(fields.size()), [&](int row) { return fields[row]; });
}

Column column_of(const Words& fields, const CsvOptions& options = {}) {
  return open_text(with_column(fields), options).columns.inputs[0];
}

TEST_CASE("numbers are standardised, and text is looked up") {
  const CsvSplits table = open_text("age,town,Y\n1,b,no\n3,a,yes\nNA,b,no\n1,,no\n3,a,yes\n,once,no\n");
  CHECK(table.columns.inputs == std::vector<Column>{{"age", Kind::number, 2, 1, true},
                                                    {"town", Kind::text, 0, 1, false, {"", "a", "b"}}});
  CHECK(table.columns.label == Column{"Y", Kind::text, 0, 1, false, {"no", "yes"}});
  CHECK(table.classes == 2);
  CHECK(table.input == Shape{2});
  CHECK(values_of(*table.train, "x") == Values{-1, 0, 1, 0, 0, 1, -1, 0, 1, 0, 0, 1});
  CHECK(values_of(*table.train, "categories") == Values{3, 2, 3, 1, 2, 0});
  CHECK(values_of(*table.train, "y") == Values{0, 1, 0, 0, 1, 0});
  CHECK_THAT(notes_of(table),
             has_text("t.csv: 6 rows, separated by ','\n"
                      "  age   number   mean 2, deviation 1; 2 missing\n"
                      "  town  text     2 categories: 'a', 'b'; 1 missing; 1 rare value as unknown\n"
                      "  Y     label    2 classes: 'no', 'yes'\n"));
  CHECK_THROWS_AS(table.train->get(std::vector<std::int64_t>{6}), InvalidArgument);
}

TEST_CASE("a stray word among numbers is an error, wherever it is") {
  const int stray = GENERATE(0, 1, 4500, 9999);
  const std::string text =
      with_column(10'000, [&](int row) { return row == stray ? "oops" : std::to_string(row % 50); });
  const std::string message = refusal_of(text);
  CHECK_THAT(message, has_text(fmt::format("t.csv:{}: 'oops' in column 'a' is not a number", stray + 2)));
  CHECK_THAT(message, has_text("--missing 'oops'") && has_text("--text 'a'") && has_text("--ignored 'a'"));
  CHECK(open_text(text, {.format = {.missing = {"oops"}}}).columns.inputs[0].has_gaps);
  CHECK(open_text(text, {.text = {"A"}}).columns.inputs[0].categories.size() == 50);
  CHECK(open_text(text, {.ignored = {"a"}}).columns.inputs[0].kind == Kind::ignored);
  CHECK_THAT(refusal_of(text, {.numbers = {"a"}}), has_text(fmt::format("t.csv:{}: ", stray + 2)));
}

TEST_CASE("it is the variety of words that makes a mixed column text") {
  CHECK_THAT(
      refusal_of(with_column(6000, [](int row) { return row < 5000 ? "unknown" : std::to_string(row); })),
      has_text("t.csv:2: 'unknown'"));
  CHECK_THAT(refusal_of(with_column({"1", "2", "inf"})), has_text("t.csv:4: 'inf'"));
  CHECK(column_of({"0", "0", "a", "a", "b", "b"}).categories == Words{"0", "a", "b"});

  const CapturedLog warnings;
  const CsvSplits tickets = open_text(
      with_column(400, [](int row) { return fmt::format("{}{}", row % 4 == 3 ? "PC " : "", row % 200); }));
  CHECK(tickets.columns.inputs[0].categories.size() == 200);
  REQUIRE(warnings.lines().size() == 1);
  CHECK_THAT(warnings.lines()[0], has_text("t.csv:5: 'PC 3'"));
}

TEST_CASE("a column of numbers is never lost in silence") {
  for (const Words& fields : {Words{"1", "x"}, Words{"1", "x", "x"}, Words{"0", "1", "x", "x", "x"}})
    CHECK_THAT(refusal_of(with_column(fields)), has_text("'x' in column 'a' is not a number"));

  const std::string form = GENERATE("{} kg", "{}-", "<{}.5", "USD {}", "{} m2", "1,23,{}");
  const auto spelt = [&](int row) { return fmt::format(fmt::runtime(form), 1000 + row); };
  for (const int every : {2, 3, 50}) {
    const auto field = [&](int row) { return row % every == 0 ? std::to_string(row) : spelt(row); };
    CHECK_THAT(refusal_of(with_column(600, field)), has_text("t.csv:3: ") && has_text("--ignored 'a'"));
  }

  const CapturedLog warnings;
  CHECK(open_text(with_column(600, spelt)).columns.inputs[0].kind == Kind::ignored);
  CHECK(column_of({"0", "1", "x", "x", "-", "-"}).kind == Kind::text);
  REQUIRE(warnings.lines().size() == 2);
  CHECK_THAT(warnings.lines()[0], has_text("t.csv:2: ") && has_text("left out"));
  CHECK_THAT(warnings.lines()[1], has_text("t.csv:4: ") && has_text("read as text"));
}

TEST_CASE("codes and bands earn no warning") {
  const CapturedLog warnings;
  const std::string form = GENERATE("id{}", "A-{}", "{} Main Street", "{0}-{0}9");
  open_text(with_column(100, [&](int row) { return fmt::format(fmt::runtime(form), row); }));
  column_of({"<=50K", ">50K", "<=50K", ">50K"});
  CHECK(warnings.lines().empty());
}

TEST_CASE("a column may begin after thousands of gaps") {
  const auto late = [](const char* prefix) {
    return open_text(
        with_column(9000, [&](int row) { return row < 8000 ? "" : fmt::format("{}{}", prefix, row % 2); }));
  };
  CHECK(late("").columns.inputs[0] == Column{"a", Kind::number, 0.5, 0.5, true});
  CHECK(late("w").columns.inputs[0].categories == Words{"", "w0", "w1"});
}

TEST_CASE("the decimal mark follows from the file's numbers") {
  CHECK(column_of({"1,234", "2,5"}) == column_of({"1.234", "2.5"}));
  CHECK(column_of({"1,234", "2.5"}) == column_of({"1234", "2.5"}));
  CHECK(open_text("a,y\n1.500,0\n2.500,1\n").columns.inputs[0].mean == 2);
  CHECK(open_text("a;b;y\n1.500;1;0\n2.500;0,5;1\n").columns.inputs[0].mean == 2000);

  for (const char* ambiguous : {"1,234", "1.234"}) {
    CHECK_THAT(refusal_of(with_column({"2", ambiguous})), has_text("t.csv:3: ") && has_text("--decimal"));
    CHECK(column_of({"2", ambiguous}, {.format = {.decimal = ambiguous[1]}}).mean == Approx(1.617));
  }
  CHECK_THAT(refusal_of("a,y\n\"1,234\",0\n5,1\n"), has_text("t.csv:2: ") && has_text("--decimal"));
  CHECK(open_text("a,y\n1.500,0\n\"2,5\",1\n").columns.inputs[0].mean == 751.25);
  CHECK_THAT(refusal_of("a,y\n1.500,0\n\"2,500\",1\n"), has_text("t.csv:2: ") && has_text("--decimal"));
  CHECK_THAT(refusal_of(table_of("a,y", 9000, [](int row) { return row < 8999 ? "1.500,0" : "\"2,5\",1"; })),
             has_text("t.csv:9001: ") && has_text("--decimal"));
  CHECK_THAT(refusal_of(with_column({"1.5", "2", "2,5"})), has_text("t.csv:4: ") && has_text("on line 2"));
  CHECK_THAT(refusal_of(with_column({"1.5", "2.5"}), {.format = {.decimal = ','}}), has_text("t.csv:2: "));
  CHECK_THROWS_AS(column_of({"1", "2"}, {.format = {.decimal = ';'}}), InvalidArgument);
}

TEST_CASE("a text column says nothing of the decimal mark") {
  const CsvSplits table = open_text("v;a;y\n1.5;1,500;0\nx;2,5;1\nx;2;0\nz;2;1\n");
  CHECK(table.columns.inputs[0].mean == 2);
  CHECK(table.columns.inputs[1].kind == Kind::text);
}

TEST_CASE("signs, dates and own missing numbers are read as a spreadsheet would") {
  CHECK(column_of({"12.5%", "0", "7%"}) == column_of({"0.125", "0", "0.07"}));
  CHECK(column_of({"$1,000.50", "($2)", "3"}) == column_of({"1000.5", "-2", "3"}));
  CHECK(column_of({"1970-01-01", "1970-01-03 00:00:00"}).mean == 86400);
  CHECK(column_of({"1", "-999,0", "2.5"}, {.format = {.missing = {"-999"}}}) == column_of({"1", "", "2.5"}));
  CHECK_THAT(refusal_of(with_column({"$1", "2", "3 €"})), has_text("t.csv:4: ") && has_text("another unit"));
  CHECK_THAT(refusal_of(with_column({"45000", "2024-01-01"})), has_text("t.csv:3: "));
  CHECK_THAT(refusal_of(with_column({"2024-01-01", "45000"})), has_text("t.csv:3: "));
  CHECK_THAT(notes_of(open_text(with_column({"01234", "98765"}))), has_text("leading zeros"));
  CHECK_THAT(notes_of(open_text(with_column({"3/4/2021", "3/4/2021", "4/4/2021"}))),
             has_text("only dates such as"));
}

TEST_CASE("categories match however they are saved") {
  CHECK(column_of({"TRUE", "True", "false", "FALSE"}).categories == Words{"false", "true"});
  CHECK(column_of({"012", "012", "2,50", "2,50", "7", "7.0"}, {.text = {"a"}}).categories ==
        Words{"12", "2.5", "7"});
}

TEST_CASE("two spellings in one column stay apart, with a warning") {
  const CapturedLog warnings;
  const std::string text = with_column({"1.10", "1.1", "02", "1.1", "1.10", "02"});
  const CsvSplits table = open_text(text, {.text = {"a"}});
  CHECK(table.columns.inputs[0].categories == Words{"1.1", "1.10", "2"});
  CHECK(values_of(*table.train, "categories") == Values{2, 1, 3, 1, 2, 3});
  CHECK(are_equal(table, open_text(text, {.columns = table.columns})));
  CHECK(column_of({"Ulm", "Ulm", "ulm"}).categories == Words{"Ulm"});
  REQUIRE(warnings.lines().size() == 2);
  CHECK_THAT(warnings.lines()[0], has_text("both '1.1' and '1.10'"));
  CHECK_THAT(warnings.lines()[1], has_text("both 'Ulm' and 'ulm'"));
}

TEST_CASE("a slip of typing in a category or a class earns a warning") {
  const std::string slip = GENERATE("new york", "New York.", "New  York", "NewYork", "Ｎew York");
  const CapturedLog warnings;
  column_of({"New York", "New York", slip, "A+", "A+", "A-", "A"});
  open_text("a;y\n1;New York\n2;Ulm\n3;" + slip + "\n");
  REQUIRE(warnings.lines().size() == 2);
  for (const std::string& line : warnings.lines()) CHECK_THAT(line, has_text("'" + slip + "'"));
}

TEST_CASE("dates in a local form earn a warning") {
  const std::string form = GENERATE("{}/3/2024", "2024/03/{}", "{} Mar 2024", "March {}th, 2024 9:30",
                                    "{}-Mar-24", "{}. März 2024", "2024-Mar-{}");
  const CapturedLog warnings;
  open_text(with_column(20, [&](int row) { return fmt::format(fmt::runtime(form), 10 + row % 9); }));
  REQUIRE(warnings.lines().size() == 1);
  CHECK_THAT(warnings.lines()[0], has_text("in column 'a'") && has_text("Write dates as 2024-12-31"));
}

TEST_CASE("text that never varies is left out") {
  CHECK(column_of({"ok", "ok", "ok"}).kind == Kind::ignored);
  CHECK(column_of({"ok", "ok", ""}).kind == Kind::text);
  CHECK(column_of({"ok", "ok", "ok"}, {.text = {"a"}}).kind == Kind::text);
}

TEST_CASE("the notes show a quote as it is") {
  CHECK_THAT(notes_of(open_text(with_column({"5\" disk", "5\" disk", "tape"}))), has_text("'5\" disk'"));
}

TEST_CASE("the order of the columns makes no difference") {
  CHECK(are_equal(open_text("B,t,a,s,y\n1,p,5,u,0\n2,p,3,v,1\n4,q,,u,1\n"),
                  open_text("s,y,a,t,B\nu,0,5,p,1\nv,1,3,p,2\nu,1,,q,4\n")));
}

TEST_CASE("columns that teach nothing are left out, with the reason") {
  const auto row = [](int row) { return fmt::format("{0},{0},,5,id{0},{1},{2}", row, row % 3, row % 2); };
  const std::string text = table_of(",Unnamed: 0,empty,same,id,a,y", 30, row);
  const CsvSplits table = open_text(text);
  CHECK(table.columns.inputs.size() == 4);
  CHECK(table.columns.numbers() == 1);
  CHECK_FALSE(all_of(*table.train).contains("categories"));
  CHECK_THAT(notes_of(table), has_text("2 unnamed columns") && has_text("no training row has a value") &&
                                  has_text("the same in every") && has_text("IDs or free text"));
  CHECK(values_of(*open_text(text, {.text = {"id"}}).train, "categories") == Values(30, 0));
  CHECK_THAT(refusal_of(text, {.ignored = {"a"}}), has_text("no column to learn from"));
}

TEST_CASE("categories are bounded, and the most common stay") {
  const auto field = [](int row) {
    return row % 2 == 1 && row > 30'000 ? "zebra" : fmt::format("w{}", row / 3);
  };
  const Words categories = open_text(with_column(33'000, field)).columns.inputs[0].categories;
  CHECK(categories.size() == 10'000);
  CHECK(categories.back() == "zebra");
  const std::string long_text(300, 'x');
  CHECK(column_of({long_text, long_text, "a", "a"}).categories == Words{"a"});
}

TEST_CASE("a label is classes or a quantity") {
  const auto labelled = [](const Words& labels, const CsvOptions& options = {}) {
    const auto row = [&](int row) { return fmt::format("{};{}", row, labels[row]); };
    return open_text(table_of("a;y", static_cast<int>(labels.size()), row), options);
  };
  const CsvSplits classes = labelled({"2", "10", "-1", "2", "10", "2"});
  CHECK(classes.columns.label.categories == Words{"-1", "10", "2"});
  CHECK(values_of(*classes.train, "y") == Values{2, 1, 0, 2, 1, 2});
  CHECK_THAT(notes_of(classes), has_text("--numbers 'y'"));
  CHECK(are_equal(classes, labelled({"2,0", "1e1", "-1,000", "02", "10", "2"})));
  CHECK(are_equal(classes, labelled({"2.0", "10", "-1", "2", "10", "2"}, {.text = {"y"}})));

  const CsvSplits quantity = labelled({"0.5", "2.5"});
  CHECK(quantity.classes == 0);
  CHECK(quantity.columns.label == Column{"y", Kind::number, 1.5, 1});
  CHECK(values_of(*quantity.train, "y") == Values{-1, 1});
  CHECK_THAT(notes_of(quantity), has_text("--text 'y'"));
  CHECK(labelled({"100", "250", "170"}).classes == 0);
  CHECK(labelled({"0", "1"}, {.numbers = {"y"}}).classes == 0);

  for (const char* only : {"cat", "1", "0.5"})
    CHECK_THAT(error_of<IoError>([&] { labelled({only, only}); }), has_text("in every training row"));
  CHECK_THAT(error_of<IoError>([&] { labelled({"1", "0", "l"}); }), has_text("t.csv:4: "));
  CHECK_THAT(error_of<IoError>([&] { labelled({"", "NA"}); }), has_text("no row with a label"));
  CHECK_THAT(refusal_of(table_of("a,y", 30, [](int row) { return fmt::format("{0},{0} kg", row); })),
             has_text("nearly every row has another label"));

  const CapturedLog warnings;
  CHECK(labelled({"a", "", "b", "?"}).train->size() == 2);
  REQUIRE(warnings.lines().size() == 1);
  CHECK_THAT(warnings.lines()[0], has_text("t.csv:3: ") && has_text("2 such rows"));
}

TEST_CASE("choices of columns that cannot hold are refused") {
  const std::string text = with_column({"1", "2"});
  CHECK_THAT(refusal_of(text, {.ignored = {"c"}}), has_text("no column 'c', which --ignored names"));
  CHECK_THAT(refusal_of(text, {.label = "z"}), has_text("no column 'z'"));
  CHECK_THROWS_AS(open_text(text, {.text = {"a"}, .numbers = {"A"}}), InvalidArgument);
  CHECK_THROWS_AS(open_text(text, {.ignored = {"y"}}), InvalidArgument);
  CHECK_THROWS_AS(open_text(text, {.validation = {.fraction = 1}}), InvalidArgument);
  CHECK_THROWS_AS(open_csv({}, {.label = "y"}), InvalidArgument);
  Columns columns = open_text(text).columns;
  columns.inputs[0].deviation = 0;
  CHECK_THROWS_AS(open_text(text, {.columns = columns}), InvalidArgument);
}

TEST_CASE("notes are short for a wide table, and harmless in a terminal") {
  std::string header = "y";
  for (int column = 0; column < 1000; ++column) header += fmt::format(",c{}", column);
  const CsvSplits table = open_text(table_of(header + ",\x1b[2J", 4, [](int row) {
    std::string line = std::to_string(row % 2);
    for (int column = 0; column < 1000; ++column) line += fmt::format(",{}", row);
    return line + (row == 0 ? ",c" : ",\"a\nb\"");
  }));
  CHECK(table.notes.size() < 25);
  CHECK_THAT(notes_of(table),
             has_text(R"(\x1b[2J)") && has_text(R"('a\nb')") && has_text("981 more columns"));
}

struct Trained {
  CsvSplits table = open_text("a,town,unused,y\n1,p,1,0\n3,q,2,1\n1,p,3,0\n3,q,4,1\n",
                              {.format = {.missing = {"-"}}, .ignored = {"unused"}});
  Scratch scratch;

  [[nodiscard]] CsvReader reader(const std::string& text, const CsvFormat& format = {}) const {
    return {scratch.write("new.csv", text), table.columns, format};
  }
};

TEST_CASE_METHOD(Trained, "a reader finds its columns by name, and gives rows in order") {
  CsvReader rows = reader("title\n\nTOWN;extra;A\nq;x;2,5\n\np;x;1\nq;x;3\n");
  const CsvReader::Rows first = rows.next(2);
  CHECK(first.lines == std::vector<std::int64_t>{4, 6});
  CHECK(values_of(first.batch["x"]) == Values{0.5, -1});
  CHECK(values_of(first.batch["categories"]) == Values{2, 1});
  CHECK_FALSE(first.batch.contains("y"));
  CHECK(rows.next(2).batch.size() == 1);
  CHECK(rows.next(2).lines.empty());
  CHECK(rows.next(2).batch.size() == 0);
  CHECK_THROWS_AS(rows.next(0), InvalidArgument);
  CHECK_THAT(error_of<IoError>([&] { (void)reader("a,y\n1,0\n"); }), has_text("no column 'town'"));
}

TEST_CASE_METHOD(Trained, "a reader settles the decimal mark as training does") {
  const auto first_x = [&](const std::string& text, const CsvFormat& format = {}) {
    return reader(text, format).next(1).batch["x"].values()[0];
  };
  CHECK(first_x("a,town\n2.500,p\n") == 0.5);
  CHECK(first_x("a;town\n2,500;p\n0,5;p\n") == 0.5);
  CHECK(first_x("a;town\n2,500;p\n", {.decimal = ','}) == 0.5);
  CHECK_THAT(error_of<IoError>([&] { first_x("a;town\n2,500;p\n"); }), has_text("--decimal"));
}

TEST_CASE_METHOD(Trained, "a reader stays failed after a word among numbers") {
  CsvReader rows = reader("a,town\n1,p\nten,p\n2,p\n");
  for (int attempt = 0; attempt < 2; ++attempt)
    CHECK_THAT(error_of<IoError>([&] { (void)rows.next(5); }), has_text("new.csv:3: 'ten' in column 'a'"));
}

TEST_CASE_METHOD(Trained, "a reader matches another case, and tells of a single unknown value") {
  const CapturedLog warnings;
  const std::string text = table_of("a,town", 50, [](int row) { return row == 0 ? "1,r" : "1,Q"; });
  Values expected(50, 2);
  expected[0] = 0;
  CHECK(values_of(reader(text).next(99).batch["categories"]) == expected);
  REQUIRE(warnings.lines().size() == 2);
  CHECK_THAT(warnings.lines()[0], has_text("new.csv:2: 'r'") && has_text("1 of the 50 rows"));
  CHECK_THAT(warnings.lines()[1], has_text("new.csv:3: 'Q'") && has_text("49 of the 50 rows"));
}

TEST_CASE_METHOD(Trained, "a reader warns once of each thing that training never had") {
  const CapturedLog warnings;
  const Batch batch = reader("a,town\n-,r\n,s\n1e300,\n-1e300,NA\n").next(10).batch;
  CHECK(values_of(batch["x"]) == Values{0, 0, 1e6, -1e6});
  CHECK(values_of(batch["categories"]) == Values{0, 0, 0, 0});
  REQUIRE(warnings.lines().size() == 4);
  CHECK_THAT(warnings.lines()[0], has_text("new.csv:2: column 'a' has no value"));
  CHECK_THAT(warnings.lines()[1], has_text("new.csv:4: ") && has_text("far from"));
  CHECK_THAT(warnings.lines()[2], has_text("new.csv:4: column 'town' has no value"));
  CHECK_THAT(warnings.lines()[3], has_text("new.csv:2: 'r'") && has_text("2 of the 4 rows"));
}

}  // namespace
}  // namespace gradwire::tables
