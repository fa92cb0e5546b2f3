#include "submit/submission.hpp"

#include <fmt/core.h>

#include <cstdlib>
#include <map>

#include <gradwire/error.hpp>

#include "submit/container_script.hpp"
#include "submit/quoting.hpp"
#include "submit/site.hpp"
#include "submit/tools.hpp"

namespace gradwire::submit {
namespace {

using Words = std::vector<std::string>;

constexpr int master_memory_mib = 1024;  // the default of 100 is also the limit of its heap
constexpr int retry_interval_ms = 1000;
constexpr int application_failed = 2;  // the client's exit status
constexpr std::chrono::seconds cleanup_limit{120};

// The client uploads the script, readable by all, to ~/NAME/APPLICATION_ID on HDFS. So the application is
// named after a fresh folder, which is closed to others first.
std::vector<Words> folder_commands(const std::string& folder) {
  return {{"hdfs", "dfs", "-mkdir", "-p", folder}, {"hdfs", "dfs", "-chmod", "700", folder}};
}

Words removal_command(const std::string& folder) {
  return {"hdfs", "dfs", "-rm", "-r", "-f", "-skipTrash", folder};
}

Words kill_command(const std::string& application) { return {"yarn", "application", "-kill", application}; }

std::map<std::string, std::string> node_manager_variables(const YarnJob& job) {
  std::map<std::string, std::string> variables;
  if (job.image) {
    variables = {{"YARN_CONTAINER_RUNTIME_TYPE", "docker"},
                 {"YARN_CONTAINER_RUNTIME_DOCKER_IMAGE", *job.image},
                 {"YARN_CONTAINER_RUNTIME_DOCKER_CONTAINER_NETWORK", "host"}};
  }
  for (const Variable& variable : job.variables) {
    if (variable.is_for_node_manager()) variables[variable.name] = variable.value;
  }
  return variables;
}

Words client_command(const YarnJob& job, const Site& site, const std::string& folder,
                     const std::string& script) {
  Words words{"yarn", "jar", site.jar};
  const auto add = [&words](const char* flag, const auto& value) {
    words.insert(words.end(), {flag, fmt::format("{}", value)});
  };
  add("-jar", site.jar);
  add("-appname", folder);
  add("-shell_script", script);
  add("-num_containers", job.workers + job.servers);
  add("-container_memory", job.memory_mib);
  add("-container_vcores", job.cores);
  if (job.gpus > 0) add("-container_resources", fmt::format("yarn.io/gpu={}", job.gpus));
  add("-master_memory", master_memory_mib);
  add("-timeout", job.time_limit.count());
  if (job.queue) add("-queue", *job.queue);
  if (job.node_label) add("-node_label_expression", *job.node_label);
  if (job.retries > 0) {
    add("-container_retry_policy", 1);  // on any error
    add("-container_max_retries", job.retries);
    add("-container_retry_interval", retry_interval_ms);
  }
  for (const auto& [name, value] : node_manager_variables(job))
    add("-shell_env", fmt::format("{}={}", name, value));
  return words;
}

class Submission {
 public:
  Submission(const YarnJob& job, const Tell& tell)
      : job_(job), tell_(tell), log_(tell, job.memory_mib, job.cores) {}

  launch::Verdict run() {
    launch::Verdict verdict;
    try {
      verdict = judge(run_client());
    } catch (const Interrupted& interruption) {
      verdict = {launch::signal_base + interruption.signal, "interrupted"};
    } catch (const std::exception& error) {
      verdict = {EXIT_FAILURE, error.what()};
    }
    clean_up();
    if (!log_.application()) return verdict;

    const std::string logs = "`yarn logs -applicationId " + *log_.application() + "`";
    if (verdict.status == 0) {
      tell_(fmt::format("the job has succeeded, and {} shows its output", logs));
    } else {
      verdict.message += fmt::format("; {} shows its output", logs);
    }
    return verdict;
  }

