#include "diagnose/judge.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <functional>
#include <random>
#include <string>
#include <vector>

#include "cli/doctor_text.hpp"
#include "support/catch.hpp"

using namespace gradwire;
using namespace gradwire::diagnose;

namespace {

using Severity = Finding::Severity;
using Status = TransportState::Status;
using Which = std::function<bool(int from, int to)>;

Host healthy_host(int index) {
  const rdma::Gid gid{.kind = rdma::Gid::Kind::roce_v2, .value = {0xfd, static_cast<std::uint8_t>(index)}};
  return {
      .name = fmt::format("h{}", index),
      .ranks = {index},
      .adapters = {"mlx5_0"},
      .ports =
          {{.adapter = "mlx5_0", .state = rdma::Port::State::active, .is_ethernet = true, .gids = {gid}}},
      .transports = {
          {"shm", Status::works}, {"verbs", Status::works}, {"ucx", Status::works}, {"tcp", Status::works}}};
}

/// Healthy at first, with speeds that differ by up to a half.
struct Cluster : Report {
  explicit Cluster(int size) {
    std::mt19937 random(size);
    std::uniform_real_distribution<double> speed(5e9, 10e9);
    for (int from = 0; from < size; ++from) {
      hosts.push_back(healthy_host(from));
      for (int to = 0; to < size; ++to) {
        for (const char* transport : {"verbs", "ucx", "tcp"}) {
          if (from != to) links.push_back({transport, from, to, from, to, {}, 2e-6, speed(random)});
        }
      }
    }
  }

  void cut(std::string_view transport, const Which& which,
           Measurement::Outcome outcome = Measurement::Outcome::no_connection) {
    for (Measurement& link : links) {
      if (link.transport != transport || !(which(link.from, link.to) || which(link.to, link.from))) continue;
      link.outcome = outcome;
      link.failure = link.from > link.to ? "the probe got no answer" : "closed";
    }
  }

  void throttle(std::string_view transport, const Which& which, double bytes_per_s) {
    for (Measurement& link : links) {
      if (link.transport == transport && which(link.from, link.to)) link.bytes_per_s = bytes_per_s;
    }
  }

  const std::vector<Finding>& judge() {
    mark_slow_links(links);
    return findings = judge_links(*this);
  }

  Finding only_finding() {
    REQUIRE(judge().size() == 1);
    CHECK_FALSE(findings[0].remedy.empty());
    return findings[0];
  }
};

Which link_from(int sender, int receiver) {
  return [=](int from, int to) { return from == sender && to == receiver; };
}
Which links_of(int host) {
  return [=](int from, int to) { return from == host || to == host; };
}
bool every_link(int /*from*/, int /*to*/) { return true; }

Finding only_finding(const std::vector<Host>& hosts) {
  const std::vector<Finding> findings = judge_hosts(hosts);
  REQUIRE(findings.size() == 1);
  CHECK_FALSE(findings[0].remedy.empty());
  return findings[0];
}

}  // namespace

TEST_CASE("noise is no finding") {
  Cluster cluster(GENERATE(1, 2, 3, 64));
  CHECK(cluster.judge().empty());
  CHECK(judge_hosts(cluster.hosts).empty());
}

TEST_CASE("a fabric that drops packets is one finding, however many hosts and transports it stops") {
  const int size = GENERATE(2, 64);
  Cluster cluster(size);
  cluster.cut("verbs", every_link);
  cluster.cut("ucx", every_link);
  const Finding finding = cluster.only_finding();
  CHECK(finding.message == fmt::format("RDMA packets do not pass between {}, although TCP works",
                                       size == 2 ? "h0 and h1" : "any two of 64 hosts"));
  CHECK(finding.severity == Severity::fault);
  CHECK(finding.detail == "the probe got no answer");
}

TEST_CASE("a host is named if all its links are broken, and a pair if not") {
  Cluster cluster(8);
  cluster.cut("verbs", links_of(5));
  CHECK(cluster.only_finding().hosts == std::vector{5});
  cluster.cut("verbs", link_from(1, 2));
  CHECK(cluster.only_finding().message ==
        "RDMA packets do not pass on all links of h5 and between h1 and h2, although TCP works");
  CHECK(cluster.only_finding().hosts == std::vector{1, 2, 5});
}

