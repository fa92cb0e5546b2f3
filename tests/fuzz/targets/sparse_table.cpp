// A table's manifest and its one part, each as tensor_file.hpp has it.

#include <optional>

#include "fuzz/target.hpp"
#include "fuzz/tensor_file.hpp"
#include "ps/sparse/files.hpp"
#include "ps/sparse/shard.hpp"
#include "ps/sparse_remote.hpp"

namespace gradwire::fuzz {
namespace {

std::optional<ps::SparseShard> shard;

void run(std::string_view input) {
  const std::vector<std::string_view> files = split(input);
  const auto part = signed_file_with(tensors_in(files.back()), "table/part-00000.safetensors");
  Safetensors manifest = tensors_in(files.front());
  manifest.metadata.emplace("parts", read_safetensors(part).checksum);
  signed_file_with(manifest, "table/manifest.safetensors");

  ps::SparseRemote table(nullptr, "table",
                         {.width = 2, .initial_range = 1, .seed = 5, .admit_at = 2, .max_age = 9});
  ps::load_table(table, part.parent_path());
  expect(table.steps() >= 0, "steps are a count");
  std::vector<std::byte> records(4096);
  std::uint64_t cursor = 0;
  shard->scan(cursor, table.steps(), records);
}

const Named target("sparse_table", run);

}  // namespace
}  // namespace gradwire::fuzz

// The linker takes these in place of the table's way to its servers.
namespace gradwire::ps {

SparseRemote::SparseRemote(std::shared_ptr<Client> /*client*/, std::string name, const SparseOptions& options)
    : name_(std::move(name)), options_(options), table_(0), round_(0) {}

void SparseRemote::clear() { fuzz::shard.emplace(options_); }
void SparseRemote::restore(std::span<const std::byte> records) { fuzz::shard->restore(records); }
bool SparseRemote::scan(const std::function<void(std::span<const std::byte>)>& /*take*/) { std::abort(); }

}  // namespace gradwire::ps
