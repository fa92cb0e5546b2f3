// From a path to a training text and a validation text.

#include <algorithm>
#include <cmath>
#include <map>
#include <system_error>
#include <utility>

#include <gradwire/text.hpp>

#include "base/fail.hpp"
#include "base/log.hpp"
#include "data/file_tree.hpp"
#include "data/hold_out.hpp"
#include "data/text/windows.hpp"

namespace gradwire {
namespace text {
namespace {

constexpr std::int64_t max_length = 1 << 24;
/// A stray token would otherwise ask for a model that fills the memory.
constexpr std::int64_t max_vocabulary = 1 << 24;
constexpr std::int64_t byte_values = 256;
/// Among more files than this whose names tell no set, "train_robbery.txt" is just another book.
constexpr std::size_t most_strays = 8;

using Files = std::vector<std::string>;

/// By a word of its first name, as in "train/1.txt", "wiki.valid.raw" or "web_test_003.bin".
SetName set_of(std::string_view file) {
  for (std::string_view rest = first_name(file); !rest.empty();) {
    const std::size_t end = std::min(rest.find_first_of("._-0123456789"), rest.size());
    if (const SetName set = set_named(rest.substr(0, end)); set != SetName::none) return set;
    rest.remove_prefix(std::min(end + 1, rest.size()));
  }
  return SetName::none;
}

/// The files at a path, by the set that their names tell. Where there are tokens, text is what they were made
/// from, and does not count.
class Listing {
 public:
  Listing(const storage::Path& path, const storage::Path& except) {
    if (!storage::is_folder(path)) {
      sets_[SetName::none] = {path};
      return;
    }
    const Files files = files_below(path);
    const bool has_tokens = std::ranges::count(files, FileKind::tokens, kind_of_file) > 0;
    for (const std::string& file : files) {
      if (kind_of_file(file) != (has_tokens ? FileKind::tokens : FileKind::other)) continue;
      if (!except.empty() && lies_in(except, path, file)) continue;
      sets_[set_of(file)].push_back(path / file);
    }
    if (sets_.empty()) fail<IoError>("{} has no file of text or tokens", path.string());
    if (has(SetName::none) && sets_[SetName::none].size() > most_strays) sets_ = {{SetName::none, all()}};
  }

  [[nodiscard]] bool has(SetName set) const { return sets_.contains(set); }

  [[nodiscard]] Files to_train_on() const {
    if (!has(SetName::train)) return all();
    if (has(SetName::none)) {
      const Files& others = sets_.at(SetName::none);
      log(LogLevel::warning,
          "training on the files named like {}, and leaving out {} named like no set, such as {}",
          sets_.at(SetName::train)[0], others.size(), others[0]);
    }
    return sets_.at(SetName::train);
  }

  /// Of those that lie beside a training set.
  [[nodiscard]] Files to_evaluate_on() const {
    for (const SetName set : {SetName::validation, SetName::test}) {
      if (has(SetName::train) && has(set)) return sets_.at(set);
    }
    return {};
  }

  [[nodiscard]] Files all() const {
    Files files;
    for (const auto& [set, members] : sets_) files.insert(files.end(), members.begin(), members.end());
    std::ranges::sort(files);
    return files;
  }

 private:
  /// Whether `file` of `folder` is `place`, or below it.
  static bool lies_in(const storage::Path& place, storage::Path folder, const storage::Path& file) {
    return std::ranges::any_of(file, [&](const storage::Path& name) {
      std::error_code no_such_place;
      return std::filesystem::equivalent(folder /= name, place, no_such_place);
    });
  }

  std::map<SetName, Files> sets_;
};

std::shared_ptr<const Corpus> corpus_of(const Files& files) {
  return std::make_shared<Corpus>(std::vector<TokenFile>(files.begin(), files.end()));
}

bool holds_bytes(const Corpus& corpus) { return corpus.files()[0].holds_bytes(); }

/// Checks the tokens, and returns the vocabulary that they have.
std::int64_t vocabulary_of(const Corpus& corpus, std::int64_t given) {
  std::int64_t vocabulary = given == 0 && holds_bytes(corpus) ? byte_values : given;
  if (holds_bytes(corpus) && vocabulary >= byte_values) return vocabulary;
  for (const TokenFile& file : corpus.files()) {
    vocabulary = std::max(vocabulary, given > 0 ? file.scan(given, "the vocabulary")
                                                : file.scan(max_vocabulary, "the largest vocabulary"));
  }
  return vocabulary;
}

/// `what` and `remedy` are for the message if it is too short.
std::shared_ptr<const Dataset> windows_of(const std::shared_ptr<const Corpus>& corpus, Range tokens,
                                          std::int64_t length, std::string_view what,
                                          std::string_view remedy = "more text") {
  if (tokens.size() <= length) {
    fail<IoError>("{} has {} {}, and one sample of length {} needs {}. Use a shorter length, or {}", what,
                  tokens.size(), holds_bytes(*corpus) ? "bytes" : "tokens", length, length + 1, remedy);
  }
  return std::make_shared<Windows>(corpus, tokens, length);
}

void check(const TextOptions& options) {
  check_validation("open_text", options.validation);
  if (options.length < 1 || options.length > max_length)
    fail("open_text: the length is {}, and must be from 1 to {}", options.length, max_length);
  if (options.vocabulary < 0 || options.vocabulary > max_vocabulary)
    fail("open_text: the vocabulary is {}, and must be from 0 to {}", options.vocabulary, max_vocabulary);
}

Files validation_files(const Listing& beside, const Validation& validation) {
  if (validation.path.empty()) return beside.to_evaluate_on();
  const Listing own(validation.path, {});
  const Files named = own.to_evaluate_on();
  return named.empty() ? own.all() : named;
}

DataSplits open(const storage::Path& path, const TextOptions& options) {
  check(options);
  const auto& [length, vocabulary, validation] = options;
  const Listing listing(path, validation.path);
  const auto train = corpus_of(listing.to_train_on());
  const Range whole{0, train->size()};
  DataSplits data{.train = windows_of(train, whole, length, path.string()), .input = {length}};

  if (validation.fraction > 0) {
    const std::int64_t cut = whole.end - std::llround(validation.fraction * static_cast<double>(whole.end));
    data.train =
        windows_of(train, {0, cut}, length, "the training part of " + path.string(), "a smaller fraction");
    data.test = windows_of(train, {cut, whole.end}, length, "the validation part of " + path.string(),
                           "a larger fraction");
  } else if (const Files files = validation_files(listing, validation); !files.empty()) {
    const auto test = corpus_of(files);
    if (holds_bytes(*test) != holds_bytes(*train))
      fail<IoError>("one of {} and {} is text and the other tokens, so no model fits both", path.string(),
                    files[0]);
    data.test = windows_of(test, {0, test->size()}, length,
                           files.size() == 1 ? files[0] : "the validation set from " + files[0] + " on");
    data.classes = vocabulary_of(*test, vocabulary);
  }
  data.classes = std::max(data.classes, vocabulary_of(*train, vocabulary));
  return data;
}

}  // namespace
}  // namespace text

DataSplits open_text(const std::filesystem::path& path, const TextOptions& options) {
  return text::open(path, options);
}

}  // namespace gradwire
