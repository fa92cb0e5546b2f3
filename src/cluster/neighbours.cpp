#include "cluster/neighbours.hpp"

#include <algorithm>
#include <set>

namespace gradwire {

std::vector<int> neighbours_of(int rank, int size) {
  std::set<int> ranks;
  for (int distance = 1; distance < size; distance *= 2) {
    ranks.insert({(rank + distance) % size, (rank - distance + size) % size});
  }
  return {ranks.begin(), ranks.end()};
}

void Neighbours::await(int rank, Instant now) {
  if (neighbours_.try_emplace(rank, Neighbour{.last_heard = now}).second) newcomers_.push_back(rank);
}

void Neighbours::attach(int rank, std::unique_ptr<Channel> channel, Instant now) {
  Neighbour& neighbour = neighbours_[rank];
  if (!neighbour.gone && !neighbour.channel) neighbour = {std::move(channel), now};
}

void Neighbours::dismiss(int rank) {
  Neighbour& neighbour = neighbours_[rank];
  // Closing a socket with unread data resets it, and our last words, if lost, would not be sent again.
  while (neighbour.channel && neighbour.channel->receive()) {
  }
  neighbour = {.gone = true};
}

std::vector<int> Neighbours::remaining() const {
  std::vector<int> ranks;
  for (const auto& [rank, neighbour] : neighbours_) {
    if (!neighbour.gone) ranks.push_back(rank);
  }
  return ranks;
}

bool Neighbours::remains(int rank) const {
  const auto found = neighbours_.find(rank);
  return found != neighbours_.end() && !found->second.gone;
}

bool Neighbours::all_attached() const {
  return std::ranges::all_of(neighbours_,
                             [](const auto& entry) { return entry.second.gone || entry.second.channel; });
}

std::optional<wire::Message> Neighbours::receive(int rank, Instant now) {
  Neighbour& neighbour = neighbours_.at(rank);
  if (!neighbour.channel) return std::nullopt;
  std::optional<wire::Message> message = neighbour.channel->receive();
  if (message) neighbour.last_heard = now;
  return message;
}

std::string Neighbours::failure(int rank) const {
  const Channel* channel = channel_of(rank);
  return channel == nullptr ? "" : channel->failure();
}

void Neighbours::send_to(int rank, const wire::Message& message) {
  if (Channel* channel = channel_of(rank)) channel->send(message);
}

void Neighbours::send_below(int end_rank, const wire::Message& message) {
  for (auto& [rank, neighbour] : neighbours_) {
    if (rank < end_rank && neighbour.channel) neighbour.channel->send(message);
  }
}

void Neighbours::excuse(Duration pause) {
  for (auto& entry : neighbours_) entry.second.last_heard += pause;
}

void Neighbours::watch(WaitSet& reasons) {
  for (auto& entry : neighbours_) {
    if (entry.second.channel) entry.second.channel->watch(reasons);
  }
}

Channel* Neighbours::channel_of(int rank) const {
  const auto found = neighbours_.find(rank);
  return found == neighbours_.end() ? nullptr : found->second.channel.get();
}

}  // namespace gradwire
