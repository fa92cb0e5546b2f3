// What a trace holds, and when it is written. tests/process/test_trace.py has the format, and real clocks.

#include <sys/wait.h>
#include <unistd.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <map>
#include <random>
#include <set>

#include "support/catch.hpp"
#include "support/scratch.hpp"
#include "train/elastic_job.hpp"
#include "train/jobs.hpp"
#include "train/observing/clock_offset.hpp"
#include "train/observing/trace_events.hpp"

namespace {

using namespace std::chrono_literals;
using nlohmann::json;
using Path = std::filesystem::path;
using Counts = std::vector<int>;

struct Trace {
  explicit Trace(const json& events) {
    for (const json& event : events) {
      if (event["ph"] == "X") slices[event["pid"].get<int>() - 1].push_back(event);
      if (event["name"] == "process_name") processes.push_back(event["args"]["name"]);
    }
  }

  [[nodiscard]] std::vector<json> named(int rank, std::string_view prefix) const {
    std::vector<json> found = slices.at(rank);
    std::erase_if(found,
                  [&](const json& slice) { return !slice["name"].get<std::string>().starts_with(prefix); });
    return found;
  }

  /// By rank.
  [[nodiscard]] Counts count(std::string_view prefix) const {
    Counts counts;
    for (const auto& [rank, own] : slices) counts.push_back(static_cast<int>(named(rank, prefix).size()));
    return counts;
  }

