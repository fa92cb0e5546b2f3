// fuzzer --TARGET [FLAG...] [FOLDER...]: libFuzzer on one target. It passes over a flag with two dashes.

#include <gradwire/error.hpp>
#include <gradwire/log.hpp>

#include "fuzz/target.hpp"

namespace {

gradwire::fuzz::Target target = nullptr;

}  // namespace

extern "C" int LLVMFuzzerInitialize(int* argc, char*** argv) {
  const std::string_view flag = *argc > 1 ? (*argv)[1] : "";
  target = gradwire::fuzz::target_named(flag.starts_with("--") ? flag.substr(2) : "");
  gradwire::set_log_sink([](gradwire::LogLevel, std::string_view) {});
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  try {
    target({reinterpret_cast<const char*>(data), size});
  } catch (const gradwire::Error&) {
  }
  return 0;
}
