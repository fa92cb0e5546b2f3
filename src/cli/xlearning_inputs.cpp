#include "cli/xlearning_inputs.hpp"

#include <zlib.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <utility>

#include "accord/failure_relay.hpp"
#include "accord/texts.hpp"
#include "base/fail.hpp"
#include "base/json_brackets.hpp"
#include "base/settings.hpp"
#include "base/storage.hpp"
#include "cli/xlearning.hpp"
#include "data/litter.hpp"

namespace gradwire::cli {
namespace {

using storage::Path;

constexpr std::string_view activity = "gathering XLearning's input";
constexpr std::size_t piece_bytes = std::size_t{4} << 20U;

/// For each file, the worker that has been dealt it.
using Deal = std::map<std::string, int>;

/// Whether `file` is `root`, or a reader of that folder would find it. No name with ".." after `root` is.
bool is_data_in(const std::string& root, const std::string& file) {
  if (!(file + '/').starts_with(root + '/')) return false;
  const Path rest = file.substr(root.size());
  return std::ranges::none_of(rest, [](const Path& name) { return is_litter(name); });
}

void add_files_at(const Path& path, Texts& files) {
  if (!storage::is_folder(path)) return files.push_back(path);
  for (const std::string& name : storage::list_folder(path)) {
    if (!is_litter(name)) add_files_at(path / name, files);
  }
}

Texts files_at(const Path& path) {
  Texts files;
  if (storage::exists(path)) add_files_at(path, files);
  std::ranges::sort(files);
  return files;
}

/// Every worker's answer, by rank.
template <class List>
std::vector<Texts> ask_all(Communicator& world, const List& list) {
  FailureRelay failures(world);
  Texts own;
  failures.guard(activity, [&] { own = list(); });
  failures.settle();
  return gather_texts(world, own);
}

/// Without "./" and a last slash. Empty unless it lies below the working directory.
std::string in_container(const std::string& path) {
  if (path.empty() || storage::is_remote(path) || Path(path).is_absolute()) return {};
  const std::string inner = (Path(path) / "").lexically_normal().parent_path();
  return inner.empty() || inner == "." || *Path(inner).begin() == ".." ? "" : inner;
}

/// This worker's files by alias, with the strategy PLACEHOLDER.
std::map<std::string, Texts> own_lists() {
  constexpr const char* variable = "INPUT_FILE_LIST";
  constexpr const char* file = "inputFileList.txt";
  constexpr std::uint64_t max_bytes = 1 << 30;
  const std::optional<std::string> given = environment(variable);
  const std::string json =
      given || !storage::exists(file) ? given.value_or("") : storage::read_file(file, max_bytes);
  if (json.find_first_not_of(" \r\n") == std::string::npos) return {};
  require_few_brackets(json, given ? variable : file);
  try {
    return nlohmann::json::parse(json).get<std::map<std::string, Texts>>();
  } catch (const nlohmann::json::exception& error) {
    fail("{} is not a JSON object with a list of files for each alias: {}", given ? variable : file,
         error.what());
  }
}

/// The alias that `path` is or lies below, and then this worker's files of it.
Texts own_list_for(const std::string& path) {
  for (auto& [name, files] : own_lists()) {
    const std::string alias = in_container(name);
    if (!(path + '/').starts_with(alias + '/')) continue;
    for (std::string& file : files) {
      if (file.starts_with("file:/")) file.erase(0, file.find_first_not_of('/', file.find('/')) - 1);
    }
    files.insert(files.begin(), alias);
    return std::move(files);
  }
  return {};
}

/// The files at a path in an input, where they lie.
struct Listed {
  /// What the path stands for.
  std::string root;
  Deal deal;
  /// Holds for a whole input or for none of it, so that a reader can tell a --val that lies inside --data.
  bool lies_among_others = false;
};

std::string deepest_common_folder(const Deal& deal) {
  const std::string& first = deal.begin()->first;
  const std::string& last = deal.rbegin()->first;
  const std::string common(first.begin(), std::ranges::mismatch(first, last).in1);
  const std::size_t slash = common.rfind('/');
  if (slash == std::string::npos)
    fail<IoError>("XLearning's input has {} and {}, which share no folder", first, last);
  return common.substr(0, slash);
}

/// It stops at the first other file, since a pattern's root may hold much else.
bool holds_only(const Path& path, const Deal& deal) {
  if (deal.contains(path)) return true;
  const auto first_below = deal.lower_bound(path / "");
  if (first_below == deal.end() || !first_below->first.starts_with((path / "").native())) return false;
  return std::ranges::all_of(storage::list_folder(path), [&](const std::string& name) {
    return is_litter(name) || holds_only(path / name, deal);
  });
}

/// Whether the input is all that its root holds, as it is unless `--input` has a pattern or a list.
bool fills_root(Communicator& world, const std::string& root, const Deal& deal) {
  std::uint8_t fills = 0;
  try {
    if (world.rank() == 0) fills = holds_only(root, deal) ? 1 : 0;
  } catch (const IoError&) {  // the files may be readable though their root is not
  }
  world.broadcast(std::span{&fills, 1});
  return fills != 0;
}

std::optional<Listed> find_listed(Communicator& world, const std::string& path) {
  const std::vector<Texts> lists = ask_all(world, [&] { return own_list_for(path); });
  std::string alias;
  Deal deal;
  for (int rank = 0; rank < world.size(); ++rank) {
    if (lists[rank].empty()) continue;
    alias = lists[rank].front();
    for (const std::string& file : std::span{lists[rank]}.subspan(1)) deal.emplace(file, rank);
  }
  if (deal.empty()) return std::nullopt;

  const auto keep_only = [&](const std::string& root) {
    std::erase_if(deal, [&](const auto& dealt) { return !is_data_in(root, dealt.first); });
  };
  const std::string folder = deepest_common_folder(deal);
  keep_only(folder);
  const bool lies_among_others = deal.size() > 1 && !fills_root(world, folder, deal);
  const std::string wanted = folder + path.substr(alias.size());
  keep_only(wanted);
  if (deal.empty()) fail<IoError>("XLearning's input '{}' has no file at {}", alias, wanted);
  const bool is_one_file = deal.size() == 1 && !lies_among_others;
  return Listed{is_one_file ? deal.begin()->first : wanted, deal, lies_among_others};
}

/// Gives every worker the file `to`, with what `owner` finds at `from`.
void spread_file(Communicator& world, int owner, const Path& from, const Path& to) {
  FailureRelay failures(world);
  std::unique_ptr<storage::InputFile> input;
  std::unique_ptr<storage::OutputFile> output;
  std::uint64_t size = 0;
  failures.guard(activity, [&] {
    if (world.rank() == owner) {
      input = storage::open_file(from);
      size = input->size();
      if (from == to) return;
    }
    storage::make_folder(storage::folder_of(to));
    output = storage::create_file(to);
  });
  world.broadcast(std::span{&size, 1}, owner);
  std::vector<std::uint8_t> piece;
  for (std::uint64_t offset = 0; offset < size; offset += piece.size()) {
    piece.resize(std::min<std::uint64_t>(piece_bytes, size - offset));
    if (input)
      failures.guard(activity, [&] { input->read(offset, std::as_writable_bytes(std::span{piece})); });
    failures.settle();
    world.broadcast(std::span{piece}, owner);
    if (output) failures.guard(activity, [&] { output->append(std::as_bytes(std::span{piece})); });
  }
  if (output) failures.guard(activity, [&] { output->finish(); });
  failures.settle();
}

Texts checksums_of(const Texts& files) {
  Texts checksums;
  std::vector<Bytef> piece;
  for (const std::string& file : files) {
    const auto input = storage::open_file(file);
    uLong checksum = 0;
    for (std::uint64_t offset = 0; offset < input->size(); offset += piece.size()) {
      piece.resize(std::min<std::uint64_t>(piece_bytes, input->size() - offset));
      input->read(offset, std::as_writable_bytes(std::span{piece}));
      checksum = crc32_z(checksum, piece.data(), piece.size());
    }
    checksums.push_back(std::to_string(checksum));
  }
  return checksums;
}

/// What all workers have alike: a script has unpacked it in each container, or an earlier call has spread it.
Texts common_files(Communicator& world, const std::vector<Texts>& shares) {
  Texts common = shares.front();
  for (const Texts& share : shares)
    std::erase_if(common, [&](const std::string& file) { return !std::ranges::binary_search(share, file); });
  const std::vector<Texts> checksums = ask_all(world, [&] { return checksums_of(common); });
  return std::ranges::count(checksums, checksums.front()) == world.size() ? common : Texts{};
}

/// With the strategy DOWNLOAD, completes every worker's folder, and returns its files.
Texts pool_downloads(Communicator& world, const std::string& path) {
  const std::vector<Texts> shares =
      ask_all(world, [&] { return is_private_to_container(path) ? files_at(path) : Texts{}; });
  if (world.size() == 1) return shares.front();
  Texts files = common_files(world, shares);

  Deal deal;
  for (int rank = 0; rank < world.size(); ++rank) {
    for (const std::string& file : shares[rank]) {
      if (std::ranges::binary_search(files, file)) continue;
      if (!is_data_in(path, file))
        fail<IoError>("rank {} offers the file {:?}, which is no part of the input {}", rank, file, path);
      const auto [other, is_new] = deal.emplace(file, rank);
      if (is_new) continue;
      fail<IoError>(
          "ranks {} and {} each have a file {}, since XLearning's DOWNLOAD drops the names of folders. "
          "Submit with --input-strategy PLACEHOLDER",
          other->second, rank, file);
    }
  }
  for (const auto& [file, owner] : deal) {
    spread_file(world, owner, "." / Path(file), "." / Path(file));
    files.push_back(file);
  }
  std::ranges::sort(files);
  return files;
}

/// An input after all workers have met over it.
struct Gathered {
  std::string path;
  /// Empty if it is no alias.
  Texts files;
  /// Set if the files lie on HDFS among others, and have not been copied to `path`.
  std::optional<Listed> scattered;
};

Gathered gather(Communicator& world, const std::string& given) {
  const std::string path = in_container(given);
  if (path.empty() || !xlearning_workers()) return {given};

  Gathered input{path};
  if (const std::optional<Listed> listed = find_listed(world, path)) {
    for (const auto& [file, owner] : listed->deal) input.files.push_back(file);
    if (listed->lies_among_others) {
      input.scattered = listed;
    } else {
      input.path = listed->root;
    }
  } else {
    input.files = pool_downloads(world, path);
    if (input.files.size() == 1) input.path = input.files.front();
  }
  if (input.files.empty() && is_private_to_container(path)) {
    fail<IoError>(
        "no worker has a file at {}. It must be the alias of an --input, with the strategy PLACEHOLDER or "
        "DOWNLOAD",
        given);
  }
  return input;
}

}  // namespace

std::string whole_input(Communicator& world, const std::string& path) {
  const Gathered input = gather(world, path);
  if (!input.scattered) return input.path;
  for (const auto& [file, owner] : input.scattered->deal)
    spread_file(world, owner, file, input.path + file.substr(input.scattered->root.size()));
  return input.path;
}

std::vector<std::string> input_files(Communicator& world, const std::string& path, Folders folders) {
  const Gathered input = gather(world, path);
  if (input.files.empty() || (folders == Folders::keep && !input.scattered)) return {input.path};
  return input.files;
}

bool is_private_to_container(const std::string& path) {
  const Path inner = in_container(path);
  return !inner.empty() && xlearning_workers() && storage::read_link(*inner.begin()).empty();
}

}  // namespace gradwire::cli
