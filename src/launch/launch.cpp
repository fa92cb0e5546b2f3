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
  explicit Output(int world_size) {
    if (!same_file(STDOUT_FILENO, STDERR_FILENO)) relays_.emplace_back(STDOUT_FILENO, world_size);
    relays_.emplace_back(STDERR_FILENO, world_size);
  }

  /// A worker's standard output is the first of these, and its standard error the last.
  std::vector<OwnedFd> add_worker(int rank) {
    std::vector<OwnedFd> streams;
    for (Relay& relay : relays_) streams.push_back(relay.add_source(rank));
    return streams;
  }

  void start() { std::ranges::for_each(relays_, &Relay::start); }
  void resize() const {
    for (const Relay& relay : relays_) relay.resize();
  }
  void finish() { std::ranges::for_each(relays_, &Relay::finish); }

  [[nodiscard]] const std::string& last_errors(int local_rank) const {
    return relays_.back().tail(local_rank);
  }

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
};

}  // namespace

Verdict run_job(const LaunchOptions& options) {
  fill_standard_streams();
  const Plan plan(options);
  const sigset_t signal_mask = block_signals();
  const std::vector<pid_t> inherited = list_children();  // such as the tee of `gradwire run > >(tee log)`
  adopt_orphans();

  Output output(plan.world_size());
  std::deque<Worker> workers;
  for (int local_rank = 0; local_rank < options.workers; ++local_rank) {
    const std::vector<OwnedFd> streams = output.add_worker(plan.rank_of(local_rank));
    workers.emplace_back(Program{.command = options.command,
                                 .variables = plan.variables(local_rank),
                                 .reads_stdin = local_rank == 0,
                                 .stdout_fd = streams.front().get(),
                                 .stderr_fd = streams.back().get(),
                                 .signal_mask = signal_mask});
  }
  output.start();  // only now, as forking and threads do not mix

  Supervisor supervisor(workers, to_duration(options.grace), [&] { output.resize(); });
  std::vector<Ending> endings = supervisor.run();
  if (std::ranges::any_of(workers, &Worker::abandoned)) kill_children(inherited);
  unblock_signals();
  output.finish();

  for (Ending& ending : endings) {
    ending.rank = plan.rank_of(ending.local_rank);
    ending.last_output = output.last_errors(ending.local_rank);
  }
  const Verdict verdict = judge(endings, supervisor.interruption());
  return verdict.status != 0 ? verdict : output.verdict();
}

}  // namespace gradwire::launch