TEST_CASE("the fabric is blamed only for what the other transports leave unexplained") {
  Cluster cluster(3);
  SECTION("TCP fails too") {
    cluster.cut("verbs", link_from(0, 1));
    cluster.cut("tcp", link_from(0, 1));
    REQUIRE(cluster.judge().size() == 2);
    CHECK(cluster.findings[0].message == "verbs does not connect between h0 and h1");
    CHECK(cluster.findings[1].message == "tcp does not connect between h0 and h1");
  }
  SECTION("verbs works") {
    cluster.cut("ucx", link_from(0, 1));
    CHECK(cluster.only_finding().message == "ucx fails between h0 and h1, although verbs works");
    CHECK(cluster.only_finding().severity == Severity::warning);
  }
  SECTION("the probe passes") {
    cluster.cut("verbs", link_from(0, 1), Measurement::Outcome::fails_in_use);
    CHECK(cluster.only_finding().message == "verbs connects between h0 and h1, but fails under load");
  }
}

TEST_CASE("a host whose links all do without a path is named") {
  Cluster cluster(8);
  for (Measurement& link : cluster.links) {
    if (link.transport == "verbs" && links_of(5)(link.from, link.to)) link.lost_path = "mlx5_1:1 is silent";
  }
  CHECK(cluster.only_finding().message == "verbs works on all links of h5, but not over all adapters");
  CHECK(cluster.only_finding().detail == "mlx5_1:1 is silent");
}

TEST_CASE("one slow direction is found, even between two hosts") {
  Cluster cluster(GENERATE(2, 64));
  cluster.throttle("verbs", link_from(1, 0), 1.5e9);
  CHECK(cluster.only_finding().message.starts_with("verbs is slow from h1 to h0: 1.5 GB/s, where"));
  CHECK(cluster.only_finding().severity == Severity::warning);
  cluster.throttle("verbs", link_from(1, 0), 1e8);
  CHECK(cluster.only_finding().severity == Severity::fault);
}

TEST_CASE("a slow host is named, with the direction") {
  Cluster cluster(GENERATE(3, 4, 64));
  cluster.throttle(
      "tcp", [](int from, int /*to*/) { return from == 1; }, 1e9);
  CHECK(cluster.only_finding().message.starts_with("tcp is slow on all links from h1: "));
  cluster.throttle("tcp", links_of(1), 1e9);
  CHECK(cluster.only_finding().message.starts_with("tcp is slow on all links of h1: "));
  CHECK(cluster.only_finding().hosts == std::vector{1});
}

TEST_CASE("a second test clears a link or confirms it, and accuses no other") {
  Cluster cluster(4);
  cluster.throttle("tcp", link_from(0, 1), 1e9);
  cluster.throttle("tcp", link_from(2, 3), 1e9);
  mark_slow_links(cluster.links);
  const auto again = [](int from, int to, double bytes_per_s) {
    return Measurement{"tcp", from, to, from, to, {}, 2e-6, bytes_per_s};
  };
  confirm_slow_links(cluster.links,
                     {again(0, 1, 90e9), again(1, 0, 5e9), again(2, 3, 1.2e9), again(3, 2, 9e9)});
  const std::vector<Finding> findings = judge_links(cluster);
  REQUIRE(findings.size() == 1);
  CHECK(findings[0].message.starts_with("tcp is slow from h2 to h3: 1.2 GB/s"));
}

TEST_CASE("a transport is measured against itself") {
  Cluster cluster(4);
  cluster.throttle("tcp", every_link, 1e8);
  CHECK(cluster.judge().empty());
}

TEST_CASE("the text for 64 hosts is short, and names the bad ones") {
  Cluster cluster(64);
  cluster.cut("verbs", links_of(17));
  cluster.throttle(
      "tcp", [](int from, int to) { return to == from + 1 && from >= 40; }, 1e8);
  cluster.hosts[3].ports[0].state = rdma::Port::State::down;
  cluster.judge();
  const std::string text = cli::report_as_text(cluster, false);
  INFO(text);
  CHECK(std::ranges::count(text, '\n') < 80);
  for (const char* part : {"On h3\n", "and 57 more\n", "4032 tested, 126 broken, 0 slow", "all links of h17",
                           "from h40 to h41", "Found 2 faults"}) {
    CHECK(text.find(part) != std::string::npos);
  }
  CHECK(std::ranges::count(cli::report_as_text(cluster, true), '\n') > 3 * 4032);
}

