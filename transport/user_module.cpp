#include "transport/user_module.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <utility>

#include <gradwire/transport_module.hpp>

#include "base/fail.hpp"
#include "transport/failover/journal.hpp"

namespace gradwire {
namespace {

static_assert(sizeof(Transfer) == 88 && sizeof(Capabilities) == 16 && sizeof(Region) == 40 &&
                  sizeof(WaitSet) == 8 + sizeof(std::vector<pollfd>) &&
                  sizeof(TransportOptions) == 64 + 3 * sizeof(std::string),
              "modules that are built already no longer fit: raise TransportEntry::version");

constexpr std::size_t max_name_bytes = 32;

std::string absolute(std::string_view path) {
  std::error_code error;
  const std::filesystem::path file = std::filesystem::absolute(path, error);
  if (error) fail("the transport {} cannot be found: {}", path, error.message());
  return file;
}

const TransportEntry& entry_of(const std::string& file) {
  const TransportEntry* entry = nullptr;
  try {
    entry = static_cast<const TransportEntry*>(load_library(file, "gradwire_transport_entry"));
  } catch (const Absent& error) {
    fail("the transport {} was named, but {}", file, error.what());
  }
  constexpr TransportEntry own;
  if (entry->version != own.version) {
    fail(
        "the transport {} was built for version {} of the interface, and this gradwire has version {}. Build "
        "it again with this gradwire's headers",
        file, entry->version, own.version);
  }
  if (entry->standard_library != own.standard_library) {
    fail(
        "the transport {} was built with another C++ standard library than gradwire, or in another mode of "
        "it. Check -stdlib, _GLIBCXX_USE_CXX11_ABI and _GLIBCXX_DEBUG",
        file);
  }
  if (entry->open == nullptr) fail("the transport {} has no `open` in its entry", file);
  return *entry;
}

/// Callers recover only from an Error, and a module may well throw std::system_error.
template <class Action>
auto with_our_errors(const Action& action) {
  try {
    return action();
  } catch (const Error&) {
    throw;
  } catch (const std::exception& error) {
    throw Error(error.what());
  }
}

// The name goes into JSON as it is, and ranks take equal names for one transport.
void check_name(std::string_view name) {
  if (name.empty() || name.size() > max_name_bytes ||
      name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_-") != std::string_view::npos) {
    fail<Error>("its name is {:?}, but must be 1 to {} of a-z, 0-9, _ and -", name, max_name_bytes);
  }
  if (std::ranges::count(transport_names, name) > 0) fail<Error>("its name, {}, is one of gradwire's", name);
}

class CheckedListener final : public Listener {
 public:
  explicit CheckedListener(std::unique_ptr<Listener> inner) : inner_(std::move(inner)) {
    if (!inner_) throw Error("its listen() has returned no listener");
    if (const std::size_t bytes = inner_->handle().size(); bytes > max_handle_bytes)
      fail<Error>("its handle has {} bytes; the limit is {}", bytes, max_handle_bytes);
  }

  [[nodiscard]] Handle handle() const override { return inner_->handle(); }
  std::unique_ptr<Link> accept() override {
    return with_our_errors([&] { return inner_->accept(); });
  }
  void watch(WaitSet& reasons) override { inner_->watch(reasons); }

 private:
  std::unique_ptr<Listener> inner_;
};

/// Holds a user's transport to the limits of the interface. Its links are not wrapped, and so no slower.
class CheckedTransport final : public Transport {
 public:
  explicit CheckedTransport(std::unique_ptr<Transport> inner) : inner_(std::move(inner)) {
    if (!inner_) throw Error("its module has opened no transport");
    check_name(inner_->name());
    constexpr std::size_t most_eager = failover::Journal::max_message_bytes;
    if (const std::size_t bytes = inner_->capabilities().eager_bytes; bytes > most_eager)
      fail<Error>("its eager_bytes are {}; the limit is {}", bytes, most_eager);
  }

  [[nodiscard]] std::string_view name() const override { return inner_->name(); }
  [[nodiscard]] Capabilities capabilities() const override { return inner_->capabilities(); }

  std::unique_ptr<Listener> listen() override {
    return std::make_unique<CheckedListener>(with_our_errors([&] { return inner_->listen(); }));
  }

  std::unique_ptr<Link> connect(const Handle& handle) override {
    std::unique_ptr<Link> link = with_our_errors([&] { return inner_->connect(handle); });
    if (!link) throw Error("its connect() has returned no link");
    return link;
  }

  std::unique_ptr<Registration> register_memory(const Region& region) override {
    return with_our_errors([&] { return inner_->register_memory(region); });
  }

 private:
  std::unique_ptr<Transport> inner_;
};

}  // namespace

std::string load_user_module(std::string_view path) {
  std::string file = absolute(path);
  entry_of(file);
  return file;
}

std::unique_ptr<Transport> open_user_transport(std::string_view path, const TransportSetup& setup) {
  const TransportEntry& entry = entry_of(absolute(path));
  const TransportOptions options{setup.local.host_port().host, setup.rdma};
  return std::make_unique<CheckedTransport>(with_our_errors([&] { return entry.open(options); }));
}

}  // namespace gradwire
