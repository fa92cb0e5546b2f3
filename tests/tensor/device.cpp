// With GW_TEST_DEVICE=cuda, the main thread makes its tensors on cuda:0 for the whole run.

#include <cstdio>
#include <cstdlib>
#include <memory>
#include <string_view>

#include <gradwire/device.hpp>
#include <gradwire/error.hpp>

namespace {

const auto scope = []() -> std::unique_ptr<gradwire::DeviceScope> {
  const char* const device = std::getenv("GW_TEST_DEVICE");
  if (device == nullptr || std::string_view(device) == "cpu") return nullptr;
  try {
    if (std::string_view(device) != "cuda") throw gradwire::InvalidArgument("it must be cpu or cuda");
    return std::make_unique<gradwire::DeviceScope>(gradwire::Device::cuda());
  } catch (const gradwire::Error& error) {
    std::fprintf(stderr, "GW_TEST_DEVICE=%s: %s\n", device, error.what());
    std::exit(EXIT_FAILURE);
  }
}();

}  // namespace
