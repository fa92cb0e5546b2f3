#include "cluster/protobuf_clash.hpp"

#include <dlfcn.h>
#include <google/protobuf/message_lite.h>

#include <filesystem>
#include <string>

#include "base/fail.hpp"

namespace gradwire {
namespace {

/// The file that holds `function`. Empty if it cannot be told.
std::filesystem::path file_of(void* function) {
  Dl_info library{};
  if (dladdr(function, &library) == 0) return {};
  std::error_code ignored;
  return std::filesystem::canonical(library.dli_fname, ignored);
}

/// "32.0.12" of libprotobuf-lite.so.32.0.12. Empty if the file is no shared library of protobuf.
std::string version_of(const std::filesystem::path& file) {
  const std::string name = file.filename();
  const std::size_t suffix = name.find(".so.");
  return name.starts_with("libprotobuf") && suffix != std::string::npos ? name.substr(suffix + 4) : "";
}

/// ShutdownProtobufLibrary, which every version has, in the protobuf that this library was linked with.
void* own_landmark() {
  void* self = dlopen(file_of(reinterpret_cast<void*>(&own_landmark)).c_str(), RTLD_LAZY | RTLD_NOLOAD);
  if (self == nullptr) return nullptr;
  void* landmark = dlsym(self, "_ZN6google8protobuf23ShutdownProtobufLibraryEv");
  dlclose(self);
  return landmark;
}

}  // namespace

void refuse_other_protobuf() {
  const auto own = file_of(own_landmark());
  const auto reached = file_of(reinterpret_cast<void*>(&google::protobuf::ShutdownProtobufLibrary));
  if (version_of(own).empty() || version_of(reached).empty() || version_of(own) == version_of(reached))
    return;
  fail<Error>(
      "connect: this program has loaded {}, but gradwire was built with {}, and two shared versions of "
      "protobuf cannot work in one process. Build gradwire with the program's protobuf, by naming its "
      "prefix in CMAKE_PREFIX_PATH.",
      reached.string(), own.string());
}

}  // namespace gradwire
