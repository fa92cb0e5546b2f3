#include "train/storage/checkpoint.hpp"

#include <algorithm>
#include <charconv>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "base/fail.hpp"
#include "base/storage.hpp"
#include "tensor/safetensors.hpp"
#include "tensor/transfer.hpp"
#include "train/setup/reproducible_options.hpp"
#include "train/storage/records.hpp"

namespace gradwire::train {
namespace {

constexpr const char* version_key = "gradwire_checkpoint";
constexpr const char* plain_version = "1";
/// So that a reader which knows nothing of tables refuses it.
constexpr const char* version_with_tables = "2";
/// It may have tables too.
constexpr const char* version_with_residuals = "3";
constexpr const char* residual_prefix = "residual/";

using Tensors = std::map<std::string, Tensor>;

Tensors by_stored_name(const ModelState& state) {
  Tensors tensors;
  for (const auto& [name, tensor] : state.weights) tensors["model/" + name] = tensor;
  for (const auto& [name, tensor] : state.buffers) tensors["model/" + name] = tensor;
  for (const auto& [name, tensor] : state.optimizer) tensors["optimizer/" + name] = tensor;
  return tensors;
}

const char* version_for(const ModelState& state) {
  if (!state.residuals.empty()) return version_with_residuals;
  return state.tables.empty() ? plain_version : version_with_tables;
}

/// Takes out those that fit their parameters. Any others stay, as a difference.
std::vector<NamedTensor> take_residuals(Tensors& stored, std::span<const NamedTensor> weights) {
  std::vector<NamedTensor> residuals;
  for (const auto& [name, parameter] : weights) {
    const auto found = stored.find(residual_prefix + name);
    if (found == stored.end()) continue;
    const Tensor& rows = found->second;
    if (rows.dtype() != DType::float32 || rows.shape().axes() != 2 ||
        rows.shape()[1] != parameter.shape().elements())
      continue;
    residuals.push_back({name, rows});
    stored.erase(found);
  }
  return residuals;
}

const std::string& entry(const Safetensors& content, const std::string& key) {
  const auto found = content.metadata.find(key);
  if (found == content.metadata.end()) fail("its metadata has no '{}'", key);
  return found->second;
}

std::uint64_t number_entry(const Safetensors& content, const std::string& key) {
  const std::string& text = entry(content, key);
  std::uint64_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc{} || end != text.data() + text.size()) fail("its '{}' is not a number", key);
  return number;
}

struct Metadata {
  RunIdentity identity;
  Bookmark bookmark;
  std::vector<std::string> tables;
};

std::vector<std::string> names_of(std::span<const NamedTable> tables) {
  std::vector<std::string> names(tables.size());
  std::ranges::transform(tables, names.begin(), &NamedTable::name);
  return names;
}

Metadata parse_metadata(const std::filesystem::path& file, const Safetensors& content) {
  try {
    const std::string& version = entry(content, version_key);
    if (version != plain_version && version != version_with_tables && version != version_with_residuals) {
      fail("it has format version {}, and this gradwire reads versions {} to {}", version, plain_version,
           version_with_residuals);
    }
    Metadata metadata{
        {entry(content, "optimizer"), number_entry(content, "seed"), format_config(entry(content, "config"))},
        {progress_from_json(entry(content, "progress")), number_entry(content, "metrics_bytes")}};
    if (content.metadata.contains("reproducible"))
      metadata.identity.reproducible = entry(content, "reproducible");
    if (version == version_with_tables || content.metadata.contains("tables")) {
      metadata.tables = names_from_json(entry(content, "tables"));
      metadata.bookmark.table_folder = entry(content, "table_folder");
      if (!is_table_folder(metadata.bookmark.table_folder)) fail("its 'table_folder' names no such folder");
    }
    return metadata;
  } catch (const InvalidArgument& error) {
    fail<IoError>("cannot read the checkpoint {}: {}", file.string(), error.what());
  }
}

std::optional<std::string> difference(const RunIdentity& stored, const RunIdentity& live) {
  if (stored.optimizer != live.optimizer) {
    return fmt::format("the optimizer was {} and is now {}", stored.optimizer, live.optimizer);
  }
  if (stored.seed != live.seed) return fmt::format("the seed was {} and is now {}", stored.seed, live.seed);
  if (auto change = reproducible_difference(stored.reproducible, live.reproducible)) return change;
  if (const auto setting = config_difference(stored.config, live.config)) return "the config's " + *setting;
  return std::nullopt;
}

std::optional<std::string> difference(const Tensors& stored, const Tensors& live) {
  const auto describe = [](const Tensors& tensors, const std::string& name) -> std::string {
    const auto found = tensors.find(name);
    if (found == tensors.end()) return "absent";
    return fmt::format("{} {}", to_string(found->second.dtype()), to_string(found->second.shape()));
  };
  for (const Tensors* tensors : {&live, &stored}) {
    for (const auto& [name, tensor] : *tensors) {
      const std::string before = describe(stored, name);
      const std::string now = describe(live, name);
      if (before != now) return fmt::format("'{}' was {} and is now {}", name, before, now);
    }
  }
  return std::nullopt;
}

std::optional<std::string> difference(const std::vector<std::string>& stored,
                                      const std::vector<std::string>& live) {
  for (const std::string& name : stored) {
    if (std::ranges::count(live, name) == 0)
      return fmt::format("the model no longer has the table '{}'", name);
  }
  for (const std::string& name : live) {
    if (std::ranges::count(stored, name) == 0) return fmt::format("the model had no table '{}'", name);
  }
  return std::nullopt;
}

std::optional<std::string> difference(const Metadata& metadata, const Tensors& stored,
                                      const RunIdentity& identity, const ModelState& state) {
  if (auto change = difference(metadata.identity, identity)) return change;
  if (auto change = difference(metadata.tables, names_of(state.tables))) return change;
  return difference(stored, by_stored_name(state));
}

std::optional<Metadata> peek_metadata(const std::filesystem::path& file) {
  try {
    return parse_metadata(file, {.metadata = read_safetensors_metadata(file)});
  } catch (const IoError&) {
    return std::nullopt;
  }
}

Safetensors read_sound(const std::filesystem::path& file) {
  try {
    return read_safetensors(file, Checksum::yes);
  } catch (const storage::Unavailable&) {
    throw;
  } catch (const IoError& error) {
    throw DamagedCheckpoint(error.what());
  }
}

/// The tables come first, since only they can turn out to be damaged.
void load_into(const ModelState& state, const std::filesystem::path& file, const Bookmark& bookmark,
               const Tensors& stored) {
  try {
    load_tables(state.tables, storage::folder_of(file) / bookmark.table_folder);
  } catch (const storage::Unavailable&) {
    throw;
  } catch (const IoError& error) {
    fail<DamagedCheckpoint>("the tables of {}: {}", file.string(), error.what());
  }
  for (const auto& [name, tensor] : by_stored_name(state)) overwrite(tensor, stored.at(name));
}

}  // namespace

