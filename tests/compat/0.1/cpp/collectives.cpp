// Two workers. It links with gradwire::comm alone.

#include <array>
#include <chrono>
#include <cstdint>
#include <span>
#include <type_traits>

#include <gradwire/buffer.hpp>
#include <gradwire/communicator.hpp>
#include <gradwire/connect_options.hpp>
#include <gradwire/device.hpp>
#include <gradwire/dtype.hpp>
#include <gradwire/error.hpp>
#include <gradwire/half.hpp>
#include <gradwire/log.hpp>
#include <gradwire/rdma_options.hpp>
#include <gradwire/seconds.hpp>
#include <gradwire/version.hpp>

#include "check.hpp"

namespace gw = gradwire;
using namespace std::chrono_literals;

namespace {

template <class... Kinds>
constexpr bool are_errors = (std::is_base_of_v<gw::Error, Kinds> && ...);
static_assert(are_errors<gw::InvalidArgument, gw::IoError, gw::OutOfMemory, gw::Mismatch, gw::Timeout,
                         gw::Cancelled, gw::PeerError, gw::PeerLost, gw::Regrouped>);
static_assert(std::is_base_of_v<std::runtime_error, gw::Error> &&
              std::is_base_of_v<gw::PeerError, gw::PeerLost>);
static_assert(gw::Half<gw::Float16> && gw::Element<float> && !gw::Element<bool>);

void elements_and_devices() {
  std::string names;
  using enum gw::DType;
  for (const gw::DType dtype :
       {int8, uint8, int32, uint32, int64, uint64, float32, float64, float16, bfloat16})
    names += std::string(gw::to_string(dtype)) + ":" + std::to_string(gw::size_of(dtype)) + " ";
  CHECK(names ==
        "int8:1 uint8:1 int32:4 uint32:4 int64:8 uint64:8 float32:4 float64:8 float16:2 bfloat16:2 ");
  CHECK(gw::dtype_of<gw::BFloat16> == bfloat16);
  CHECK(gw::Float16(1.5F).bits == 0x3e00 && static_cast<float>(gw::Float16(1.5F)) == 1.5F);
  CHECK(gw::BFloat16(1.5F).bits == 0x3fc0 && static_cast<float>(gw::BFloat16(1.5F)) == 1.5F);

  const gw::Device gpu{.kind = gw::Device::Kind::cuda, .index = 1};
  CHECK(gpu == gw::Device::cuda(1) && !gpu.is_cpu() && gw::to_string(gpu) == "cuda:1");
  const gw::DeviceScope outer(gw::Device::cpu());
  const gw::DeviceScope inner(gw::Device::cpu(), gw::Stream{.handle = nullptr});
  CHECK(gw::current_device().kind == gw::Device::Kind::cpu && gw::current_stream() == gw::Stream{});
}

void options_and_errors() {
  const gw::ConnectOptions all{
      .rank = 0,
      .size = 1,
      .role = gw::Role::evaluator,
      .servers = 0,
      .replicas = 1,
      .elastic = false,
      .rendezvous = "127.0.0.1:29400",
      .allgather = [](const std::string& own) { return std::vector{own}; },
      .job = "compat",
      .secret = "open sesame",
      .transport = "tcp",
      .algorithm = "ring",
      .network_interface = "lo",
      .ports = "40000-40063",
      .advertise = "127.0.0.1",
      .host_id = "here",
      .rdma = gw::RdmaOptions{.hca = "mlx5_0:1",
                              .gid_index = 3,
                              .traffic_class = 106,
                              .service_level = 3,
                              .partition_key = 0x8001,
                              .retry_timeout = 15s,
                              .near_pci_device = "0000:3b:00.0"},
      .gpu = gw::GpuOptions{.backend = "engine", .nccl_algorithm = "ring", .direct = "off"},
      .peer_timeout = gw::Seconds(0.5),
      .join_timeout = 300s,
      .stall_timeout = 30min,
      .interrupted = [] { return false; }};
  CHECK(all.stall_timeout->count() == 1800);

  gw::Communicator alone = gw::Communicator::connect({.size = 1});
  CHECK(alone.transport() == "none");
  CHECK(throws<gw::InvalidArgument>([&] { alone.broadcast({}, 5); }));
  alone.abort("enough");
  CHECK(throws<gw::Cancelled>([&] { alone.barrier(); }));
  CHECK(gw::PeerLost(3, "lost").rank() == 3);
}

void blocking_calls(gw::Communicator& world) {
  const int rank = world.rank();
  const auto own = static_cast<float>(rank + 2);
  const auto reduced = [&](gw::ReduceOp op) {
    float value = own;
    world.allreduce(std::span{&value, 1}, op, gw::current_stream());
    return value;
  };
  using enum gw::ReduceOp;
  CHECK(Floats{reduced(sum), reduced(product), reduced(min), reduced(max), reduced(average)} ==
        Floats{5, 6, 2, 3, 2.5});

  Floats pair{own, 10 * own};
  world.allreduce(std::span{pair});
  world.reduce(std::span{pair}, 1, sum);
  world.broadcast(gw::Buffer(pair.data(), 2, gw::DType::float32, gw::Device::cpu()), 1);
  CHECK(pair == Floats{10, 100});
  world.reduce_scatter(std::span{pair});
  world.allgather(std::span{pair});
  CHECK(pair == Floats{20, 200});

  const gw::ConstBuffer part(&own, 1, gw::DType::float32);
  CHECK(part.data == &own && part.count == 1 && part.dtype == gw::DType::float32 && part.device.is_cpu());
  world.gather(part, std::span{pair}, 0);
  float back = 0;
  world.scatter(std::span{pair}, std::span{&back, 1}, 0);
  CHECK(back == own);

  const std::array<std::size_t, 2> counts{1, 1};
  const Floats input{own, -own};
  const gw::Blocks<gw::Buffer> output{std::span{pair}, counts};
  CHECK(output.counts.size() == 2 && output.count == 2);
  world.alltoall({std::span{input}, counts}, output);
  CHECK(pair == (rank == 0 ? Floats{2, 3} : Floats{-2, -3}));

  rank == 0 ? world.send(part, 1) : world.receive(std::span{&back, 1}, 0);
  CHECK(back == 2);
  world.barrier();
}

void asynchronous_calls(gw::Communicator& world) {
  const gw::RegisteredMemory memory = world.allocate(2 * sizeof(float), gw::Device::cpu());
  const std::span<float> pair = memory.as<float>();
  CHECK(memory.device().is_cpu() && memory.buffer<float>().data == pair.data());
  pair[world.rank()] = static_cast<float>(world.rank() + 1);
  gw::Work work = world.allreduce_async(pair);
  work.wait();
  CHECK(work.done());
  world.reduce_async(pair).wait();
  world.broadcast_async(pair).wait();
  world.reduce_scatter_async(pair).wait();
  world.allgather_async(pair).wait();
  CHECK(pair[0] == 4 && pair[1] == 8);

  Floats other(2);
  const std::span first{other.data(), 1};
  world.scatter_async(pair, first).wait();
  world.gather_async(first, pair).wait();
  world.alltoall_async(pair, std::span{other}).wait();
  CHECK(other == Floats(2, pair[world.rank()]));
  work = world.send_async(std::span{&other[1], 1}, 1 - world.rank());
  world.receive_async(first, 1 - world.rank()).wait();
  work.wait();
  CHECK(other[0] == pair[1 - world.rank()]);
  world.barrier_async().wait();
}

}  // namespace

