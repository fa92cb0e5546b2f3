#include "ps/route.hpp"

#include <utility>

namespace gradwire::ps {

bool Route::read_news() {
  const int replica = session_.roster().holder(shard_, 1);
  const bool has_replica = copy_ == 0 && session_.roster().replicas > 1 && !session_.is_retired(replica);
  if (has_replica && !spare_) spare_ = session_.take_connection(Session::side_of(context_), replica);
  if (has_replica && session_.is_retired(server())) {
    copy_ = 1;
    has_reported_ = false;
    line_.use(std::exchange(spare_, std::nullopt).value_or(Connection{}));
  } else if (!has_replica) {
    spare_.reset();
  }
  if (!line_.is_connected()) {
    const std::uint64_t context = copy_ == 0 ? context_ : Session::side_of(context_);
    if (auto connection = session_.take_connection(context, server())) line_.use(std::move(*connection));
  }
  return line_.is_connected() && (copy_ == 1 || !has_replica || spare_);
}

bool Route::progress() {
  const bool moved = line_.progress();
  if (!line_.failure().empty() && !std::exchange(has_reported_, true))
    session_.report_broken_link(server(), line_.failure());
  return moved;
}

void Route::cancel() {
  line_.cancel();
  spare_.reset();
}

}  // namespace gradwire::ps
