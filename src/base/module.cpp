#include "base/module.hpp"

#include <dlfcn.h>

#include <array>
#include <csignal>
#include <filesystem>
#include <mutex>

#include "base/fail.hpp"

namespace gradwire {
namespace {

// Resolved when the library is loaded: its path may be relative, and the host may change its folder later.
const std::filesystem::path own_folder = [] {
  Dl_info library{};
  dladdr(reinterpret_cast<void*>(&load_module), &library);
  std::error_code ignored;
  return std::filesystem::absolute(library.dli_fname, ignored).parent_path();
}();

/// Undoes what a library's constructor does to signals. UCX's takes five of them.
class KeptSignalHandlers {
 public:
  KeptSignalHandlers() {
    for (int signal = 1; signal < NSIG; ++signal) sigaction(signal, nullptr, &actions_.at(signal));
    sigaltstack(nullptr, &stack_);
  }
  KeptSignalHandlers(const KeptSignalHandlers&) = delete;
  KeptSignalHandlers& operator=(const KeptSignalHandlers&) = delete;

  ~KeptSignalHandlers() {
    for (int signal = 1; signal < NSIG; ++signal) {
      struct sigaction now {};
      if (sigaction(signal, nullptr, &now) == 0 && now.sa_handler != actions_.at(signal).sa_handler) {
        sigaction(signal, &actions_.at(signal), nullptr);
      }
    }
    sigaltstack(&stack_, nullptr);
  }

 private:
  std::array<struct sigaction, NSIG> actions_{};
  stack_t stack_{};
};

}  // namespace

void* load_module(std::string_view name, const char* entry) {
  return load_library(fmt::format("libgradwire_{}.so", name), entry);
}

void* load_library(std::string_view path, const char* entry) {
  const std::filesystem::path file = own_folder / path;
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  const KeptSignalHandlers kept;
  void* module = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
  void* symbol = module == nullptr ? nullptr : dlsym(module, entry);
  if (symbol == nullptr) fail<Absent>("its module does not load: {}", dlerror());  // NOLINT(*-mt-unsafe)
  return symbol;
}

}  // namespace gradwire
