#include "data/unicode.hpp"

#include <utf8proc.h>

#include <array>
#include <cstdlib>
#include <memory>
#include <vector>

#include "support/catch.hpp"

namespace {

TEST_CASE("the quick check passes no text that composing changes") {
  const auto is_missed = [](const std::string& text) {
    return !gradwire::may_need_composing(text) && gradwire::composed(text) != text;
  };
  std::vector<utf8proc_int32_t> missed;
  for (utf8proc_int32_t code = 1; code < 0x30000; ++code) {
    if (!utf8proc_codepoint_valid(code)) continue;
    std::array<utf8proc_uint8_t, 5> bytes{};
    utf8proc_encode_char(code, bytes.data());
    const std::string letter = reinterpret_cast<const char*>(bytes.data());
    const std::unique_ptr<void, void (*)(void*)> parts(utf8proc_NFD(bytes.data()), std::free);
    const bool may_move = utf8proc_get_property(code)->combining_class != 0;
    if (is_missed(letter) || is_missed(static_cast<const char*>(parts.get())) || is_missed("가" + letter) ||
        (may_move && !gradwire::may_need_composing(letter)))
      missed.push_back(code);
  }
  CAPTURE(missed);
  CHECK(missed.empty());
}

TEST_CASE("the quick check passes common words of many scripts") {
  for (const char* word : {"Zürich", "Новый Уренгой", "Αθήνα", "東京", "がっこう", "서울", "القاهرة"})
    CHECK_FALSE(gradwire::may_need_composing(word));
}

}  // namespace
