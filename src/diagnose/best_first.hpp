#pragma once

#include <algorithm>
#include <map>
#include <string>
#include <string_view>
#include <utility>

#include "transport/catalogue.hpp"

namespace gradwire::diagnose {

/// Orders transports as `transport_names` does, and users' own after those.
struct BestFirst {
  using is_transparent = void;

  bool operator()(std::string_view left, std::string_view right) const {
    return std::pair(std::ranges::find(transport_names, left), left) <
           std::pair(std::ranges::find(transport_names, right), right);
  }
};

template <class Value>
using ByTransport = std::map<std::string, Value, BestFirst>;

}  // namespace gradwire::diagnose
