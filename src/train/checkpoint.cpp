#include "train/checkpoint.hpp"

#include <charconv>
#include <map>
#include <optional>

#include "base/fail.hpp"
#include "tensor/safetensors.hpp"
#include "tensor/transfer.hpp"
#include "train/records.hpp"

namespace gradwire::train {
namespace {

constexpr const char* version_key = "gradwire_checkpoint";
constexpr const char* version = "1";

using Tensors = std::map<std::string, Tensor>;

Tensors by_stored_name(const ModelState& state) {
  Tensors tensors;
  for (const auto& [name, tensor] : state.weights) tensors["model/" + name] = tensor;
  for (const auto& [name, tensor] : state.optimizer) tensors["optimizer/" + name] = tensor;
  return tensors;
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
};

Metadata parse_metadata(const std::filesystem::path& file, const Safetensors& content) {
  try {
    if (entry(content, version_key) != version) {
      fail("it has format version {}, and this gradwire reads version {}", entry(content, version_key),
           version);
    }
    return {
        {entry(content, "optimizer"), number_entry(content, "seed"), format_config(entry(content, "config"))},
        {progress_from_json(entry(content, "progress")), number_entry(content, "metrics_bytes")}};
  } catch (const InvalidArgument& error) {
    fail<IoError>("cannot read the checkpoint {}: {}", file.string(), error.what());
  }
}

std::optional<std::string> difference(const RunIdentity& stored, const RunIdentity& live) {
  if (stored.optimizer != live.optimizer) {
    return fmt::format("the optimizer was {} and is now {}", stored.optimizer, live.optimizer);
  }
  if (stored.seed != live.seed) return fmt::format("the seed was {} and is now {}", stored.seed, live.seed);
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

}  // namespace

void write_checkpoint(const std::filesystem::path& file, const RunIdentity& identity, const ModelState& state,
                      const Bookmark& bookmark) {
  const Safetensors content{
      .tensors = by_stored_name(state),
      .metadata = {{version_key, version},
                   {"optimizer", identity.optimizer},
                   {"seed", std::to_string(identity.seed)},
                   {"config", identity.config},
                   {"progress", to_json(bookmark.progress)},
                   {"metrics_bytes", std::to_string(bookmark.metrics_bytes)}},
  };
  write_safetensors(file, content, Checksum::yes);
}

Bookmark read_checkpoint(const std::filesystem::path& file, const RunIdentity& identity,
                         const ModelState& state) {
  const Safetensors content = read_safetensors(file, Checksum::yes);
  const Metadata metadata = parse_metadata(file, content);
  const Tensors live = by_stored_name(state);

  std::optional<std::string> change = difference(metadata.identity, identity);
  if (!change) change = difference(content.tensors, live);
  if (change)
    fail("cannot resume from {}: {}. Change that back, or choose another folder", file.string(), *change);

  for (const auto& [name, tensor] : live) overwrite(tensor, content.tensors.at(name));
  return metadata.bookmark;
}

}  // namespace gradwire::train
