#include "models/folders/weight_files.hpp"

#include <algorithm>
#include <set>

#include "base/fail.hpp"
#include "base/storage.hpp"
#include "models/folders/config.hpp"
#include "models/folders/fields.hpp"
#include "tensor/safetensors.hpp"

namespace gradwire::folders {
namespace {

constexpr const char* index_name = "model.safetensors.index.json";

std::set<std::string> shards_in(const Fields& index) {
  const Fields places = index.object("weight_map");
  if (places.all().empty()) index.refuse("weight_map", "must name each tensor's file");
  std::set<std::string> names;
  for (const auto& [tensor, file] : places.all().items()) {
    if (!file.is_string() || file.get<std::string>().find('/') != std::string::npos)
      places.refuse(tensor, "must be the name of a file in the same folder");
    names.insert(file.get<std::string>());
  }
  return names;
}

}  // namespace

WeightFiles::WeightFiles(const std::filesystem::path& folder) : path_(folder / weights_name), shards_{path_} {
  // By the list, so that a link whose target has gone is reported as what it is.
  const std::vector<std::string> names = storage::list_folder(folder);
  const auto has = [&](std::string_view name) { return std::ranges::count(names, name) > 0; };
  if (has(weights_name)) return;
  if (!has(index_name)) {
    fail<IoError>(
        "{} has neither {} nor {}{}", folder.string(), weights_name, index_name,
        has("pytorch_model.bin") ? ". gradwire does not read pytorch_model.bin, which is a pickle" : "");
  }
  path_ = folder / index_name;
  const std::string text = storage::read_file(path_, max_json_bytes);
  shards_.clear();
  for (const std::string& name :
       storage::blaming(path_, [&] { return shards_in(Fields(parse_object(text))); }))
    shards_.push_back(folder / name);
}

TensorsByName WeightFiles::outlines() const { return merge(outline_safetensors); }

TensorsByName WeightFiles::read() const {
  return merge([](const std::filesystem::path& file) { return read_safetensors(file).tensors; });
}

TensorsByName WeightFiles::merge(const std::function<TensorsByName(const std::filesystem::path&)>& of) const {
  TensorsByName all;
  for (const std::filesystem::path& shard : shards_) {
    TensorsByName some = of(shard);
    all.merge(some);
    if (!some.empty())
      fail<IoError>("{}: \"{}\" is in another shard too", shard.string(), some.begin()->first);
  }
  return all;
}

}  // namespace gradwire::folders
