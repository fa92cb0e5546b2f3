// Opening pictures on all ranks together. It lies here because src/data knows nothing of the network.

#include <string>
#include <utility>

#include <gradwire/pictures.hpp>

#include "accord/failure_relay.hpp"
#include "accord/texts.hpp"
#include "base/fail.hpp"
#include "data/order.hpp"
#include "data/pictures/catalog.hpp"
#include "tensor/context.hpp"
#include "train/setup/core_share.hpp"

namespace gradwire {
namespace {

/// Each rank decodes a share of the files, on its share of the cores.
std::vector<std::int64_t> find_unreadable_together(Communicator& world, std::span<const std::string> files) {
  const int fair_threads = train::share_cores(world);
  const ContextScope scope({.threads = context().threads > 0 ? context().threads : fair_threads});
  const Range mine = share_of(std::ssize(files), world.rank(), world.size());
  std::vector<std::uint8_t> is_unreadable(files.size());
  FailureRelay failures(world);
  failures.guard("checking the pictures", [&] {
    for (const std::int64_t index : pictures::find_unreadable(files.subspan(mine.begin, mine.size())))
      is_unreadable[mine.begin + index] = 1;
  });
  failures.settle();
  world.allreduce(std::span{is_unreadable});

  std::vector<std::int64_t> positions;
  for (std::int64_t index = 0; index < std::ssize(files); ++index) {
    if (is_unreadable[index] != 0) positions.push_back(index);
  }
  return positions;
}

Facts facts_of(const pictures::Catalog& catalog, const PictureOptions& options) {
  const Validation& validation = options.validation;
  return {fmt::format("{} classes", catalog.class_names.size()),
          fmt::format("{} training pictures", catalog.training_pictures),
          fmt::format("{} pictures in all", catalog.pictures.files.size()),
          fmt::format("a validation fraction of {}", validation.fraction),
          fmt::format("the validation seed {}", validation.fraction > 0 ? validation.seed : 0),
          fmt::format("skip_unreadable {}", options.skip_unreadable)};
}

}  // namespace

PictureSplits open_pictures(Communicator& world, const std::filesystem::path& folder,
                            const PictureOptions& options) {
  pictures::Catalog catalog;
  FailureRelay failures(world);
  failures.guard("listing the pictures",
                 [&] { catalog = pictures::make_catalog(folder, options, world.rank() == 0); });
  failures.settle();
  require_agreement(world, "open_pictures", facts_of(catalog, options));

  std::vector<std::int64_t> unreadable;
  if (options.skip_unreadable) unreadable = find_unreadable_together(world, catalog.pictures.files);
  return pictures::open_catalog(std::move(catalog), unreadable, options);
}

}  // namespace gradwire
