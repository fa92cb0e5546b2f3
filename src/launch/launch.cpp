#include "launch/launch.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <deque>

#include "launch/children.hpp"
#include "launch/relay.hpp"
#include "launch/supervisor.hpp"

namespace gradwire::launch {
namespace {

// A standard stream that is closed would give its number to one of our pipes.
void fill_standard_streams() {
  for (const int fd : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (::fcntl(fd, F_GETFD) < 0) checked(::open("/dev/null", O_RDWR), "open /dev/null");
  }
}

bool same_file(int first_fd, int second_fd) {
  struct stat first {};
  struct stat second {};
  return ::fstat(first_fd, &first) == 0 && ::fstat(second_fd, &second) == 0 &&
         first.st_dev == second.st_dev && first.st_ino == second.st_ino;
}

// Returns the mask as it was.
sigset_t block_signals() {
  ::signal(SIGCHLD, SIG_DFL);  // if it came to us ignored, exit statuses would be thrown away
  sigset_t blocked = Supervisor::handled_signals();
  sigaddset(&blocked, SIGPIPE);
  sigset_t before;
  ::pthread_sigmask(SIG_BLOCK, &blocked, &before);
  return before;
}

// With no worker left, a signal may again end a launcher that waits for its output to be read.
void unblock_signals() {
  const sigset_t handled = Supervisor::handled_signals();
  ::pthread_sigmask(SIG_UNBLOCK, &handled, nullptr);
}

/// Standard output and standard error. If both go to one place they share a relay, and so keep their order.
class Output {
 public:
  Output() {
    if (!same_file(STDOUT_FILENO, STDERR_FILENO)) relays_.emplace_back(STDOUT_FILENO);
    relays_.emplace_back(STDERR_FILENO);
  }

  /// A process's standard output is the first of these, and its standard error the last.
  std::vector<OwnedFd> add_process(const std::string& tag) {
    std::vector<OwnedFd> streams;
    streams.reserve(relays_.size());
    for (Relay& relay : relays_) streams.push_back(relay.add_source(tag));
    return streams;
  }

  /// After the processes. Our own lines then wait their turn like theirs, and never hold up a signal.
  void add_launcher() {
    own_ = relays_.back().add_source("");
    checked(::fcntl(own_.get(), F_SETFL, O_NONBLOCK), "open a pipe for the launcher's messages");
  }

  void say(std::string_view message) const {
    const std::string line = fmt::format("gradwire run: {}\n", message);
    [[maybe_unused]] const auto written = ::write(own_.get(), line.data(), line.size());
  }

  void start() { std::ranges::for_each(relays_, &Relay::start); }
  void resize() const {
    for (const Relay& relay : relays_) relay.resize();
  }
  void finish() { std::ranges::for_each(relays_, &Relay::finish); }

  [[nodiscard]] const std::string& last_errors(std::size_t index) const { return relays_.back().tail(index); }

  /// A reader that left early, as `head` does, lost nothing that it wanted.
  [[nodiscard]] Verdict verdict() const {
    for (const Relay& relay : relays_) {
      if (relay.error() == 0 || relay.error() == EPIPE) continue;
      return {1, fmt::format("cannot write the workers' output: {}", std::strerror(relay.error()))};
    }
    return {};
  }

 private:
  std::deque<Relay> relays_;
  OwnedFd own_;
};

}  // namespace

Verdict run_job(const LaunchOptions& options) {
  fill_standard_streams();
  const Plan plan(options);
  const sigset_t signal_mask = block_signals();
  const std::vector<pid_t> inherited = list_children();  // such as the tee of `gradwire run > >(tee log)`
  adopt_orphans();

  Output output;
  std::deque<Worker> processes;
  for (const Seat& seat : plan.seats()) {
    const std::vector<OwnedFd> streams = output.add_process(plan.tag(seat));
    processes.emplace_back(Program{.command = options.command,
                                   .variables = plan.variables(seat),
                                   .reads_stdin = processes.empty(),
                                   .stdout_fd = streams.front().get(),
                                   .stderr_fd = streams.back().get(),
                                   .signal_mask = signal_mask});
  }
  if (options.servers > 0) output.add_launcher();
  output.start();  // only now, as forking and threads do not mix

  Supervisor supervisor(processes, plan.seats(), options,
                        {.on_resize = [&] { output.resize(); },
                         .on_lost_server = [&](const Ending& ending) { output.say(describe(ending)); }});
  std::vector<Ending> endings = supervisor.run();
  if (std::ranges::any_of(processes, &Worker::abandoned)) kill_children(inherited);
  unblock_signals();
  output.finish();

  for (Ending& ending : endings) ending.last_output = output.last_errors(ending.index);
  const Verdict verdict = judge(endings, supervisor.interruption(), supervisor.has_lost_all_servers());
  return verdict.status != 0 ? verdict : output.verdict();
}

}  // namespace gradwire::launch
