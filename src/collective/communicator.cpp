#include <gradwire/communicator.hpp>

#include <sys/mman.h>
#include <unistd.h>

#include "base/fail.hpp"
#include "base/settings.hpp"

namespace gradwire {

struct Work::State {};

Work::Work() noexcept = default;
Work::Work(std::shared_ptr<State> state) noexcept : state_(std::move(state)) {}
Work::Work(Work&& other) noexcept = default;
Work& Work::operator=(Work&& other) noexcept = default;
Work::~Work() = default;
bool Work::done() const { return true; }
void Work::wait() {}

class Communicator::Impl {};

Communicator Communicator::connect(const ConnectOptions& options) {
  warn_about_unknown_settings();
  const int size = options.size.value_or(environment_integer("WORLD_SIZE").value_or(1));
  if (size != 1) fail("connect: this build runs one rank, and the job has {}", size);
  return Communicator(std::make_shared<Impl>());
}

Communicator::Communicator(std::shared_ptr<Impl> impl) : impl_(std::move(impl)) {}
Communicator::Communicator(Communicator&& other) noexcept = default;
Communicator& Communicator::operator=(Communicator&& other) noexcept = default;
Communicator::~Communicator() = default;

int Communicator::rank() const { return 0; }
int Communicator::size() const { return 1; }
std::string Communicator::transport() const { return "none"; }
std::string Communicator::describe(int rank) const { return fmt::format("rank {} (pid {})", rank, getpid()); }
TrafficStats Communicator::stats() const { return {}; }

void Communicator::allreduce(Buffer, ReduceOp, Stream) {}
void Communicator::reduce_scatter(Buffer, ReduceOp, Stream) {}
void Communicator::allgather(Buffer, Stream) {}
void Communicator::broadcast(Buffer, int, Stream) {}
void Communicator::barrier() {}
Work Communicator::allreduce_async(Buffer, ReduceOp, Stream) { return {}; }
Work Communicator::reduce_scatter_async(Buffer, ReduceOp, Stream) { return {}; }
Work Communicator::allgather_async(Buffer, Stream) { return {}; }
Work Communicator::broadcast_async(Buffer, int, Stream) { return {}; }
Work Communicator::barrier_async() { return {}; }

RegisteredMemory Communicator::allocate(std::size_t bytes) {
  if (bytes == 0) return {};
  void* data = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (data == MAP_FAILED) fail<Error>("allocate: no memory for {} bytes", bytes);
  return {{static_cast<std::byte*>(data), [bytes](std::byte* start) { munmap(start, bytes); }}, bytes};
}

Communicator Communicator::duplicate() { return Communicator(impl_); }
void Communicator::abort(std::string_view) {}
void Communicator::close() {}

}  // namespace gradwire
