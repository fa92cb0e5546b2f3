#include "base/settings.hpp"

#include <cstdlib>
#include <fstream>
#include <sstream>

#include <gradwire/log.hpp>

#include "support/catch.hpp"

// NOLINTBEGIN(concurrency-mt-unsafe): these tests have one thread
namespace gradwire {
namespace {

double peer_timeout_from(const char* text) {
  setenv("GRADWIRE_PEER_TIMEOUT", text, 1);
  return read_seconds(Setting::peer_timeout).count();
}

TEST_CASE("times take a unit, and bad ones name their variable") {
  CHECK(peer_timeout_from("") == 20);
  CHECK(peer_timeout_from("1.5") == 1.5);
  CHECK(peer_timeout_from("250ms") == 0.25);
  CHECK(peer_timeout_from("2min") == 120);
  CHECK(peer_timeout_from("2h") == 7200);
  for (const char* text : {"soon", "0", "-3", "nan", "5 s", "5d"}) {
    CHECK_THROWS_WITH(peer_timeout_from(text), has_text("GRADWIRE_PEER_TIMEOUT") && has_text(text));
  }
  unsetenv("GRADWIRE_PEER_TIMEOUT");
}

TEST_CASE("an unknown variable earns a warning with the nearest known one") {
  std::string logged;
  set_log_sink([&](LogLevel, std::string_view message) { logged += message; });
  setenv("GRADWIRE_TRANSPROT", "tcp", 1);
  warn_about_unknown_settings();
  unsetenv("GRADWIRE_TRANSPROT");
  set_log_sink({});
  CHECK_THAT(
      logged,
      has_text("GRADWIRE_TRANSPROT is not a setting and is ignored; the nearest is GRADWIRE_TRANSPORT"));
}

TEST_CASE("the manual has every setting with its default") {
  std::ostringstream manual;
  manual << std::ifstream(SETTINGS_MANUAL).rdbuf();
  for (const SettingInfo& setting : all_settings()) {
    const std::string fallback = setting.fallback.empty() ? "" : " `" + std::string(setting.fallback) + "` |";
    CHECK_THAT(manual.str(), has_text("| `" + std::string(setting.name) + "` |" + fallback));
  }
}

}  // namespace
}  // namespace gradwire
// NOLINTEND(concurrency-mt-unsafe)
