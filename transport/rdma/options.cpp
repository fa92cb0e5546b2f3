#include "transport/rdma/options.hpp"

#include <algorithm>
#include <charconv>
#include <cstdint>

#include "base/fail.hpp"
#include "base/settings.hpp"

namespace gradwire::rdma {
namespace {

void complete(std::optional<int>& value, const char* field, Setting setting, int least, int most) {
  const char* source = value ? field : name_of(setting);
  if (!value) value = environment_integer(name_of(setting));
  if (value && (*value < least || *value > most)) {
    fail("{} is {}, but must be {} to {}", source, *value, least, most);
  }
}

std::string_view trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(' '), text.size()));
  return text.substr(0, text.find_last_not_of(' ') + 1);
}

}  // namespace

RdmaOptions complete(RdmaOptions options) {
  if (!options.hca) options.hca = environment(name_of(Setting::hca));
  if (options.hca && parse_port_names(*options.hca).empty()) options.hca.reset();
  complete(options.gid_index, "gid_index", Setting::gid_index, 0, UINT8_MAX);
  complete(options.traffic_class, "traffic_class", Setting::traffic_class, 0, UINT8_MAX);
  complete(options.service_level, "service_level", Setting::service_level, 0, 15);
  complete(options.partition_key, "partition_key", Setting::partition_key, 1, UINT16_MAX);
  options.retry_timeout = seconds_or_setting(options.retry_timeout, "retry_timeout", Setting::retry_timeout);
  return options;
}

std::vector<PortName> parse_port_names(std::string_view list) {
  std::vector<PortName> names;
  for (std::size_t start = 0, end = 0; start < list.size(); start = end + 1) {
    end = std::min(list.find(',', start), list.size());
    const std::string_view entry = trimmed(list.substr(start, end - start));
    if (entry.empty()) continue;
    const std::size_t colon = entry.find(':');
    PortName& name = names.emplace_back(PortName{std::string(entry.substr(0, colon))});
    if (colon == std::string_view::npos) continue;
    const char* last = entry.data() + entry.size();
    const auto [rest, error] = std::from_chars(entry.data() + colon + 1, last, name.port);
    if (error != std::errc{} || rest != last || name.port < 1 || name.adapter.empty()) {
      fail("{} has the entry \"{}\"; give adapters with an optional port from 1, as in mlx5_0:1,mlx5_1",
           name_of(Setting::hca), entry);
    }
  }
  return names;
}

}  // namespace gradwire::rdma
