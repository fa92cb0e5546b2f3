// How NCCL finds a network plugin. The stand-in loads it for its name, and sends nothing through it.

#include <dlfcn.h>
#include <strings.h>

#include <cstdlib>
#include <optional>
#include <sstream>

#include "cuda/stand_in/nccl_communicator.hpp"

namespace gradwire::stand_in::nccl {
namespace {

struct Plugin {
  std::string file;
  void* library = nullptr;
  const char* name = nullptr;
  bool tried = false;
  int users = 0;

  void load() {
    tried = true;
    library = dlopen(file.empty() ? "libnccl-net.so" : file.c_str(), RTLD_NOW | RTLD_LOCAL);
    const bool is_suffix = !file.empty() && file.find('/') == std::string::npos &&
                           !(file.starts_with("lib") && file.ends_with(".so"));
    if (library == nullptr && is_suffix) {
      library = dlopen(("libnccl-net-" + file + ".so").c_str(), RTLD_NOW | RTLD_LOCAL);
    }
    const int newest = NCCL_VERSION_CODE >= NCCL_VERSION(2, 28, 0) ? 11 : 10;
    for (int version = newest; library != nullptr && name == nullptr && version >= 6; --version) {
      const void* table = dlsym(library, ("ncclNetPlugin_v" + std::to_string(version)).c_str());
      if (table != nullptr) name = *static_cast<const char* const*>(table);
    }
  }

  /// With its last communicator NCCL 2.28 unloads a plugin, and forgets which file that was.
  void release() {
    if (--users > 0) return;
    dlclose(library);
    *this = {};
  }
};

std::mutex plugins_mutex;
/// NCCL_NET_PLUGIN is read once in the life of a process.
std::optional<std::vector<std::shared_ptr<Plugin>>> plugins;

std::vector<std::shared_ptr<Plugin>> list_plugins() {
  const char* given = std::getenv("NCCL_NET_PLUGIN");
  const std::string count = variable("NCCL_NET_PLUGIN_REF_COUNT");
  const int users = count.empty() ? 0 : std::stoi(count);
  std::istringstream files(given == nullptr ? "libnccl-net.so" : strcasecmp(given, "none") == 0 ? "" : given);
  std::vector<std::shared_ptr<Plugin>> list;
  for (std::string file; std::getline(files, file, ',');) {
    if (file.empty() || file.size() >= 255) continue;
    list.push_back(std::make_shared<Plugin>(Plugin{.file = file, .users = users}));
  }
  return list;
}

}  // namespace

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

std::shared_ptr<void> open_network(const std::string& name) {
  const auto is_wanted = [&](const char* other) {
    return name.empty() || strcasecmp(name.c_str(), other) == 0;
  };
  const std::lock_guard lock(plugins_mutex);
  if (!plugins) plugins = list_plugins();
  for (const std::shared_ptr<Plugin>& plugin : *plugins) {
    if (!plugin->tried) plugin->load();
    if (plugin->name == nullptr || !is_wanted(plugin->name)) continue;
    ++plugin->users;
    return {plugin.get(), [plugin](void*) {
              const std::lock_guard releasing(plugins_mutex);
              plugin->release();
            }};
  }
  require(is_wanted("Socket"), ncclInvalidUsage, "Failed to initialize any NET plugin");
  return nullptr;
}

void forget_networks() {
  const std::lock_guard lock(plugins_mutex);
  plugins.reset();
}

}  // namespace gradwire::stand_in::nccl