  std::map<int, std::vector<json>> slices;
  std::vector<std::string> processes;
};

Trace trace_in(const Path& file) { return Trace(json::parse(content_of(file))["traceEvents"]); }

Trace trace_of(gw::Timeline::Content content) {
  return Trace(json::parse("[" + gw::train::trace_events(std::move(content), {.name = "a"}).substr(1) + "]"));
}

double end_of(const json& slice) { return slice["ts"].get<double>() + slice["dur"].get<double>(); }

bool has(const std::string& text, std::string_view part) { return text.find(part) != std::string::npos; }

/// Passes `x` on, and calls `in_backward` on the way back.
gw::Tensor marked(std::string_view name, const gw::Tensor& x, const std::function<void()>& in_backward = {}) {
  return gw::custom_op(
      name, {x}, [](auto inputs) { return inputs[0].clone(); },
      [in_backward](auto, const gw::Tensor&, const gw::Tensor& dy) {
        if (in_backward) in_backward();
        return std::vector{dy};
      });
}

TEST_CASE("a shifted and drifting clock is found within the stated error") {
  std::mt19937 random(GENERATE(1, 2, 3));
  const gw::Duration shift = GENERATE(gw::Duration(-5000h), gw::Duration(3ms), gw::Duration(800h));
  const gw::Instant start(9000h);
  const auto theirs = [&](gw::Instant own) { return own + shift + (own - start) / 10'000; };
  // Now and then a rank loses its core.
  const auto delay = [&] { return gw::Duration(random() % 4 == 0 ? 20ms : 10us + 1us * (random() % 40)); };
  const auto measure = [&](gw::Instant now) {
    std::vector<gw::train::RoundTrip> trips;
    while (trips.size() < 32) {
      const gw::Instant there = now + delay();
      trips.push_back({now, theirs(there), there + delay()});
      now = trips.back().received;
    }
    return gw::train::estimate_offset(trips);
  };
  const gw::train::ClockOffset first = measure(start);
  const gw::train::ClockOffset last = measure(start + 100s);  // by when it has drifted by 10 ms
  CHECK(std::max(first.error, last.error) < 50us);
  for (const gw::Instant own : {start + 1s, start + 50s, start + 100s})
    CHECK(std::chrono::abs(gw::train::translate(own, first, last) - theirs(own)) < 100us);
}

TEST_CASE("ranks with one clock get no offset, however lopsided their trips") {
  const gw::Instant now(1h);
  const gw::train::ClockOffset found = gw::train::estimate_offset({{{now, now + 1us, now + 9ms}}});
  CHECK(found.offset == 0s);
  CHECK(found.error == 9ms - 1us);
}

TEST_CASE("slices that overlap get rows of their own, and ops within ops do not") {
  const auto slice = [](gw::Track track, int start, int end, const char* name) {
    return gw::TimeSlice{track, gw::Instant(1us * start), gw::Instant(1us * end), name};
  };
  using enum gw::Track;
  const Trace trace = trace_of(
      {{slice(ops, 0, 9, "inner"), slice(ops, 0, 9, "outer"), slice(ops, 5, 12, "across"),
        slice(requests, 0, 9, "long"), slice(requests, 2, 3, "short"), slice(requests, 9, 10, "next")}});
  const auto row = [&](const char* name) { return trace.named(0, name).at(0)["tid"]; };
  CHECK(trace.slices.at(0).front()["name"] == "outer");
  CHECK(row("inner") == row("outer"));
  CHECK(row("across") != row("outer"));
  CHECK(row("short") != row("long"));
  CHECK(row("next") == row("long"));
}

TEST_CASE("a full timeline stops, and its trace says so") {
  const auto timeline = std::make_shared<gw::Timeline>(3);
  const gw::TimelineScope scope(timeline);
  for (int op = 0; op < 10; ++op) const gw::TraceSpan span(gw::Track::ops, "op", op);
  CHECK(gw::Timeline::current() == nullptr);
  const Trace trace = trace_of(timeline->content());
  CHECK(trace.count("op") == Counts{3});
  CHECK(trace.processes.at(0) == "a, truncated");
}

TEST_CASE("a forked child leaves the timeline alone") {
  const gw::TimelineScope scope(std::make_shared<gw::Timeline>(3));
  const pid_t child = fork();
  if (child == 0) _exit(gw::Timeline::current() == nullptr ? 0 : 1);
  int status = -1;
  REQUIRE(waitpid(child, &status, 0) == child);
  CHECK(status == 0);
  CHECK(gw::Timeline::current() != nullptr);
}

TEST_CASE("a bucket that travels during backward is seen to, and no bit changes") {
  const Scratch scratch;
  const auto train = [](const Path& file) {
    return results_of_ranks(2, [&](gw::Communicator& world) {
      Classifier model(0, 4096);
      std::optional<gw::Trainer> trainer;
      const auto loss = [&](const gw::Batch& batch) {
        const auto await_bucket = [&, before = trainer->traffic().sent_bytes] {
          if (!comes_true([&] { return trainer->traffic().sent_bytes > before; }))
            throw gw::Error("none left");
        };
        return gw::cross_entropy(model.head(marked("between", model.hidden(batch["x"]), await_bucket)),
                                 batch["y"]);
      };
      trainer.emplace(world, model, loss, gw::SGD{.lr = 0.01},
                      gw::TrainerOptions{.bucket_bytes = 1024, .trace = file, .trace_steps = 1});
      for (int step = 0; step < 3; ++step) trainer->step(samples(4));
      return weights_of(model);
    });
  };
  CHECK(train(scratch / "trace.json") == train({}));
  const Trace trace = trace_in(scratch / "trace.json");
  CHECK(trace.count("step") == Counts{1, 1});
  for (const int rank : {0, 1}) {
    const json bucket = trace.named(rank, "allreduce").at(0);
    CHECK(bucket["args"]["bytes"] >= 3 * 4096 * sizeof(float));
    CHECK(bucket["ts"] > trace.named(rank, "backward").at(0)["ts"]);
    CHECK(bucket["ts"] < end_of(trace.named(rank, "between").at(1)));
  }
}

TEST_CASE("two Trainers see nothing of each other, and names stay text") {
  const Scratch scratch;
  gw::Communicator world = alone();
  Classifier outer_model;
  Classifier inner_model;
  const auto loss_with = [](const Classifier& model, const char* name) {
    return [&model, name](const gw::Batch& batch) {
      return gw::cross_entropy(marked(name, model(batch["x"])), batch["y"]);
    };
  };
  const Path inner_file = GENERATE(Path{}, Path{"inner.json"});
  gw::Trainer outer(world, outer_model, loss_with(outer_model, "\"},\n\\\xff"), gw::SGD{},
                    {.trace = scratch / "outer.json"});
  gw::Trainer inner(world, inner_model, loss_with(inner_model, "inner"), gw::SGD{},
                    {.trace = inner_file.empty() ? Path{} : scratch / inner_file, .trace_steps = 1});
  outer.fit(gw::MemoryDataset(samples(8)), {.batch = 4, .on_step = [&](auto&) { inner.step(samples(4)); }});

  const Trace trace = trace_in(scratch / "outer.json");
  CHECK(trace.count("step") == Counts{2});
  CHECK(trace.count("batch") == Counts{2});
  CHECK(trace.count("\"},\n\\\xef\xbf\xbd") == Counts{4});
  CHECK(trace.count("inner") == Counts{0});
  if (!inner_file.empty()) CHECK(trace_in(scratch / inner_file).count("inner") == Counts{2});
}

TEST_CASE("a loop that ends early leaves what could be gathered") {
  const std::string ending = GENERATE("synchronize", "an empty batch", "nothing", "two more steps");
  CAPTURE(ending);
  const Scratch scratch;
  const CapturedLog log;
  results_of_ranks(2, [&](gw::Communicator& world) {
    Classifier model;
    gw::Trainer trainer(world, model, loss_of(model), gw::SGD{},
                        {.trace = world.rank() == 0 ? scratch / "new/trace.json" : Path{}});
    for (int step = 0; step < 3; ++step) trainer.step(samples(4));
    if (ending == "an empty batch") trainer.step({});
    if (ending == "synchronize" || ending == "two more steps") trainer.synchronize();
    for (int step = 0; step < 2 && ending == "two more steps"; ++step) trainer.step(samples(4));
    return 0;
  });
  const Trace trace = trace_in(scratch / "new/trace.json");
  CHECK(trace.count("forward") == (ending == "nothing" ? Counts{3} : Counts{3, 3}));
  CHECK(has(trace.processes.at(0), "without the other ranks") == (ending == "nothing"));
  CHECK(has(log.text(), "has rank 0 alone") == (ending == "nothing"));
  CHECK(has(log.text(), "only 3 of the 5 steps") == (ending == "two more steps"));
}

TEST_CASE("a trace that cannot be written, or would do harm, fails all ranks at the start") {
  const auto [name, steps, cause] = GENERATE(table<std::string, int, std::string>({
      {"data.csv", 1, "is no trace of gradwire's"},
      {"data.csv/trace.json", 1, "data.csv"},
      {"link.json", 1, "is a symbolic link"},
      {"run", 1, "run"},
      {"folder/", 1, "names a folder"},
      {"run/metrics.jsonl", 1, "one of the run's own files"},
      {"run/../run/config.json", 1, "one of the run's own files"},
      {"trace.json", 0, "trace_steps is 0"},
  }));
  CAPTURE(name);
  const Scratch scratch;
  scratch.write("data.csv", "a,b\n");
  scratch.write("empty", "");
  std::filesystem::create_symlink("empty", scratch / "link.json");
  const gw::TrainerOptions options{.out = scratch / "run", .trace = scratch / name, .trace_steps = steps};
  for (const std::string& outcome : results_of_ranks(2, [&](gw::Communicator& world) {
         Classifier model;
         return outcome_of([&] { gw::Trainer(world, model, loss_of(model), gw::SGD{}, options); });
       })) {
    CHECK(has(outcome, "opening the trace failed on rank 0"));
    CHECK(has(outcome, cause));
  }
  CHECK(content_of(scratch / "data.csv") == "a,b\n");
  CHECK_FALSE(std::filesystem::exists(scratch / "run/config.json"));
}

TEST_CASE("an earlier trace is replaced, but a file that has come since is not, and the run goes on") {
  const Scratch scratch;
  const CapturedLog log;
  gw::Communicator world = alone();
  Classifier model;
  const gw::TrainerOptions options{.trace = scratch / "trace.json", .trace_steps = 2};
  for (const int steps : {1, 2}) {
    {
      gw::Trainer trainer(world, model, loss_of(model), gw::SGD{}, options);
      for (int step = 0; step < steps; ++step) trainer.step(samples(4));
    }
    CHECK(trace_in(options.trace).count("step") == Counts{steps});
  }
  gw::Trainer trainer(world, model, loss_of(model), gw::SGD{}, options);
  scratch.write("trace.json", "notes");
  for (int step = 0; step < 3; ++step) trainer.step(samples(4));
  CHECK(content_of(options.trace) == "notes");
  CHECK(has(log.text(), "the trace is lost"));
}

TEST_CASE("an elastic run's trace has those who are there at its end") {
  const int victim = GENERATE(0, 1);
  const std::int64_t fatal_step = GENERATE(2, 6);  // the second is to be the trace's last
  const auto strategy = GENERATE(gw::Strategy::allreduce, gw::Strategy::sharded);
  CAPTURE(victim, fatal_step, strategy);
  const Scratch scratch;
  const Path file = scratch / "trace.json";
  std::atomic<bool> has_summoned = false;
  std::atomic<bool> has_ended = false;
  std::atomic<ElasticJob*> started = nullptr;
  ElasticJob job(3, [&](gw::Communicator& world, int worker) {
    Classifier model;
    gw::Trainer trainer(world, model, loss_of(model), gw::SGD{},
                        {.out = scratch / "run",
                         .checkpoint_every = 1,
                         .strategy = strategy,
                         .elastic = true,
                         .trace = worker == 0 ? file : Path{},
                         .trace_steps = fatal_step == 6 ? 6 : 50});
    const auto on_step = [&](const gw::StepResult& step) {
      if (worker == victim && step.step == fatal_step) {
        world.abort("it was killed");
        comes_true([&] { return has_ended.load(); });  // so that its destructor comes last
        throw gw::Cancelled("killed");
      }
      if (world.rank() != 0 || step.step != 3 || has_summoned.exchange(true)) return;
      comes_true([&] { return started != nullptr; });
      started.load()->start();
      if (!comes_true([&] { return world.newcomers() > 0; })) throw gw::Error("nobody came");
    };
    trainer.fit(gw::MemoryDataset(samples(24)), {.batch = 6, .steps = 8, .on_step = on_step});
    has_ended = true;
  });
  started = &job;
  const std::vector<std::string> outcomes = job.finish();
  CHECK(std::ranges::count(outcomes, "no error") == 3);

  const Trace trace = trace_in(file);
  REQUIRE(trace.processes.size() == 3);
  for (const int founder : {0, 1}) {
    CHECK_FALSE(trace.named(founder, "step 1").empty());
    CHECK(trace.named(founder, "regrouping").size() >= 2);
  }
  CHECK(trace.named(2, "step 1").empty());
  CHECK_FALSE(trace.named(2, "step 5").empty());
}

}  // namespace
