#include "transport/verbs/fence.hpp"

#include <array>

#include <gradwire/error.hpp>

#include "transport/verbs/diagnosis.hpp"

namespace gradwire::verbs {

Fences::Loop::Loop(const Rail& rail)
    : path{rail.path().near_host, rail.path().near, rail.path().near_host, rail.path().near},
      region(rail.adapter().register_memory(sink.bytes(), IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE)),
      pair(rail.adapter(), path.near.port.number, rail.fabric().partition_index(path.near.port),
           {.sends = 1, .receives = 1}) {
  pair.connect(path, pair.address(path), rail.fabric().options());
}

bool Fences::advance() {
  if (awaited_ == 0) {
    const Transfer& transfer = queue_.front();
    const bool needs_one = !rails_.empty() && transfer.registration != nullptr && !transfer.bytes.empty();
    needs_one ? issue(transfer) : queue_.finish_front();
    return true;
  }
  for (const auto& loop : loops_) {
    std::array<ibv_wc, 1> room{};
    for (const ibv_wc& completion : loop->pair.poll(room)) {
      if (completion.status != IBV_WC_SUCCESS) {
        throw Error(explain_status(completion.status, completion.vendor_err, loop->path));
      }
      --awaited_;
    }
  }
  if (awaited_ == 0) {
    queue_.finish_front();
    return true;
  }
  const Duration waited = Clock::now() - issued_at_;
  if (waited > rails_.front()->silence_limit()) throw Error(explain_silence(waited, loops_.front()->path));
  return false;
}

void Fences::issue(const Transfer& transfer) {
  for (const auto& rail : rails_) {
    if (loops_.size() == awaited_) loops_.push_back(std::make_unique<Loop>(*rail));
    Loop& loop = *loops_[awaited_++];
    ibv_sge byte{reinterpret_cast<std::uintptr_t>(transfer.bytes.data()), 1,
                 rail->keys_of(*transfer.registration).lkey};
    ibv_send_wr work{
        .sg_list = &byte, .num_sge = 1, .opcode = IBV_WR_RDMA_WRITE, .send_flags = IBV_SEND_SIGNALED};
    work.wr.rdma = {reinterpret_cast<std::uintptr_t>(loop.sink.bytes().data()), loop.region->rkey};
    loop.pair.post(work);
  }
  issued_at_ = Clock::now();
}

void Fences::break_off() {
  loops_.clear();
  queue_.break_off();
}

}  // namespace gradwire::verbs
