#include "cuda/stand_in/twins.hpp"

#include <cxxabi.h>
#include <dlfcn.h>
#include <fmt/core.h>

#include <cstdlib>
#include <filesystem>
#include <map>
#include <memory>

#include "cuda/stand_in/device.hpp"

namespace gradwire::stand_in {
namespace {

constexpr std::string_view anonymous = "(anonymous namespace)::";

// Resolved when the library is loaded, since its path may be relative.
const std::filesystem::path twin_folder = [] {
  Dl_info library{};
  dladdr(reinterpret_cast<void*>(&add_twin), &library);
  return std::filesystem::absolute(library.dli_fname).parent_path() / "twins";
}();

std::map<std::string, NamedTwin>& twins() {
  static auto* const all = new std::map<std::string, NamedTwin>;
  return *all;
}

/// Without the namespaces that differ between the compilers.
std::string demangle(const char* symbol) {
  const std::unique_ptr<char, decltype(&std::free)> text(
      abi::__cxa_demangle(symbol, nullptr, nullptr, nullptr), std::free);
  std::string name = text ? text.get() : symbol;
  for (std::size_t at = 0; (at = name.find("_INTERNAL_")) != std::string::npos;)
    name.erase(at, name.find("::", at) + 2 - at);
  return name;
}

/// The parameter's type for run_kernel, and the function's name for any other.
std::string name_of_kernel(const std::string& symbol) {
  std::string name = demangle(symbol.c_str());
  if (!name.ends_with(')')) return name;
  std::size_t open = name.size() - 1;
  for (int depth = 1; depth > 0;) {
    --open;
    depth += name[open] == ')' ? 1 : name[open] == '(' ? -1 : 0;
  }
  if (name.starts_with("void gradwire::cuda::run_kernel<"))
    return name.substr(open + 1, name.size() - open - 2);
  name.erase(open);
  if (name.starts_with("void ")) name.erase(0, name.find(' ') + 1);
  for (std::size_t at = 0; (at = name.find(anonymous)) != std::string::npos;)
    name.erase(at, anonymous.size());
  return name;
}

/// Returns what went wrong, which matters only if a kernel is then missing.
std::string load_twins() {
  std::string errors;
  std::error_code ignored;
  for (const auto& file : std::filesystem::directory_iterator(twin_folder, ignored)) {
    if (dlopen(file.path().c_str(), RTLD_LAZY | RTLD_LOCAL) == nullptr)
      errors += fmt::format("\n  {}", dlerror());
  }
  return errors;
}

}  // namespace

bool add_twin(const Twin& twin) {
  const std::string name = twin.type != nullptr ? demangle(twin.type->name()) : twin.function;
  const auto [entry, is_new] = twins().try_emplace(name, NamedTwin{name, twin});
  if (!is_new && name.find(anonymous) != std::string::npos) entry->second.is_ambiguous = true;
  return true;
}

const NamedTwin& find_twin(const std::string& symbol) {
  static const auto* const errors = new std::string(load_twins());
  const std::string name = name_of_kernel(symbol);
  const auto found = twins().find(name);
  if (found == twins().end()) {
    misuse(
        fmt::format("no twin in {} has the kernel {}. Build gradwire_stand_ins, or see gradwire_add_twin{}",
                    twin_folder.string(), name, *errors));
  }
  if (found->second.is_ambiguous) misuse(fmt::format("two kernels are called {}; rename one", name));
  return found->second;
}

}  // namespace gradwire::stand_in
