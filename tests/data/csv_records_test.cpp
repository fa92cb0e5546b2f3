#include <algorithm>
#include <array>
#include <string>
#include <vector>

#include "data/contents.hpp"
#include "data/csv/records.hpp"
#include "simulator/seeds.hpp"
#include "support/captured_log.hpp"
#include "support/catch.hpp"
#include "support/errors.hpp"
#include "support/scratch.hpp"

namespace gradwire::csv {
namespace {

using namespace std::string_literals;
using simulator::Random;
using Row = std::vector<std::string>;
using Rows = std::vector<Row>;

struct Table {
  /// The header comes first.
  Rows rows;
  std::vector<std::int64_t> lines;
};

Table read(const std::string& content, const CsvFormat& format = {}, const Row& expected = {"label"}) {
  const Scratch scratch;
  RecordReader reader(scratch.write("t.csv", content), format, expected);
  Table table{{reader.names()}, {reader.header_line()}};
  while (const Record* record = reader.next()) {
    table.rows.emplace_back(record->fields.begin(), record->fields.end());
    table.lines.push_back(record->line);
  }
  return table;
}

std::string refusal_of(const std::string& content, const CsvFormat& format = {},
                       const Row& expected = {"label"}) {
  return error_of<IoError>([&] { read(content, format, expected); });
}

/// Of text whose bytes are the letters U+0001 to U+00FF.
std::string in_utf16(const std::string& latin1) {
  std::string wide = "\xff\xfe";
  for (const char letter : latin1) wide += {letter, '\0'};
  return wide;
}

TEST_CASE("a table has the same rows however it was saved") {
  const std::string content = GENERATE(
      as<std::string>{}, "x,town,label\n1,Oslo,a\n2,,b\n", "x;town;label\r\n1;Oslo;a\r\n2;;b",
      "x\ttown\tlabel\r1\tOslo\ta\r2\t\tb\r", "x|town|label\r\r\n1|Oslo|a\r\r\n2||b\r\r\n\x1a",
      "\xef\xbb\xbf\"x\",\"town\",\"label\"\n\"1\", \"Oslo\" ,\"a\"\n\"2\",\"\",\" b\"",
      "sep=:\nx:town:label\n1:Oslo:a\n2::b\n", "\"sep=;\"\nx;town;label\n1;Oslo;a\n2;;b\n",
      "Label;;\n;;\nx;town;label\n;;\n1;Oslo;a\n  \n2;;b\n;;\n",
      "Label\nx\ttown\tlabel\n1\tOslo\ta\n2\t\tb\n", "Target,label\nx,town,label\n1,Oslo,a\n2,,b\n",
      "Sales, by town, 2024\nx;town;label\n1;Oslo;a\n2;;b\n",
      "\"Best\" towns\n\"Draft\nx,town,label\n1,\"Oslo\",a\n2,,b\n",
      "# columns: x,town,label\nx,town,label\n# one\n1,Oslo,a\n#two\n# three, four\n# five,,\n2,,b\n",
      " x ,\u00a0town\u00a0,label\u3000\n1\u202f,\tOslo,a \n2, ,b\n", "x,town,label,,\n1,Oslo,a,,\n2,,b,,\n",
      "x,town,label\n1,Oslo,a,\n2,,b,\n", "x,town,label,\n1,Oslo,a\n2,,b,\n",
      "x,town,label\n1,Oslo,a\n\xef\xbb\xbf\"X\",Town,LABEL,\n2,,b,\n");
  CAPTURE(content);
  CHECK(read(content).rows == Rows{{"x", "town", "label"}, {"1", "Oslo", "a"}, {"2", "", "b"}});
}

TEST_CASE("quotes hold delimiters, quotes and line breaks") {
  const Table table =
      read("\"a\r\nb\",label\r\n\"1,\"\"2\"\"\r\n\r\n3\",x\r\n5\" disk,\"y\"\r\na \"b\" c,z\"\r\n");
  CHECK(table.rows ==
        Rows{{"a\nb", "label"}, {"1,\"2\"\n\n3", "x"}, {"5\" disk", "y"}, {"a \"b\" c", "z\""}});
  CHECK(table.lines == std::vector<std::int64_t>{1, 3, 6, 7});
}

TEST_CASE("a stray quote swallows no rows in silence") {
  CHECK_THAT(refusal_of("x,label\n1,a\n2,\"b\n3,c\n"),
             has_text("t.csv:3: a quote opens in this row and is never"));
  CHECK_THAT(refusal_of("x,label\n2,\"b\n3,c\n4,\"d\"\n"),
             has_text("t.csv:2: field 2 begins with a quote, and goes on after the next one on line 4"));

  const CapturedLog warnings;
  read("x,size,label\n1,\"two,\nlines\",a\n");
  CHECK(warnings.lines().empty());
  read("x,size,label\n1,\"big,a\n2,small,b\n3,5\",c\n");
  CHECK_THAT(warnings.text(), has_text("t.csv:2: quotes make one row of the lines up to 4"));
}

TEST_CASE("the header is told from what is like it") {
  CHECK(read(",text,spam\n0,hello,spam\n", {}, {"spam"}).rows ==
        Rows{{"", "text", "spam"}, {"0", "hello", "spam"}});
  CHECK(read("# label,x\n1,2\n").rows == Rows{{"label", "x"}, {"1", "2"}});
  CHECK(read("# of rooms,label\n# 1,#N/A\n").rows == Rows{{"# of rooms", "label"}, {"# 1", "#N/A"}});
  CHECK(read("a, b, c;label\n1,5;2,5\n").rows == Rows{{"a, b, c", "label"}, {"1,5", "2,5"}});
  CHECK(read("label\n#1\nb;c\n").rows == Rows{{"label"}, {"#1"}, {"b;c"}});
  CHECK(read("Report\nx;y\n1,5;2,5\n", {}, {}).rows == Rows{{"x", "y"}, {"1,5", "2,5"}});
  CHECK(read("x,label\n").rows.size() == 1);
}

TEST_CASE("what is ambiguous names the flag that settles it") {
  const std::string two_headers = "Target,label,\nx,y,label\n1,2,a\n";
  CHECK_THAT(refusal_of(two_headers),
             has_text("t.csv:1: this line or line 2 could be the header. Say which with --header-line"));
  CHECK(read(two_headers, {.header_line = 2}).rows == Rows{{"x", "y", "label"}, {"1", "2", "a"}});

  const std::string two_delimiters = "a,label,b;label;c\n1,2,3;4;5\n";
  CHECK_THAT(refusal_of(two_delimiters),
             has_text("t.csv:1: the delimiter could be ',' or ';'. Say which with --delimiter"));
  CHECK(read(two_delimiters, {.delimiter = ';'}).rows[1] == Row{"1,2,3", "4", "5"});

  const std::string sorted = "1,a\nx,label\n2,b\n";
  CHECK_THAT(refusal_of(sorted),
             has_text("t.csv:1: this looks like a row of data") && has_text("--header-line 2"));
  CHECK(read(sorted, {.header_line = 2}).rows.size() == 2);

  const std::string far_down = repeated("note\n", 100) + "x,label\n1,a\n";
  CHECK_THAT(refusal_of(far_down), has_text("--header-line"));
  CHECK(read(far_down, {.header_line = 101}).lines == std::vector<std::int64_t>{101, 102});

  CHECK_THAT(refusal_of("x label\n1 a\n"), has_text("pass --delimiter"));
  CHECK(read("x label\n1 a\n", {.delimiter = ' '}).rows[1] == Row{"1", "a"});
}

TEST_CASE("a name that is not there is shown beside the likeliest header") {
  CHECK_THAT(refusal_of("A title, with commas\n\nx;Lable;town\n1,5;a;Oslo\n"),
             has_text("t.csv:3: there is no column 'label'") && has_text("has 'x', 'Lable', 'town'") &&
                 has_text("The nearest to 'label' is 'Lable'"));
  CHECK_THAT(refusal_of("x1,y\n1,2\n", {}, {"x1", "x2", "y"}),
             has_text("no column 'x2'") && !has_text("nearest"));
  CHECK_THAT(refusal_of(",y\n1,2\n", {}, {""}), has_text("no column ''"));
  CHECK_THAT(refusal_of("5.1,3.5,setosa\n4.9,3.0,setosa\n"),
             has_text("t.csv:1:") && has_text("add a line of names"));
  CHECK_THAT(refusal_of("\x1b[2Jx,y\n1,2\n"), has_text("\\x1b[2Jx"));
}

TEST_CASE("what is no table is refused with its line") {
  const auto [content, complaint] = GENERATE(table<std::string, std::string>({
      {"", "t.csv: the file is empty"},
      {"\xef\xbb\xbf\r\n \n", "t.csv: the file is empty"},
      {"\"x\"y,label\n1,a\n2,b\n", "t.csv:1: field 1 begins with a quote"},
      {"x,X,label\n", "t.csv:1: columns 1 and 2 have the same name"},
      {"x,y,label\n1,2,a\n3,b\n", "t.csv:3: the row has 2 fields, and the header on line 1 names 3"},
      {"x,label,\n1,a,\n1,5,b\n", "t.csv:3: the row has 3 fields"},
      {"town,label,x\nOslo,a,1\nParis, TX,b,\nRome,c,\n", "t.csv:3: the row has another number of fields"},
      {"x,y,label,\n1,2,a,\n3,b,\n", "t.csv:3: the row has another number of fields"},
      {"x,label\n1,a\nlabel,x\nb,2\n", "t.csv:3: the header comes again, with its columns in another order"},
      {"x,label\na,1\nb,2\nTotal:,3\n,\n", "t.csv:4: the last of the rows begins with 'Total'"},
      {"x,label\na,1\nSUM,1\nx,label\nb,2\n", "t.csv:3: the last of the rows"},
      {"label,x,y\na,1,2\nSource: a survey,,\n", "t.csv:3: the last of the rows has only 'Source: a survey'"},
      {"x,label\n1,a\0\n"s, "t.csv:2: there is a zero byte after '1,a'"},
      {"PK\x03\x04\x14\0"s, ".xlsx"},
      {"PAR1\x15\x04", "Parquet"},
      {"\x1f\x8b\x08", "its gzip stream ends early"},
  }));
  CHECK_THAT(refusal_of(content), has_text(complaint));
  CHECK(read("x,label\nTotal,1\nShell,2\nTotal,3\n").rows.size() == 4);
}

TEST_CASE("options that cannot hold are refused") {
  const std::string content = "x,label\n1,a\n";
  CHECK_THAT(refusal_of(content, {.encoding = "klingon"}), has_text("iconv does not know"));
  CHECK_THAT(refusal_of(content, {.encoding = ""}), has_text("--encoding is empty"));
  CHECK_THAT(refusal_of(content, {.delimiter = '"'}), has_text("--delimiter is"));
  CHECK_THAT(refusal_of(content, {.header_line = 0}), has_text("lines count from 1"));
  CHECK_THAT(refusal_of(content, {.header_line = 9}), has_text("t.csv:9: --header-line names this line"));
}

TEST_CASE("text is UTF-8 unless an encoding is named") {
  const std::string latin1 = "x,label\r\n" + repeated("1,a\r\n", 30'000) + "2,caf\xe9\r\n";
  const std::string wide = in_utf16(latin1);
  CHECK_THAT(refusal_of(latin1), has_text("t.csv:30002: the text is not UTF-8") && has_text("--encoding"));
  CHECK_THAT(refusal_of(latin1, {.encoding = "ASCII"}), has_text("t.csv:30002: the text is not ASCII"));
  CHECK_THAT(refusal_of(wide), has_text("t.csv:1:") && has_text("--encoding UTF-16"));
  CHECK_THAT(refusal_of(wide.substr(2)), has_text("t.csv:1:") && has_text("--encoding"));
  CHECK_THAT(refusal_of(wide + "3", {.encoding = "UTF-16"}), has_text("t.csv:30003: the text is not UTF-16"));
  for (const Table& table : {read(latin1, {.encoding = "ISO-8859-1"}), read(wide, {.encoding = "UTF-16"})}) {
    CHECK(table.rows.back() == Row{"2", "caf\u00e9"});
    CHECK(table.lines.back() == 30'002);
  }
  // An odd start puts letters of two bytes across the ends of blocks.
  CHECK(read("x,label\n12," + repeated("\x93\xfa", 70'000), {.encoding = "SHIFT_JIS"}).rows[1][1] ==
        repeated("\u65e5", 70'000));
  for (const char* bytes : {"\xc0\xaf", "\xed\xa0\x80", "\xf4\x90\x80\x80", "\xe2\x82"})
    CHECK_THAT(refusal_of("x,label\n1,"s + bytes), has_text("t.csv:2: the text is not UTF-8"));
}

TEST_CASE("an accent is the same joined to its letter or apart") {
  CHECK(read("x,label\ne\u0301,\u304b\u3099\n\"u\u0308\",\u1112\u1161\n").rows ==
        Rows{{"x", "label"}, {"\u00e9", "\u304c"}, {"\u00fc", "\ud558"}});
  // Arabic, Tamil, and the sign for the angstrom, in a field whose last line is ASCII.
  CHECK(read("x,label\n\u0627\u0653,\u0b95\u0bc6\u0bbe\n\"\u212b\nb\",c\n").rows ==
        Rows{{"x", "label"}, {"\u0622", "\u0b95\u0bca"}, {"\u00c5\nb", "c"}});
}

TEST_CASE("a name has one key in all its spellings") {
  CHECK(name_key(" Hours  per\nWeek ") == name_key("hours_per-week"));
  CHECK(name_key("GRO\u0308SSE\u00a0\uff08m\uff09") == name_key("gr\u00f6\u00dfe (m)"));
  CHECK(name_key("x_1_11") != name_key("x_11_1"));
  CHECK(name_key("lag_1") != name_key("lag_-1"));
}

TEST_CASE("rows and columns have limits") {
  const std::size_t row_bytes = std::size_t{4} << 20U;
  CHECK(read("x,label\n1," + std::string(row_bytes - 2, 'a')).rows[1][1].size() == row_bytes - 2);
  CHECK_THAT(refusal_of("x,label\n1," + std::string(row_bytes - 1, 'a')),
             has_text("t.csv:2: the line is longer"));
  CHECK_THAT(refusal_of("x,label\n1,\"" + repeated(std::string(1023, 'a') + "\n", 4097) + "\"\n"),
             has_text("t.csv:2: a quote opens in this row and is not closed within the limit"));
  const std::string last = GENERATE("label", "\"label\"");
  CHECK(read(std::string(65'535, ',') + last).rows[0].size() == 65'536);
  CHECK_THAT(refusal_of(std::string(65'536, ',') + last),
             has_text("t.csv:1: the row has more than the limit of 65536"));
}

/// Writes a table in a dialect of its own choice, and notes the line on which each row begins.
class RandomWriter {
 public:
  explicit RandomWriter(Random& random) : random_(random) {}

  std::string text_of(const Rows& rows) {
    if (random_.one_in(3)) text_ = "\xef\xbb\xbf";
    if (random_.one_in(8)) end_line("sep="s + delimiter_);
    for (int titles = random_.below(3); titles > 0; --titles) {
      const std::string title = random_.among(std::array{"Label", "Report 2024", "# made by \"us\"", ""});
      end_line(title + std::string(random_.one_in(2) ? rows[0].size() - 1 : 0, delimiter_));
    }
    for (const Row& row : rows) {
      lines.push_back(line_);
      write(row);
      if (random_.one_in(20)) end_line(" " + std::string(random_.below(6), delimiter_));
      if (random_.one_in(50)) write(rows[0]);
    }
    if (random_.one_in(3)) text_.resize(text_.size() - line_end_.size());
    return text_;
  }

  std::vector<std::int64_t> lines;

 private:
  void write(const Row& row) {
    for (const std::string& field : row) {
      if (&field != row.data()) text_ += delimiter_;
      if (spaced_) text_ += ' ';
      const bool quoted = quote_all_ || field.starts_with('"') ||
                          field.find_first_of("\n"s + delimiter_) != std::string::npos;
      if (quoted) text_ += '"';
      for (const char letter : field) {
        if (letter == '\n') {
          end_line("");
        } else {
          text_.append(quoted && letter == '"' ? 2 : 1, letter);
        }
      }
      if (spaced_) text_ += random_.among(std::array{"", " ", "\u00a0"});
      if (quoted) text_ += '"';
    }
    end_line(std::string(padding_, delimiter_));
  }

  void end_line(const std::string& text) {
    text_ += text + line_end_;
    ++line_;
  }

  Random& random_;
  char delimiter_ = random_.among(std::string(",;\t|"));
  std::string line_end_ = random_.among(std::array{"\n", "\r\n", "\r"});
  bool quote_all_ = random_.one_in(4);
  bool spaced_ = random_.one_in(4);
  int padding_ = random_.one_in(3) ? random_.below(3) : 0;
  std::string text_;
  std::int64_t line_ = 1;
};

Rows random_table(Random& random) {
  constexpr std::array pieces{"7",   "-0.25", "word", ",",      ";",      "|",         "\"",
                              "a b", "a\tb",  "a\nb", "\u00e9", "\u65e5", "\U0001f600"};
  const int columns = 2 + random.below(random.one_in(5) ? 40 : 4);
  Rows rows(1);
  for (int column = 0; column < columns; ++column)
    rows[0].push_back("c"s + random.among(pieces) + std::to_string(column) + "c");
  const int label = random.below(columns);
  rows[0][label] = "label";
  for (int count = random.below(random.one_in(20) ? 6000 : 30); count > 0; --count) {
    Row& row = rows.emplace_back(columns);
    for (std::string& field : row) {
      for (int length = random.below(4); length > 0; --length) field += random.among(pieces);
    }
    row[label] += "y";
    row.back() += "z";  // or it may look like a note
  }
  return rows;
}

TEST_CASE("random tables in random dialects are read back") {
  const CapturedLog quiet;  // random text may look like stray quotes
  for (const std::uint64_t seed : simulator::seeds(300)) {
    INFO(simulator::replay(seed));
    Random random(seed);
    const Rows rows = random_table(random);
    RandomWriter writer(random);
    const std::string text = writer.text_of(rows);
    const Table table = read(random.one_in(10) ? gzipped(text) : text);
    REQUIRE(table.rows == rows);
    REQUIRE(table.lines == writer.lines);
  }
}

TEST_CASE("a damaged table gives full rows, or an error that names the file") {
  const CapturedLog quiet;  // random text may look like stray quotes
  for (const std::uint64_t seed : simulator::seeds(300)) {
    INFO(simulator::replay(seed));
    Random random(seed);
    const Rows rows = random_table(random);
    std::string text = RandomWriter(random).text_of(rows);
    for (int faults = 1 + random.below(3); faults > 0; --faults)
      text[random.below(text.size())] = random.among("\",;\n\r #\xc3\x80");
    try {
      const Table table = read(text);
      REQUIRE(std::ranges::all_of(table.rows,
                                  [&](const Row& row) { return row.size() == table.rows[0].size(); }));
    } catch (const IoError& error) {
      REQUIRE_THAT(error.what(), has_text("t.csv:"));
    }
  }
}

}  // namespace
}  // namespace gradwire::csv
