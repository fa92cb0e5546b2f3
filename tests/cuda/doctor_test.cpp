// What `gradwire doctor` makes of GPUs whose check fails or hangs.

#include <thread>

#include "base/fail.hpp"
#include "diagnose/cuda.hpp"
#include "support/catch.hpp"

using namespace gradwire;
using namespace std::chrono_literals;
using Status = diagnose::CudaGpu::Status;

TEST_CASE("a GPU that fails or hangs does not keep the others from their check") {
  REQUIRE(diagnose::inspect_cuda(nullptr).gpus.at(2).status == Status::untried);
  const auto check = [](Device device) {
    if (device.index == 0) std::this_thread::sleep_for(1h);
    if (device.index == 1) fail<Error>("linear disagrees");
  };
  const auto gpus = diagnose::inspect_cuda(check, 3s).gpus;
  REQUIRE(gpus.size() == 3);
  CHECK(gpus[0].status == Status::broken);
  CHECK(gpus[0].reason == "CUDA has not answered after 3 s");
  CHECK(gpus[1].status == Status::broken);
  CHECK(gpus[1].reason == "linear disagrees");
  CHECK(gpus[2].status == Status::works);
}
