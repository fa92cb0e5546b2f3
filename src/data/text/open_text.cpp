// From a path to a training text and a validation text.

#include <algorithm>
#include <cmath>
#include <map>
#include <set>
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

/// The set of a file in a folder that has exactly a set's name.
SetName set_of_folder(std::string_view file) {
  return first_name(file) == file ? SetName::none : set_named(first_name(file));
}

/// Where there are tokens, text is what they were made from, and does not count.
Files text_or_tokens_below(const storage::Path& folder, const storage::Path& except) {
  Files files = files_below(folder, except);
  const auto tokens = std::ranges::find(files, FileKind::tokens, kind_of_file);
  const auto text = std::ranges::find(files, FileKind::other, kind_of_file);
  if (tokens != files.end() && text != files.end()) {
    log(LogLevel::warning, "reading the tokens in {}, such as {}, and ignoring the text, such as {}",
        folder.string(), *tokens, *text);
  }
  const FileKind wanted = tokens != files.end() ? FileKind::tokens : FileKind::other;
  std::erase_if(files, [&](const std::string& file) { return kind_of_file(file) != wanted; });
  if (files.empty()) fail<IoError>("{} has no file of text or tokens", folder.string());
  return files;
}

/// The files at a path, by the set that their names tell.
class Listing {
 public:
  Listing(const storage::Path& path, const storage::Path& except) {
    if (!storage::is_folder(path)) {
      sets_[SetName::none] = {path};
      return;
    }
    const Files files = text_or_tokens_below(path, except);
    std::set<SetName> with_folder;
    for (const std::string& file : files) with_folder.insert(set_of_folder(file));
    for (const std::string& file : files) {
      // Beside "train/", "training_notes.md" is in no set.
      const SetName mentioned = set_mentioned(file);
      sets_[with_folder.contains(mentioned) ? set_of_folder(file) : mentioned].push_back(path / file);
    }
    const bool has_many_strays = has(SetName::none) && sets_[SetName::none].size() > most_strays;
    is_split_ = with_folder.contains(SetName::train) || (has(SetName::train) && !has_many_strays);
  }

  [[nodiscard]] Files to_train_on() const {
    if (!is_split_) {
      if (const Files held = named_for_evaluation(); !held.empty()) {
        log(LogLevel::warning,
            "{} is named like a validation set, and is trained on. Give it as the validation set, or put the "
            "rest into a folder named train",
            held[0]);
      }
      return all();
    }
    if (has(SetName::none)) {
      const Files& others = sets_.at(SetName::none);
      log(LogLevel::warning, "training on the files named like {}, and leaving out {} in no set, such as {}",
          sets_.at(SetName::train)[0], others.size(), others[0]);
    }
    return sets_.at(SetName::train);
  }

  /// Of those that lie beside a training set.
  [[nodiscard]] Files to_evaluate_on() const { return is_split_ ? named_for_evaluation() : Files{}; }

  [[nodiscard]] Files all() const {
    Files files;
    for (const auto& [set, members] : sets_) files.insert(files.end(), members.begin(), members.end());
    std::ranges::sort(files);
    return files;
  }

 private:
  [[nodiscard]] bool has(SetName set) const { return sets_.contains(set); }

  [[nodiscard]] Files named_for_evaluation() const {
    for (const SetName set : {SetName::validation, SetName::test}) {
      if (has(set)) return sets_.at(set);
    }
    return {};
  }

  std::map<SetName, Files> sets_;
  /// Whether the names count.
  bool is_split_ = false;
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
  const Files training_files = listing.to_train_on();
  const auto train = corpus_of(training_files);
  const Range whole{0, train->size()};
  DataSplits data{.train = windows_of(train, whole, length, path.string()), .input = {length}};

  if (validation.fraction > 0) {
    const std::int64_t cut = whole.end - std::llround(validation.fraction * static_cast<double>(whole.end));
    data.train =
        windows_of(train, {0, cut}, length, "the training part of " + path.string(), "a smaller fraction");
    data.test = windows_of(train, {cut, whole.end}, length, "the validation part of " + path.string(),
                           "a larger fraction");
  } else if (const Files files = validation_files(listing, validation); !files.empty()) {
    require_apart(training_files, files);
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
