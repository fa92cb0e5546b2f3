// The file that says whose run a folder holds.

#include "train/storage/run_tag.hpp"
#include "fuzz/target.hpp"

namespace gradwire::fuzz {
namespace {

void run(std::string_view input) {
  const train::RunTag tag = train::RunTag::read(file_with(input, "run/.gradwire-run.json").parent_path());
  if (tag.owner) expect(!tag.owner->is_rerun_of(*tag.owner), "no process is its own rerun");
}

const Named target("run_tag", run);

}  // namespace
}  // namespace gradwire::fuzz
