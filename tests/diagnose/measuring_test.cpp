#include <filesystem>
#include <fstream>
#include <future>
#include <set>

#include "diagnose/inspect.hpp"
#include "diagnose/meter.hpp"
#include "diagnose/survey.hpp"
#include "support/catch.hpp"
#include "support/links.hpp"
#include "support/scratch.hpp"

using namespace gradwire;
using namespace gradwire::diagnose;
using namespace std::chrono_literals;

TEST_CASE("a round robin has every pair once, and nobody twice in a round") {
  const int count = GENERATE(0, 1, 2, 3, 4, 7, 64);
  const auto rounds = round_robin(count);
  CHECK(std::ssize(rounds) <= count);
  std::set<std::pair<int, int>> seen;
  for (const auto& round : rounds) {
    std::set<int> busy;
    for (const auto& [low, high] : round) {
      CHECK((0 <= low && low < high && high < count));
      CHECK((busy.insert(low).second && busy.insert(high).second && seen.emplace(low, high).second));
    }
  }
  CHECK(std::ssize(seen) == count * (count - 1) / 2);
}

TEST_CASE("the meter counts the bytes that arrive wrong") {
  constexpr std::size_t bytes = 100'003;
  testing::LinkPair pair(*testing::tcp_on("127.0.0.1"));
  const auto run = [](std::unique_ptr<Link> link, Meter::End end) {
    const Buffers buffers(bytes);
    Meter meter(std::move(link), buffers, {.end = end, .patience = 60s, .window = 3});
    meter.refill(bytes);
    for (const std::size_t at : {std::size_t{0}, bytes - 1}) buffers.outgoing()[at] ^= std::byte{1};
    const double seconds = meter.stream(Meter::End::first, bytes, 7);
    return std::pair(seconds, meter.count_wrong(Meter::End::first, bytes));
  };
  auto second = std::async(std::launch::async, run, std::move(pair.acceptor), Meter::End::second);
  const auto first = run(std::move(pair.dialler), Meter::End::first);
  CHECK(first.second == 2);
  CHECK(first == second.get());
}

TEST_CASE("the meter gives up on a silent peer") {
  testing::LinkPair pair(*testing::tcp_on("127.0.0.1"));
  const Buffers buffers(8);
  Meter meter(std::move(pair.dialler), buffers, {.patience = 50ms});
  CHECK_THROWS_AS(meter.latency(8, 1), Timeout);
}

TEST_CASE("GPUs are told from NVIDIA's other devices") {
  const Scratch root;
  const auto write = [&](const std::filesystem::path& file, const char* text) {
    std::filesystem::create_directories((root.path() / file).parent_path());
    std::ofstream(root.path() / file) << text << '\n';
  };
  const auto add = [&](const std::string& address, const char* vendor, const char* kind) {
    const std::filesystem::path device = "sys/bus/pci/devices/" + address;
    write(device / "vendor", vendor);
    write(device / "class", kind);
    write(device / "device", "0x2330");
    write(device / "numa_node", "1");
  };
  add("0000:3b:00.0", "0x10de", "0x030200");
  add("0000:3b:00.1", "0x10de", "0x040300");  // its sound
  add("0000:03:00.0", "0x1a03", "0x030000");  // the board's console
  add("0000:5e:00.0", "0x10de", "0x030000");
  write("proc/driver/nvidia/gpus/0000:3b:00.0/information", "Model: \t\t NVIDIA H100\nIRQ: 18");
  std::filesystem::create_symlink("../../drivers/nvidia",
                                  root.path() / "sys/bus/pci/devices/0000:3b:00.0/driver");

  const std::vector<Gpu> gpus = list_gpus(root.path());
  REQUIRE(gpus.size() == 2);
  CHECK(gpus[0].pci_address == "0000:3b:00.0");
  CHECK(gpus[0].model == "NVIDIA H100");
  CHECK(gpus[0].driver == "nvidia");
  CHECK(gpus[0].numa_node == 1);
  CHECK(gpus[1].model == "NVIDIA device 0x2330");
  CHECK(gpus[1].driver.empty());
}