 private:
  int run_client() {
    const Site site = Site::ask(job_, tools_);
    ScriptFile script;
    script.write(script_text(job_, site, folder_, launch::random_hex(32)), job_.files, tools_);

    has_folder_ = true;
    for (const Words& words : folder_commands(folder_)) tools_.output_of({words});

    const auto follow = [&](std::string_view line) {
      const bool was_submitted = log_.application().has_value();
      log_.read(line);
      if (!was_submitted && log_.application()) script.remove();
    };
    may_be_running_ = true;
    const CallResult client = tools_.run({.words = client_command(job_, site, folder_, script.path()),
                                          .variables = {{"HADOOP_ROOT_LOGGER", "INFO,console"}},
                                          .on_line = follow});
    may_be_running_ = client.status != 0 && client.status != application_failed;
    return client.status;
  }

  [[nodiscard]] launch::Verdict judge(int client_status) const {
    if (client_status == 0) return {};
    if (log_.has_reached_time_limit()) return {EXIT_FAILURE, "the job was killed at its time limit"};
    if (client_status == application_failed) return {EXIT_FAILURE, "the job has failed"};
    return {EXIT_FAILURE, fmt::format("the distributed shell's client ended with status {}", client_status)};
  }

  void clean_up() {
    const std::string removal = command_line(removal_command(folder_));
    try {
      if (may_be_running_) kill_application();
    } catch (const std::exception& error) {
      // The folder stays, since a job that goes on needs it.
      tell_(fmt::format(
          "warning: the application {} may still be running ({}). End it with `{}`, and then `{}`", folder_,
          error.what(), command_line(kill_command(log_.application().value_or("ID"))), removal));
      return;
    }
    try {
      if (has_folder_) tools_.output_of({.words = removal_command(folder_), .limit = cleanup_limit});
    } catch (const std::exception& error) {
      tell_(fmt::format("warning: the job's folder may be left on HDFS ({}). Remove it with `{}`",
                        error.what(), removal));
    }
  }

  void kill_application() {
    const std::optional<std::string> application =
        log_.application() ? log_.application() : uploaded_application();
    if (!application) return;
    tell_(fmt::format("killing {}", *application));
    const CallResult killing = tools_.run({.words = kill_command(*application), .limit = cleanup_limit});
    const bool was_never_submitted = killing.output.find("doesn't exist in RM") != std::string::npos;
    if (killing.status != 0 && !was_never_submitted)
      throw Error(fmt::format("yarn ended with status {}", killing.status));
  }

  // The client logs the id only some time after it has submitted, but it has made a folder of that name
  // before.
  std::optional<std::string> uploaded_application() {
    const std::string listing =
        tools_.output_of({.words = {"hdfs", "dfs", "-ls", folder_}, .limit = cleanup_limit});
    const std::size_t entry = listing.find(folder_ + "/application_");
    if (entry == std::string::npos) return std::nullopt;
    return find_application_id(listing.substr(entry + folder_.size()));
  }

  const YarnJob& job_;
  const Tell& tell_;
  const std::string folder_ = job_.name + "-" + launch::random_hex(6);
  Tools tools_;
  ClientLog log_;
  bool has_folder_ = false;
  bool may_be_running_ = false;
};

}  // namespace

launch::Verdict run_on_yarn(const YarnJob& job, const Tell& tell) {
  validate(job);
  return Submission(job, tell).run();
}

std::string describe_submission(YarnJob job) {
  validate(job);
  for (Variable& variable : job.variables) {
    if (variable.is_inherited && !variable.is_for_node_manager()) variable.value = "<its value here>";
  }
  const Site site = Site::placeholders(job);
  const std::string folder = job.name + "-XXXXXXXXXXXX";
  std::vector<Words> commands = folder_commands(folder);
  commands.push_back(client_command(job, site, folder, "container.sh"));
  commands.push_back(removal_command(folder));

  std::string text;
  for (const Words& words : commands) text += command_line(words) + "\n";
  text += "\n# container.sh\n" + script_text(job, site, folder, "<a fresh secret>");
  for (const std::filesystem::path& file : job.files)
    text += fmt::format("# In the archive: {}\n", quote(source_of(file).native()));
  return text;
}

}  // namespace gradwire::submit
