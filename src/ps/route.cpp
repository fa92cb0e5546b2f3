#include "ps/route.hpp"

#include <utility>

namespace gradwire::ps {

bool Route::read_news() {
  const std::uint64_t to_replica = side_of(context_);
  const int replica = session_.roster().holder(shard_, 1);
  const bool has_replica = session_.roster().replicas > 1 && !session_.is_retired(replica);
  if (has_replica && !presence_) presence_ = session_.take_connection(to_replica, replica);
  if (has_replica && presence_ && copy_ == 0 && session_.is_retired(server())) {
    copy_ = 1;
    has_reported_ = false;
    line_.use({});
  }
  if (!line_.is_connected()) {
    if (auto connection = session_.take_connection(copy_ == 0 ? context_ : to_replica, server()))
      line_.use(std::move(*connection));
  }
  return line_.is_connected() && (!has_replica || presence_);
}

bool Route::progress() {
  const bool moved = line_.progress();
  if (!line_.failure().empty() && !std::exchange(has_reported_, true))
    session_.report_broken_link(server(), line_.failure());
  return moved;
}

void Route::cancel() {
  line_.cancel();
  presence_.reset();
}

}  // namespace gradwire::ps
