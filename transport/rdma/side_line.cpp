#include "transport/rdma/side_line.hpp"

#include <utility>

#include "base/fail.hpp"
#include "transport/handle.hpp"

namespace gradwire::rdma {
namespace {

class SideLineListener final : public Listener {
 public:
  SideLineListener(Transport& tcp, std::uint32_t version,
                   std::function<std::unique_ptr<Link>(SideLine)> adopt)
      : tcp_(tcp.listen()), protocol_{make_ticket(), version}, adopt_(std::move(adopt)) {}

  [[nodiscard]] Handle handle() const override {
    return tcp_->handle() + ' ' + std::string(protocol_.name.begin(), protocol_.name.end());
  }

  std::unique_ptr<Link> accept() override {
    std::unique_ptr<Link> tcp = tcp_->accept();
    return tcp ? adopt_(std::make_unique<MessageChannel>(std::move(tcp), protocol_)) : nullptr;
  }

  void watch(WaitSet& reasons) override { tcp_->watch(reasons); }

 private:
  std::unique_ptr<Listener> tcp_;
  Protocol protocol_;
  std::function<std::unique_ptr<Link>(SideLine)> adopt_;
};

}  // namespace

std::unique_ptr<Listener> listen_for_side_lines(Transport& tcp, std::uint32_t version,
                                                std::function<std::unique_ptr<Link>(SideLine)> adopt) {
  return std::make_unique<SideLineListener>(tcp, version, std::move(adopt));
}

SideLine dial_side_line(Transport& tcp, std::uint32_t version, const Handle& handle) {
  const Handle address(printable_part(handle));
  Protocol protocol{.version = version};
  if (handle.size() != address.size() + 1 + protocol.name.size())
    fail<Error>("{} is no handle of an RDMA transport", address);
  handle.copy(protocol.name.data(), protocol.name.size(), address.size() + 1);
  return std::make_unique<MessageChannel>(tcp.connect(address), protocol);
}

}  // namespace gradwire::rdma
