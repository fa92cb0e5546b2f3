#pragma once

// Streams and events: what queued work has to come after, and the host's ways to wait for it.

#include "cuda/stand_in/schedule.hpp"

namespace gradwire::stand_in {

cudaStream_t create_stream(bool is_blocking, int priority);
/// Its queued work still runs.
void destroy_stream(cudaStream_t stream);
/// The default streams are those of the current context.
std::shared_ptr<Queue> queue_of(cudaStream_t stream);
void submit(const std::shared_ptr<Queue>& queue, Work work);

cudaEvent_t create_event();
void destroy_event(cudaEvent_t event);
void record(cudaEvent_t event, cudaStream_t stream);
void hold_back(cudaStream_t stream, cudaEvent_t event);

void wait_for(cudaEvent_t event);
void wait_for(const std::shared_ptr<Queue>& queue);
void wait_for(Context& context);

/// Work advances when a thread asks again without having queued anything in between.
bool poll(cudaEvent_t event);
bool poll(const std::shared_ptr<Queue>& queue);

}  // namespace gradwire::stand_in