void write_checkpoint(const std::filesystem::path& file, const RunIdentity& identity, const ModelState& state,
                      const Bookmark& bookmark) {
  Safetensors content{
      .tensors = by_stored_name(state),
      .metadata = {{version_key, version_for(state)},
                   {"optimizer", identity.optimizer},
                   {"seed", std::to_string(identity.seed)},
                   {"config", identity.config},
                   {"progress", to_json(bookmark.progress)},
                   {"metrics_bytes", std::to_string(bookmark.metrics_bytes)}},
  };
  if (!identity.reproducible.empty()) content.metadata["reproducible"] = identity.reproducible;
  for (const auto& [name, rows] : state.residuals) content.tensors[residual_prefix + name] = rows;
  if (!state.tables.empty()) {
    content.metadata["tables"] = to_json(names_of(state.tables));
    content.metadata["table_folder"] = bookmark.table_folder;
  }
  write_safetensors(file, content, Checksum::yes);
}

Bookmark read_checkpoint(const std::filesystem::path& file, const RunIdentity& identity,
                         const ModelState& state) {
  Safetensors content = read_sound(file);
  const Metadata metadata = parse_metadata(file, content);
  std::vector<NamedTensor> residuals = take_residuals(content.tensors, state.weights);
  if (const auto change = difference(metadata, content.tensors, identity, state))
    fail("cannot resume from {}: {}. Change that back, or choose another folder", file.string(), *change);
  load_into(state, file, metadata.bookmark, content.tensors);
  state.residuals = std::move(residuals);
  return metadata.bookmark;
}

std::int64_t read_model(const std::filesystem::path& file, const std::optional<std::string>& config,
                        std::span<const NamedTensor> weights, std::span<const NamedTensor> buffers,
                        std::span<const NamedTable> tables) {
  Safetensors content = read_sound(file);
  const Metadata metadata = parse_metadata(file, content);
  std::erase_if(content.tensors, [](const auto& stored) { return !stored.first.starts_with("model/"); });
  std::vector<NamedTensor> no_residuals;
  const ModelState state{weights, buffers, {}, tables, no_residuals};
  RunIdentity identity = metadata.identity;
  identity.config = config.value_or(identity.config);
  if (const auto change = difference(metadata, content.tensors, identity, state))
    fail("{} is of another model than this evaluator's: {}", file.string(), *change);
  load_into(state, file, metadata.bookmark, content.tensors);
  return metadata.bookmark.progress.steps;
}

std::optional<Bookmark> peek_checkpoint(const std::filesystem::path& file) {
  const std::optional<Metadata> metadata = peek_metadata(file);
  return metadata ? std::optional(metadata->bookmark) : std::nullopt;
}

void require_same_run(const std::filesystem::path& file, const RunIdentity& identity) {
  if (const auto metadata = peek_metadata(file); metadata && !difference(metadata->identity, identity))
    return;
  try {
    if (const auto change = difference(parse_metadata(file, read_sound(file)).identity, identity))
      fail("{} is another run's: {}. Give this worker another folder", file.string(), *change);
  } catch (const DamagedCheckpoint&) {  // which may be all that made it look different
  }
}

}  // namespace gradwire::train