int main() {
  const gw::LogSink sink = [](gw::LogLevel, std::string_view) {};
  gw::set_log_sink(sink);
  using enum gw::LogLevel;
  for (const gw::LogLevel level : {debug, info, error, off, warning}) gw::set_log_level(level);
  gw::set_log_sink({});
  CHECK(gw::version().find('.') != std::string_view::npos);
  elements_and_devices();

  gw::Communicator world = gw::Communicator::connect({.elastic = true});
  CHECK(world.role() == gw::Role::worker && world.size() == 2 && world.servers() == 0);
  CHECK(world.describe(1) != world.describe(0) && world.transport(gw::Device::cpu()) != "none");
  blocking_calls(world);
  asynchronous_calls(world);
  const gw::TrafficStats traffic = world.traffic();
  CHECK(traffic.sent_bytes > 0 && traffic.received_bytes > 0 && traffic.staged_bytes < 1'000'000);
  CHECK(world.duplicate().size() == 2 && world.split(0, -world.rank()).rank() == 1 - world.rank());

  CHECK(!world.is_newcomer() && world.newcomers() == 0);
  world.barrier();
  world = world.shrink();
  world = world.grow();
  CHECK(world.era() == 2 && world.size() == 2);
  world.barrier();
  world.close();
  options_and_errors();
}