TEST_CASE("a host without RDMA is healthy, unless RDMA is expected of it") {
  Host laptop{.name = "laptop",
              .locked_memory_bytes = 65536,
              .transports = {{"verbs", GENERATE(Status::absent, Status::no_module)}}};
  CHECK(judge_hosts({laptop}).empty());
  CHECK(only_finding({healthy_host(0), laptop}).severity == Severity::warning);
  SECTION("by the transport") { laptop.choice = GENERATE("verbs", "rdma"); }
  SECTION("by a named adapter") { laptop.names_adapters = true; }
  SECTION("by the kernel") {
    laptop.adapters = {"mlx5_0"};
    laptop.locked_memory_bytes = -1;
  }
  CHECK(only_finding({laptop}).severity == Severity::fault);
}

TEST_CASE("hosts with the same trouble share a finding") {
  std::vector<Host> hosts{healthy_host(0), healthy_host(1), healthy_host(2)};
  for (const int index : {0, 2}) hosts[index].locked_memory_bytes = 65536;
  CHECK(only_finding(hosts).hosts == std::vector{0, 2});
  CHECK(only_finding(hosts).message.starts_with("the locked-memory limit is 64 KiB"));
}

TEST_CASE("hosts may keep one module in different places") {
  std::vector<Host> hosts{healthy_host(0), healthy_host(1)};
  for (Host& host : hosts) {
    host.choice = fmt::format("/opt/{}/mine.so", host.name);
    host.transports.push_back({"mine", Status::works, host.choice});
  }
  CHECK(judge_hosts(hosts).empty());
  hosts[1].transports.back().name = "other";
  CHECK(only_finding(hosts).message.starts_with("GRADWIRE_TRANSPORT is /opt/h1/mine.so, but"));
}

TEST_CASE("each state of a port has its own remedy") {
  Host host = healthy_host(0);
  rdma::Port& port = host.ports[0];
  port.gids[0].value = {0xfe, 0x80};
  CHECK(only_finding({host}).message.starts_with("port mlx5_0:1 has no IP address"));
  port.is_ethernet = false;
  CHECK(judge_hosts({host}).empty());
  port.state = rdma::Port::State::initializing;
  CHECK(only_finding({host}).remedy.find("opensm") != std::string::npos);
  port.state = rdma::Port::State::down;
  CHECK(only_finding({host}).remedy.find("cable") != std::string::npos);
}

TEST_CASE("a GPU that CUDA cannot use is a warning, and one that fails its check is a fault") {
  Report report{.hosts = {healthy_host(0)}};
  Host& host = report.hosts[0];
  host.cuda.why_none = "no driver";
  CHECK(judge_hosts(report.hosts).empty());

  host.gpus = {{"0000:3b:00.0", "H100", "nvidia"}, {"0000:5e:00.0", "H100", "nvidia"}};
  const auto only_finding = [&] {
    const std::vector<Finding> findings = judge_hosts(report.hosts);
    REQUIRE(findings.size() == 1);
    return findings[0];
  };
  CHECK(only_finding().severity == Severity::warning);
  CHECK(only_finding().detail == "no driver");
  host.cuda.is_hidden = true;
  CHECK(judge_hosts(report.hosts).empty());

  host.cuda = {{{"cuda:0", "H100", "0000:3b:00.0", std::size_t{80} << 30U, 90, CudaGpu::Status::works}}};
  CHECK(judge_hosts(report.hosts).empty());  // a container that was given one of the two
  CHECK_THAT(cli::report_as_text(report, true),
             has_text("0000:3b:00.0 H100, 81920 MiB, capability 9.0: passes its check") &&
                 has_text("not in CUDA    0000:5e:00.0"));
  host.gpus[1].driver = "";
  CHECK(only_finding().message == "the GPU at 0000:5e:00.0 has no driver");

  host.gpus.clear();
  host.cuda.gpus[0].status = CudaGpu::Status::broken;
  CHECK(only_finding().severity == Severity::fault);
}
