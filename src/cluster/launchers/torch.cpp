// The launchers that set PyTorch's variables.

#include "base/fail.hpp"
#include "base/settings.hpp"
#include "cluster/launchers/readers.hpp"

namespace gradwire::launchers {
namespace {

// Whether RANK fits depends on the role, and the program may give that, or the size.
Launch read_torch_variables(const Surroundings& around, const char* launcher) {
  return {.launcher = launcher,
          .rank = around.number("RANK"),
          .size = around.number("WORLD_SIZE", 1),
          .local_rank = around.number("LOCAL_RANK"),
          .address = master_address(around),
          .host = host_at_master(around)};
}

// Some platforms give every container RANK=0 and WORLD_SIZE=1, which the tasks of an mpirun in it inherit.
void refuse_to_split_a_job(const Surroundings& around) {
  for (const char* count :
       {"OMPI_COMM_WORLD_SIZE", "MV2_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"}) {
    const std::optional<int> tasks = around.number(count, 1);
    if (!tasks) continue;
    if (tasks == 1) return;
    fail(
        "RANK is set and WORLD_SIZE is 1, but {} is {}. Unset both to make one job of the tasks, or only "
        "RANK to run each alone",
        count, *tasks);
  }
}

void require_one_process_a_pod(const Surroundings& around) {
  const std::optional<std::string> processes = around.text("PET_NPROC_PER_NODE");
  if (processes && whole_number(*processes) > 1U) {
    fail(
        "PET_NPROC_PER_NODE is {}, but nothing has started that many processes in this pod. Put torchrun "
        "--no-python before the command, or ask for one process a pod",
        *processes);
  }
}

}  // namespace

std::optional<Launch> read_torchrun(const Surroundings& around) {
  const std::optional<std::string> run = around.text("TORCHELASTIC_RUN_ID");
  if (!run || !around.has("RANK")) return std::nullopt;
  const bool is_ours = around.has(name_of(Setting::launcher));
  Launch launch = read_torch_variables(around, is_ours ? "gradwire run" : "torchrun");
  launch.is_on_one_host = around.number("GROUP_WORLD_SIZE", 1) == 1;
  launch.job = run;
  launch.attempt = around.number("TORCHELASTIC_RESTART_COUNT");
  // People reuse a run id, but the agent's folder has a random name. gradwire run itself says what to resume.
  const std::string error_file = around.text("TORCHELASTIC_ERROR_FILE").value_or("");
  if (const std::size_t end = error_file.rfind("/attempt_"); end != std::string::npos && !is_ours)
    launch.submission = error_file.substr(0, end);
  return launch;
}

std::optional<Launch> read_rank(const Surroundings& around) {
  if (!around.has("RANK")) return std::nullopt;
  Launch launch = read_torch_variables(around, "RANK and WORLD_SIZE");
  if (launch.size == 1 && !around.has(name_of(Setting::servers))) refuse_to_split_a_job(around);

  constexpr std::string_view scheme = "tcp://";
  if (const auto method = around.text("INIT_METHOD"); method && method->starts_with(scheme)) {
    launch.launcher = "Hbox";
    launch.address = checked_address(method->substr(scheme.size()), "INIT_METHOD");
    name_after_yarn_application(around, launch);
  } else if (around.has("PET_NODE_RANK") && !launch.local_rank) {
    launch.launcher = "Kubeflow";
    require_one_process_a_pod(around);
    name_after_kubernetes_job(around, launch);
  }
  return launch;
}

// A TrainJob, or a PyTorchJob without a master, sets only what is meant for torchrun.
std::optional<Launch> read_kubeflow(const Surroundings& around) {
  const std::optional<std::string> pods = around.text("PET_NNODES");
  if (!pods) return std::nullopt;
  if (!whole_number(*pods) || (pods != "1" && !around.has("PET_NODE_RANK"))) {
    fail(
        "PET_NNODES is {}, but neither RANK nor PET_NODE_RANK places this pod. Put torchrun --no-python "
        "before the command, or give the job a Master",
        excerpt(*pods));
  }
  require_one_process_a_pod(around);
  if (!around.has("PET_NODE_RANK")) return std::nullopt;
  Launch launch = seat_task(around, "Kubeflow", "PET_NODE_RANK", "PET_NNODES");
  if (!launch.address && !is_alone(launch))
    launch.address = around.address("PET_MASTER_ADDR", "PET_MASTER_PORT");
  name_after_kubernetes_job(around, launch);
  return launch;
}

}  // namespace gradwire::launchers
