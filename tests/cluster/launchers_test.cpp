#include <fmt/format.h>

#include <random>

#include "cluster/launchers/hostlist.hpp"
#include "cluster/launchers/readers.hpp"
#include "support/catch.hpp"
#include "support/errors.hpp"

using namespace gradwire;
using namespace gradwire::launchers;

namespace {

struct Case {
  /// Assignments between spaces, of which the last counts. CWD is the working folder, HYDRA the address of
  /// mpiexec, and FILE the list of machines, with "+" for a space and ";" for the end of a line.
  std::string variables;
  std::string expected;
};

Surroundings surroundings(std::string_view assignments) {
  Surroundings around;
  for (const std::string_view assignment : split(assignments, ' ')) {
    const std::size_t sign = assignment.find('=');
    around.variables[std::string(assignment.substr(0, sign))] = assignment.substr(sign + 1);
  }
  around.working_folder = around.text("CWD").value_or("/");
  std::optional<std::string> file = around.text("FILE");
  if (file) {
    std::ranges::replace(*file, '+', ' ');
    std::ranges::replace(*file, ';', '\n');
  }
  around.read_file = [file](const char*) { return file; };
  around.is_own_address = [](const std::string& host) { return host == "10.0.0.2"; };
  around.find_hydra = [port = around.text("HYDRA")] { return port; };
  return around;
}

std::string describe(const Launch& launch) {
  std::string text = launch.launcher + ":";
  const auto flag = [&](bool is_set, const char* name) { text += is_set ? fmt::format(" {}", name) : ""; };
  const auto field = [&](const char* name, const auto& value) {
    if (value) text += fmt::format(" {}={}", name, *value);
  };
  flag(launch.role == Role::server, "server");
  flag(launch.role == Role::evaluator, "evaluator");
  flag(launch.is_scheduler, "scheduler");
  flag(launch.seats_are_dealt, "dealt");
  field("rank", launch.rank);
  field("size", launch.size);
  field("servers", launch.servers);
  field("local", launch.local_rank);
  flag(launch.is_on_one_host, "one-host");
  field("at", launch.address);
  flag(launch.host == Launch::Host::torch_store, "by-store");
  flag(launch.host == Launch::Host::scheduler, "by-scheduler");
  field("job", launch.job);
  field("submission", launch.submission);
  field("attempt", launch.attempt);
  flag(!launch.warning_if_alone.empty(), "warns");
  return text;
}

// The variables of Slurm, Open MPI, MPICH and torchrun are as the real ones have set them.
const std::string batch =
    "SLURM_JOB_ID=7 SLURM_CLUSTER_NAME=lab SLURM_PROCID=0 SLURM_LOCALID=0 SLURM_NTASKS=4 ";
const std::string srun = batch +
                         "SLURM_STEP_ID=2 SLURM_STEP_NUM_TASKS=4 SLURM_STEP_NODELIST=n[08-09] SLURM_PROCID=3 "
                         "SLURM_LOCALID=1 SLURM_JOB_NODELIST=n[01-09] ";
const std::string in_slurm = " job=lab-7.2 submission=lab-7 attempt=0";
const std::string open_mpi =
    "OMPI_COMM_WORLD_RANK=4 OMPI_COMM_WORLD_SIZE=6 OMPI_COMM_WORLD_LOCAL_RANK=1 OMPI_COMM_WORLD_LOCAL_SIZE=3 "
    "OMPI_UNIVERSE_SIZE=64 PMIX_RANK=4 PMIX_NAMESPACE=1560608769 ";
const std::string hydra = "PMI_RANK=3 PMI_SIZE=4 MPI_LOCALRANKID=0 MPI_LOCALNRANKS=1 ";
const std::string master = "MASTER_ADDR=head MASTER_PORT=29500 ";
const std::string torchrun = master +
                             "RANK=1 WORLD_SIZE=2 LOCAL_RANK=1 GROUP_WORLD_SIZE=1 TORCHELASTIC_RUN_ID=none "
                             "TORCHELASTIC_RESTART_COUNT=0 TORCHELASTIC_USE_AGENT_STORE=True ";
const std::string gradwire_run =
    torchrun + "TORCHELASTIC_RUN_ID=5e TORCHELASTIC_USE_AGENT_STORE=False GRADWIRE_LAUNCHER=x ";
const std::string pet = "PET_NNODES=3 PET_NODE_RANK=2 PET_MASTER_ADDR=j-0 PET_MASTER_PORT=23456 ";
const std::string cluster = R"({"worker":["w0:1","w1:2"],"ps":["p0:3"]})";
const std::string container = "container_e17_1410901177871_0001_02_000005";
const std::string in_container = "CWD=/yarn/appcache/" + container + " ";
const std::string in_yarn =
    " job=application_1410901177871_0001_2 submission=application_1410901177871_0001 attempt=1";
const std::string dmlc = "DMLC_NUM_WORKER=3 DMLC_NUM_SERVER=2 DMLC_PS_ROOT_URI=am DMLC_PS_ROOT_PORT=9000 ";
const std::string lightgbm = "LIGHTGBM_NUM_MACHINE=3 FILE=10.0.0.3+70;10.0.0.2+70;10.0.0.1+80; ";

std::string tf_config(const char* type, const char* index, const char* more = "") {
  return fmt::format(
      R"(TF_CONFIG={{"cluster":{{"worker":["w0:1","w1:2"],"ps":["p0:3"]{}}},"task":{{"type":"{}","index":{}}},"x":1}} )",
      more, type, index);
}
constexpr const char* chief = R"(,"chief":["c:4"])";

const std::vector<Case> sound{
    {"", ":"},
    {"RANK= WORLD_SIZE= CONTAINER_ID=toolbox TF_CONFIG={}", ":"},
    {master + "WORLD_SIZE=2", ": size=2 at=head:29500"},

    {torchrun, "torchrun: rank=1 size=2 local=1 one-host at=head:29500 by-store job=none attempt=0"},
    {torchrun + "TORCHELASTIC_RUN_ID=a TORCHELASTIC_RESTART_COUNT=2 GROUP_WORLD_SIZE=2 "
                "TORCHELASTIC_ERROR_FILE=/tmp/a_x7/attempt_2/1/error.json",
     "torchrun: rank=1 size=2 local=1 at=head:29500 by-store job=a submission=/tmp/a_x7 attempt=2"},
    {"RANK=1 WORLD_SIZE=2 MASTER_ADDR=::1 MASTER_PORT=5", "RANK and WORLD_SIZE: rank=1 size=2 at=[::1]:5"},
    {"RANK=1 WORLD_SIZE=2 MASTER_ADDR=[::1] MASTER_PORT=5", "RANK and WORLD_SIZE: rank=1 size=2 at=[::1]:5"},
    {srun + "RANK=5 WORLD_SIZE=8", "RANK and WORLD_SIZE: rank=5 size=8"},
    {in_container + "RANK=1 WORLD_SIZE=2 INIT_METHOD=tcp://10.0.0.1:70",
     "Hbox: rank=1 size=2 at=10.0.0.1:70" + in_yarn},
    {master + "RANK=1 WORLD_SIZE=2 INIT_METHOD=env://", "RANK and WORLD_SIZE: rank=1 size=2 at=head:29500"},
    {master + pet + "RANK=2 WORLD_SIZE=3 PET_NPROC_PER_NODE=auto", "Kubeflow: rank=2 size=3 at=head:29500"},
    {pet + "JOB_COMPLETION_INDEX=2 PET_NPROC_PER_NODE=1", "Kubeflow: rank=2 size=3 at=j-0:23456"},

    {open_mpi, "Open MPI: rank=4 size=6 local=1 job=1560608769"},
    {open_mpi + master + "OMPI_COMM_WORLD_LOCAL_SIZE=6 WORLD_SIZE=6",
     "Open MPI: rank=4 size=6 local=1 one-host at=head:29500 job=1560608769"},
    {open_mpi + "GRADWIRE_SERVERS=2", "Open MPI: server rank=0 size=4 servers=2 local=1 job=1560608769"},
    {srun + open_mpi + "SLURM_RESTART_COUNT=1",
     "Open MPI: rank=4 size=6 local=1 job=1560608769 submission=lab-7 attempt=1"},
    {hydra, "MPICH: rank=3 size=4 local=0"},
    {hydra + "HYDRA=head:7", "MPICH: rank=3 size=4 local=0 job=head:7"},
    {srun + hydra, "MPICH: rank=3 size=4 local=0 job=lab-7 submission=lab-7 attempt=0"},
    {"PMI_ID=1 PMI_PORT=n:3 MPI_LOCALRANKID=1 MPI_LOCALNRANKS=2 WORLD_SIZE=2",
     "MPICH in port mode: rank=1 size=2 local=1 one-host"},
    {"MV2_COMM_WORLD_RANK=1 MV2_COMM_WORLD_SIZE=2 MV2_COMM_WORLD_LOCAL_RANK=0 PMI_ID=1 PMI_PORT=n:3",
     "MVAPICH: rank=1 size=2 local=0"},
    {"MVP_COMM_WORLD_RANK=1 MVP_COMM_WORLD_SIZE=2", "MVAPICH: rank=1 size=2"},
    {"PMIX_RANK=1 PMIX_NAMESPACE=prte@1 WORLD_SIZE=2", "PMIx: rank=1 size=2 job=prte@1"},

    {srun, "Slurm: rank=3 size=4 local=1 at=n08:20709" + in_slurm},
    {srun + "PMI_RANK=3 PMI_SIZE=4 PMI_JOBID=7.2", "Slurm: rank=3 size=4 local=1 at=n08:20709" + in_slurm},
    {srun + "PMIX_RANK=3 PMIX_NAMESPACE=slurm.pmix.7.2",
     "Slurm: rank=3 size=4 local=1 at=n08:20709" + in_slurm},
    {srun + master + "WORLD_SIZE=4", "Slurm: rank=3 size=4 local=1 at=head:29500" + in_slurm},
    {srun + "MASTER_ADDR=head", "Slurm: rank=3 size=4 local=1 at=head:20709" + in_slurm},
    {srun + "MASTER_PORT=5", "Slurm: rank=3 size=4 local=1 at=n08:5" + in_slurm},
    {srun + "SLURM_STEP_RESV_PORTS=12001-12003,12007",
     "Slurm: rank=3 size=4 local=1 at=n08:12001" + in_slurm},
    {srun + "SLURM_STEP_RESV_PORTS=12001 SLURM_HET_SIZE=2",
     "Slurm: rank=3 size=4 local=1 at=n08:20709" + in_slurm},
    {srun + "SLURM_STEP_RESV_PORTS=12001 GRADWIRE_PORTS=40000-40009",
     "Slurm: rank=3 size=4 local=1 at=n08:40009" + in_slurm},
    {srun + "SLURM_STEP_NODELIST=n08", "Slurm: rank=3 size=4 local=1 one-host at=127.0.0.1:20709" + in_slurm},
    {srun + "SLURM_DISTRIBUTION=arbitrary", "Slurm: rank=3 size=4 local=1" + in_slurm},
    {srun + "GRADWIRE_SERVERS=1", "Slurm: server rank=0 size=3 servers=1 local=1 at=n08:20709" + in_slurm},
    {srun + "GRADWIRE_SERVERS=9 GRADWIRE_ROLE=evaluator", "Slurm: evaluator local=1" + in_slurm},
    {srun + master + "WORLD_SIZE=1", "Slurm: rank=0 size=1 local=1" + in_slurm + " warns"},
    {srun + "SLURM_RESTART_COUNT=2 SLURM_STEP_ID=3",
     "Slurm: rank=3 size=4 local=1 at=n08:20710 job=lab-7.3 submission=lab-7 attempt=2"},
    {batch, ": submission=lab-7 attempt=0 warns"},
    {batch + "SLURM_NTASKS=1", ": submission=lab-7 attempt=0"},
    {batch + "WORLD_SIZE=1", ": size=1 submission=lab-7 attempt=0"},
    {srun + "SLURM_STEP_ID=4294967290", ": submission=lab-7 attempt=0 warns"},

    {tf_config("worker", "1"), "TF_CONFIG: rank=1 size=2 servers=1 at=w0:1"},
    {tf_config("worker", "1", chief), "TF_CONFIG: rank=2 size=3 servers=1 at=c:4"},
    {tf_config("chief", "0", chief), "TF_CONFIG: rank=0 size=3 servers=1 at=c:4"},
    {tf_config("master", "0", R"(,"master":["m:5"])"), "TF_CONFIG: rank=0 size=3 servers=1 at=m:5"},
    {tf_config("ps", "0", chief), "TF_CONFIG: server rank=0 size=3 servers=1 at=c:4"},
    {tf_config("evaluator", "0"), "TF_CONFIG: evaluator"},
    {srun + tf_config("worker", "1") + "SLURM_STEP_NUM_TASKS=1 SLURM_PROCID=0",
     "TF_CONFIG: rank=1 size=2 servers=1 at=w0:1"},
    {srun + tf_config("worker", "1"), "Slurm: rank=3 size=4 local=1 at=n08:20709" + in_slurm},
    {in_container + "TF_ROLE=ps TF_INDEX=0 TF_CLUSTER_DEF=" + cluster,
     "XLearning: server rank=0 size=2 servers=1 at=w0:1" + in_yarn},
    {in_container + "TF_ROLE=worker TF_INDEX=1 WORLD_SIZE=2", "XLearning: rank=1 size=2" + in_yarn},
    {"TF_ROLE=evaluator TF_INDEX=0", "XLearning: evaluator"},
    {lightgbm + "LIGHTGBM_LOCAL_LISTEN_PORT=80",
     "XLearning's list of machines: rank=0 size=3 at=10.0.0.1:80"},
    {lightgbm + "LIGHTGBM_LOCAL_LISTEN_PORT=70",
     "XLearning's list of machines: rank=1 size=3 at=10.0.0.1:80"},

    {dmlc + "DMLC_ROLE=worker DMLC_WORKER_ID=2", "DMLC: rank=2 size=3 servers=2 at=am:9000 by-scheduler"},
    {dmlc + "DMLC_ROLE=server DMLC_SERVER_ID=1",
     "DMLC: server rank=1 size=3 servers=2 at=am:9000 by-scheduler"},
    {dmlc + "DMLC_ROLE=server DMLC_TASK_ID=4", "DMLC: server dealt size=3 servers=2 at=am:9000 by-scheduler"},
    {open_mpi + dmlc + "DMLC_ROLE=server", "DMLC: server dealt size=3 servers=2 at=am:9000 by-scheduler"},
    {srun + dmlc + "DMLC_ROLE=worker", "DMLC: dealt size=3 servers=2 at=am:9000 by-scheduler"},
    {dmlc + "DMLC_ROLE=scheduler", "DMLC: server scheduler dealt size=3 servers=2 at=am:9000 by-scheduler"},
    {"DMLC_ROLE=worker DMLC_TASK_ID=1 DMLC_NUM_WORKER=2 DMLC_TRACKER_URI=am DMLC_TRACKER_PORT=9091",
     "DMLC's tracker: rank=1 size=2 job=am:9091"},

    {master + "JOB_COMPLETION_INDEX=1 WORLD_SIZE=2 JOB_UID=u",
     "Kubernetes: rank=1 size=2 at=head:29500 job=u submission=u"},
    {"JOB_COMPLETION_INDEX=3 WORLD_SIZE=2 GRADWIRE_SERVERS=2", "Kubernetes: server rank=1 size=2 servers=2"},
    {"JOB_COMPLETION_INDEX=3 WORLD_SIZE=1", "Kubernetes: rank=0 size=1 warns"},
    {"JOB_COMPLETION_INDEX=0 WORLD_SIZE=1", "Kubernetes: rank=0 size=1"},
    {"YARN_SHELL_ID=9 WORLD_SIZE=4 CONTAINER_ID=" + container, "YARN: dealt size=4" + in_yarn},
    {"WORLD_SIZE=4 CONTAINER_ID=container_1410901177871_0001_02_000009", "YARN: dealt size=4" + in_yarn},
    {"CONTAINER_ID=" + container, ":"},
};

const std::vector<Case> unsound{
    {"RANK=one WORLD_SIZE=2", R"(RANK is "one")"},
    {"RANK=-1 WORLD_SIZE=2", R"(RANK is "-1")"},
    {"RANK=0 WORLD_SIZE=0", R"(WORLD_SIZE is "0")"},
    {"RANK=0 WORLD_SIZE=4294967298", R"(WORLD_SIZE is "4294967298")"},
    {torchrun + "MASTER_PORT=65536", R"(MASTER_PORT is "65536")"},
    {torchrun + "MASTER_ADDR=head:1", R"(MASTER_ADDR has "head:1")"},
    {srun + "MASTER_ADDR=n[08-09]", R"(MASTER_ADDR has "n[08-09]")"},
    {"RANK=0 WORLD_SIZE=2 INIT_METHOD=tcp://null", R"(INIT_METHOD has "null")"},
    {open_mpi + "RANK=0 WORLD_SIZE=1", "WORLD_SIZE is 1, but OMPI_COMM_WORLD_SIZE is 6"},
    {pet + "RANK=2 WORLD_SIZE=24 PET_NPROC_PER_NODE=8", "PET_NPROC_PER_NODE is 8"},
    {"PET_NNODES=2:4", R"(PET_NNODES is "2:4")"},
    {"PET_NNODES=2", "give the job a Master"},
    {"OMPI_COMM_WORLD_RANK=0", "OMPI_COMM_WORLD_RANK is set, but OMPI_COMM_WORLD_SIZE is not"},
    {"PMI_SIZE=2", "PMI_SIZE is set, but PMI_RANK is not"},
    {hydra + "PMI_RANK=4", "PMI_RANK is 4, but counts from 0, and PMI_SIZE is 4"},
    {"PMI_ID=0 PMI_PORT=n:3", "Set WORLD_SIZE"},
    {"PMIX_RANK=0", "Set WORLD_SIZE"},
    {srun + "WORLD_SIZE=8", "WORLD_SIZE is 8, but SLURM_STEP_NUM_TASKS is 4"},
    {srun + "GRADWIRE_SERVERS=4", "leaves no worker"},
    {srun + "SLURM_STEP_NODELIST=", "but SLURM_STEP_NODELIST is not"},
    {srun + "SLURM_STEP_NODELIST=n[1-", R"(SLURM_STEP_NODELIST is "n[1-")"},
    {srun + "SLURM_STEP_RESV_PORTS=9-1", R"(SLURM_STEP_RESV_PORTS is "9-1")"},
    {srun + "SLURM_JOB_ID=x", R"(SLURM_JOB_ID is "x")"},
    {"TF_CONFIG={", "TF_CONFIG is \"{\", which is not a JSON object"},
    {"TF_CONFIG=" + std::string(100'000, '['), "[[...\", which is not a JSON object"},
    {R"(TF_CONFIG={"cluster":)" + cluster + "}", R"(TF_CONFIG lacks a "task")"},
    {tf_config("worker", "-1"), R"(TF_CONFIG lacks a "task")"},
    {tf_config("worker", "2"), "this is worker 2, counted from 0, but TF_CONFIG lists 2"},
    {tf_config("chief", "0"), "this is chief 0, counted from 0, but TF_CONFIG lists 0"},
    {tf_config("boss", "0"), R"(type in TF_CONFIG is "boss")"},
    {tf_config("worker", "0", R"(,"chief":["a:1","b:1"])"), "TF_CONFIG lists 2 chiefs"},
    {tf_config("worker", "0", R"(,"chief":["a"])"), R"(TF_CONFIG has "a" where host:port belongs)"},
    {tf_config("worker", "0", R"(,"chief":[1])"), R"("chief" in TF_CONFIG holds)"},
    {R"(TF_CONFIG={"cluster":{"worker":{"3":"w:1"}},"task":{"type":"worker","index":3}})", "is not a list"},
    {"TF_ROLE=worker TF_INDEX=0", "xlearning.tf.distribution.strategy=true"},
    {"TF_ROLE=worker TF_CLUSTER_DEF=" + cluster, "but TF_INDEX is not"},
    {"TF_ROLE=ps TF_INDEX=0 TF_CLUSTER_DEF={}", "TF_CLUSTER_DEF lists no worker"},
    {lightgbm, "but LIGHTGBM_LOCAL_LISTEN_PORT is not"},
    {lightgbm + "LIGHTGBM_LOCAL_LISTEN_PORT=90", "0 lines of lightGBMlist.txt"},
    {lightgbm + "LIGHTGBM_LOCAL_LISTEN_PORT=80 LIGHTGBM_NUM_MACHINE=4", "is 4, but lightGBMlist.txt lists 3"},
    {lightgbm + "LIGHTGBM_LOCAL_LISTEN_PORT=80 FILE=", "has no lightGBMlist.txt"},
    {lightgbm + "LIGHTGBM_LOCAL_LISTEN_PORT=80 FILE=10.0.0.1:80", R"(lightGBMlist.txt has "10.0.0.1:80")"},
    {"DMLC_ROLE=worker", "but DMLC_NUM_WORKER is not"},
    {dmlc, "but DMLC_ROLE is not"},
    {dmlc + "DMLC_ROLE=boss", R"(DMLC_ROLE is "boss")"},
    {dmlc + "DMLC_ROLE=server DMLC_NUM_SERVER=0", "DMLC_NUM_SERVER is 0"},
    {dmlc + "DMLC_ROLE=worker DMLC_WORKER_ID=3", "DMLC_WORKER_ID is 3"},
    {"JOB_COMPLETION_INDEX=0", "Set WORLD_SIZE"},
    {"JOB_COMPLETION_INDEX=2 WORLD_SIZE=2", "JOB_COMPLETION_INDEX is 2"},
    {"YARN_SHELL_ID=1 CONTAINER_ID=" + container, "Set WORLD_SIZE"},
    {"WORLD_SIZE=2 CONTAINER_ID=container_1_2", R"(CONTAINER_ID is "container_1_2")"},
};

}  // namespace

TEST_CASE("each launcher's variables give the process its place") {
  for (const auto& [variables, expected] : sound) {
    INFO(variables);
    CHECK(describe(detect(surroundings(variables))) == expected);
  }
}

TEST_CASE("variables that cannot be followed are named") {
  for (const Case& bad : unsound) {
    const std::string error = error_of([&] { detect(surroundings(bad.variables)); });
    INFO(bad.variables.substr(0, 500) << " gave: " << error);
    CHECK(error.find(bad.expected) != std::string::npos);
  }
}

TEST_CASE("nothing of an outer launcher reaches the workers of gradwire run") {
  for (const auto* cases : {&sound, &unsound}) {
    for (const Case& outer : *cases) {
      INFO(outer.variables.substr(0, 500));
      CHECK(describe(detect(surroundings(outer.variables + " " + gradwire_run))) ==
            "gradwire run: rank=1 size=2 local=1 one-host at=head:29500 job=5e attempt=0");
    }
  }
}

TEST_CASE("a program with its own rank and size heeds only a launcher that fits") {
  const auto read = [](const std::string& variables, int workers, int servers) {
    return describe(detect_if_it_fits(surroundings(variables), workers, servers));
  };
  CHECK(read(srun, 4, 0) == describe(detect(surroundings(srun))));
  CHECK(read(srun, 3, 1) == describe(detect(surroundings(srun))));
  CHECK(read(srun, 8, 0) == ":");
  CHECK(read(dmlc + "DMLC_ROLE=scheduler", 2, 0) == ":");
  CHECK(read(master + "JOB_COMPLETION_INDEX=1", 2, 0) == ": at=head:29500");
  CHECK(read(torchrun, 8, 0) == ": at=head:29500 by-store job=none");
  for (const Case& bad : unsound) CHECK(error_of([&] { read(bad.variables, 2, 0); }) == "no error");
}

TEST_CASE("damaged variables give a place that makes sense, or an InvalidArgument") {
  std::mt19937 random(1);
  constexpr std::string_view letters = "019-,:[]{}\"_+;e \xff";
  for (int trial = 0; trial < 5000; ++trial) {
    std::string variables = sound[random() % sound.size()].variables + " ";
    for (int edit = 0; edit < 2; ++edit)
      variables.replace(random() % variables.size(), random() % 2, 1, letters[random() % letters.size()]);
    INFO(variables);
    Launch launch;
    error_of([&] { launch = detect(surroundings(variables)); });
    REQUIRE((launch.rank.value_or(0) >= 0 && launch.size.value_or(1) >= 1));
    if (launch.address) REQUIRE(launch.address == checked_address(*launch.address, "the launch"));
  }
}

TEST_CASE("a hostlist gives its first host and its length") {
  const auto read = [](const std::string& text) {
    const std::optional<Hostlist> list = Hostlist::parse(text);
    return list ? fmt::format("{} of {}", list->first, list->count) : "refused";
  };
  CHECK(read("gpu-7.site") == "gpu-7.site of 1");
  CHECK(read("n[08-10,15],g3") == "n08 of 5");
  CHECK(read("g3,n[9-10]") == "g3 of 3");
  CHECK(read("r[0-1]_b[02-04]-ib") == "r0_b02-ib of 6");
  CHECK(read("n[1-1048576]") == "n1 of 1048576");
  for (const char* bad :
       {"", "a,", ",a", "a b", "n[]", "n[1", "n1]", "n[[1]]", "n[2-1]", "n[1-2-3]", "n[a]", "n[1,]",
        "n[0-1048576]", "n[1-1048576],m", "n[0-1024]m[0-1024]", "n[0-18446744073709551615]"}) {
    INFO(bad);
    CHECK(read(bad) == "refused");
  }
  CHECK(read(std::string(256, 'n')) == "refused");
}
