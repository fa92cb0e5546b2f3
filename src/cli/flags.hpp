#pragma once

// Flags that `train` and `predict` share.

#include <fmt/format.h>

#include <set>
#include <string>

#include <gradwire/context.hpp>
#include <gradwire/csv.hpp>

#include "cli/checks.hpp"

namespace gradwire::cli {

/// Such as "--lr".
inline std::set<std::string> given_flags(const CLI::App& parser) {
  std::set<std::string> names;
  for (const CLI::Option* flag : parser.get_options()) {
    if (flag->count() > 0) names.insert(flag->get_name());
  }
  return names;
}

/// Takes up to `most` words each time that it is given. CLI11's lists without a limit would split "[a,b]".
inline CLI::Option* as_list(CLI::Option* option, int most = 1 << 20) {
  return option->expected(1, most)->allow_extra_args(false)->take_all();
}

/// `csv_format_flags` names them.
inline void add_csv_format_flags(CLI::App& parser, CsvFormat& to) {
  // One word at a time, since predict's inputs may follow.
  as_list(parser.add_option("--missing", to.missing, "Another word for a missing value; repeatable"), 1)
      ->type_name("WORD");
  parser
      .add_option("--encoding", to.encoding, "The files' encoding: a name that iconv knows, such as CP1252")
      ->capture_default_str();
  const auto store_delimiter = [&to](const std::string& text) {
    const bool is_tab = text == "tab" || text == "\\t";
    if (!is_tab && text.size() != 1)
      throw CLI::ValidationError("--delimiter",
                                 fmt::format("'{}' is neither one ASCII character nor tab", text));
    to.delimiter = is_tab ? '\t' : text.front();
  };
  parser
      .add_option_function<std::string>("--delimiter", store_delimiter,
                                        "The character between columns [by the file]")
      ->type_name("CHAR|tab");
  parser
      .add_option_function<std::string>(
          "--decimal", [&to](const std::string& text) { to.decimal = text.front(); },
          "The mark before a number's fraction [by the file]")
      ->check(one_of({".", ","}));
  parser
      .add_option("--header-line", to.header_line, "The line with the columns' names, from 1 [by the file]")
      ->transform(at_least<std::int64_t>(1));
}

/// Where and how a worker computes. `Arguments` has a field for each.
template <class Arguments>
void add_machine_flags(CLI::App& parser, Arguments& to) {
  parser
      .add_option("--threads", to.threads, "Threads for each worker's ops [the host's cores, shared fairly]")
      ->transform(at_least(0));
  parser.add_option("--device", to.device, "Where to compute: auto, cpu, cuda or cuda:N")
      ->capture_default_str();
  parser.add_flag_callback(
      "--tf32", [&to] { to.tf32 = true; }, "Let a GPU's products and convolutions use TF32");
  add_choice<Precision>(parser, "--precision", to.precision, "What products and convolutions multiply");
}

}  // namespace gradwire::cli
