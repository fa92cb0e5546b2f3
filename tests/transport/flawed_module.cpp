// A user's module that renames one of our transports. GW_TEST_INNER names that one, and GW_TEST_FLAW what is
// wrong with the module.

#include <system_error>
#include <utility>

#include <gradwire/transport_module.hpp>

#include "base/settings.hpp"
#include "transport/catalogue.hpp"

namespace gradwire::testing {
namespace {

bool has_flaw(std::string_view flaw) { return environment("GW_TEST_FLAW") == flaw; }

class DeafListener final : public Listener {
 public:
  explicit DeafListener(Handle handle) : handle_(std::move(handle)) {}

  [[nodiscard]] Handle handle() const override { return handle_; }
  std::unique_ptr<Link> accept() override { return nullptr; }
  void watch(WaitSet& /*reasons*/) override {}

 private:
  Handle handle_;
};

class Renamed final : public Transport {
 public:
  explicit Renamed(std::unique_ptr<Transport> inner) : inner_(std::move(inner)) {}

  [[nodiscard]] std::string_view name() const override { return name_; }

  [[nodiscard]] Capabilities capabilities() const override {
    Capabilities capabilities = inner_->capabilities();
    capabilities.bypasses_kernel = has_flaw("claims an adapter");
    if (has_flaw("too eager")) capabilities.eager_bytes = std::size_t{1} << 20U;
    return capabilities;
  }

  std::unique_ptr<Listener> listen() override {
    if (has_flaw("cannot listen")) throw std::system_error(EACCES, std::generic_category(), "bind");
    if (has_flaw("no listener")) return nullptr;
    if (has_flaw("long handle")) return std::make_unique<DeafListener>(Handle(max_handle_bytes + 1, 'x'));
    if (has_flaw("binary handle")) return std::make_unique<DeafListener>(Handle{'a', '\0', 'b'});
    return inner_->listen();
  }

  std::unique_ptr<Link> connect(const Handle& handle) override {
    if (has_flaw("cannot connect")) throw std::system_error(EHOSTDOWN, std::generic_category(), "dial");
    return has_flaw("no link") ? nullptr : inner_->connect(handle);
  }

  std::unique_ptr<Registration> register_memory(const Region& region) override {
    return inner_->register_memory(region);
  }

 private:
  std::unique_ptr<Transport> inner_;
  std::string name_ = environment("GW_TEST_NAME").value_or("carrier-pigeon");
};

std::unique_ptr<Transport> open(const TransportOptions& options) {
  if (has_flaw("opens nothing")) return nullptr;
  const TransportSetup setup{Address::resolve({options.local_address}).front(), options.rdma};
  return std::make_unique<Renamed>(open_transport(environment("GW_TEST_INNER").value_or("tcp"), setup));
}

TransportEntry make_entry() {
  TransportEntry entry{.open = has_flaw("no open") ? nullptr : open};
  if (has_flaw("later version")) ++entry.version;
  if (has_flaw("other library")) ++entry.standard_library;
  return entry;
}

}  // namespace
}  // namespace gradwire::testing

extern "C" const gradwire::TransportEntry gradwire_transport_entry = gradwire::testing::make_entry();
