"""Runs the manual's shell commands at a small size, each in the first of PLACES that fits it."""

import re
import shlex
import shutil
import sys

import pytest
from lab import Lab, write_script
from networking import needs_namespaces
from one_command import summaries_in
from optional_modules import require_module
from pages import ROOT, blocks, example, names_a_host
from slurm import Slurm
from xlearning import XLearning
from yarn_cluster import USER

# Why a command is not run. The flags that it gives to gradwire's programs are still checked.
NOT_RUN = {
    r"^\./dev |apt-get|\bpip ": "it installs packages",
    r"^cmake -S \. ": "it configures and builds gradwire anew",
    r"^docker ": "it needs Docker and a registry",
    r"^aws ": "it needs Amazon's cloud",
    r"\bkubectl ": "no pod can run; test_kubernetes.py gives the other commands to a real control plane",
    r"^scripts/gpu-check": "it needs a GPU; test_gpu_check.py rehearses it",
    r"^NCCL_NET_PLUGIN=": "it needs NCCL and GPUs; test_nccl_net.py drives the plugin",
    r"--node-rank .*compare_perftest": "it needs two hosts with RDMA adapters; the guest's form is run",
    r"\bpytest ": "it is one of the long tests",
}

# The fixture that runs a command. All but the last are for the long tests.
PLACES = {
    r"\b(srun|sbatch) ": "slurm",
    r"\b(mpirun|mpiexec) ": "mpi",
    r"^torchrun ": "one_host",
    r"--node-rank|^export GRADWIRE_SECRET": "two_hosts",
    r"^scripts/netlab": "namespaces",
    r"^scripts/softroce-vm": "guest",
    r"^xl-submit": "xlearning",
    r"hdfs:///": "yarn_and_hdfs",
    r"^hf ": "published",
    r"/opt/mine/": "own_transport",
    r"^cmake ": "project",
    r"^tensorboard |^benchmarks/|examples/python/train": "slow",
    r"^(\w+=\S+ )*(build/bin/)?(gradwire|gradwire-bench|python|cmp) ": "here",
}
LONG_AS_A_WHOLE = {"own_transport", "project", "published", "slow"}  # these run the rest of their block too

SMALLER = {
    r"(-n|-N|--nnodes|--nproc-per-node) (8|16)\b": r"\1 2",
    r"-ppn \d+": "-ppn 1",
    r"--(epochs|steps|rounds) \d+": r"--\1 1",
    r"(--label \w+)(?!.*--epochs) ": r"\1 --epochs 1 ",
    r"--model resnet\d+ --data": "--model resnet18 --picture-size 32 --data",
    r"--picture-size \d+": "--picture-size 32",
    r"--model gpt ": "--model gpt --layers 1 ",
    r"-b \w+ -e \w+": "-b 4K -e 4K -n 1 -w 0",
    r"-r all": "-r 1",
    r"(gradwire-bench (p2p|allreduce))(?! -b)": r"\1 -b 4K -e 4K -n 1 -w 0",
    r"(gradwire-bench train.*?)( --seconds \d+|$)": r"\1 --seconds 0.1",
    r"--rows \d+": "--rows 20000",
    r"--bytes [\d ]+": "--bytes 65536 ",
    r"compare_perftest\.py": "compare_perftest.py --rounds 1 --seconds 0.1",
    r"--mem=\w+": "--mem=1M",
    r"^tensorboard ": "tensorboard --inspect ",  # reads the curves, and does not serve them
}

# What a block takes for granted.
BEFORE = {
    "predict.md": [
        "gradwire train --model cnn --data pictures --out run",
        "gradwire train --data flats.csv --label rent --epochs 1 --out rents",
    ],
}


def first_match(table, command):
    return next((value for pattern, value in table.items() if re.search(pattern, command)), None)


def replace(table, command):
    for pattern, replacement in table.items():
        command = re.sub(pattern, replacement, command)
    return command


def cases():
    for block in blocks("sh"):
        runnable = [command for command in block.commands if not first_match(NOT_RUN, command)]
        by_place = {}
        for command in runnable:
            by_place.setdefault(first_match(PLACES, command), []).append(command)
        by_place = {place: runnable for place in by_place if place in LONG_AS_A_WHOLE} or by_place
        for place, commands in by_place.items():
            yield pytest.param(
                place,
                BEFORE.get(block.name, []) + commands,
                id=f"{block.name}-{place}",
                marks=[] if place in ("here", None) else [pytest.mark.long],
            )


def bash(commands):
    return ["bash", "-exo", "pipefail", "-c", "\n".join([*commands, "[[ -z $! ]] || wait $!"])]


def succeed(process):
    assert process.wait(600).returncode == 0, str(process)
    return process.stdout


def assert_one_job_each(output, commands):
    """Processes that had not found each other would each have trained alone."""
    assert [summary["workers"] > 1 for summary in summaries_in(output)] == [True] * len(commands), output


def need(*programs):
    for program in programs:
        if not shutil.which(program):
            pytest.skip(f"needs {program}, which ./dev test --all installs")


@pytest.fixture
def here(folder, processes):
    for name in "my-program", "program", "train":
        write_script(
            folder / name, 'exec gradwire train --model mlp --data data --out "$(mktemp -du run.XXXX)"'
        )
    loopback = {"UCX_TLS": "tcp", "UCX_NET_DEVICES": "lo"}

    def run(commands, env=None):
        assert not any(map(names_a_host, commands)), f"these need the lab's hosts: {commands}"
        succeed(processes.start(bash(commands), loopback | (env or {})))

    return run


@pytest.fixture
def slow(here):
    return here


@pytest.fixture
def project(here, request):
    def run(commands):
        here(commands, request.getfixturevalue("gpus")("0") if "cuda" in " ".join(commands) else {})

    return run


@pytest.fixture
def own_transport(here):
    here(
        [line for line in example("examples/transport/README.md", "sh").commands if line.startswith("cmake ")]
    )
    module = {"/opt/mine/libmine.so": "build/unix/libunix_transport.so"}
    return lambda commands: here([replace(module, command) for command in commands])


@pytest.fixture
def published(here, folder):
    (folder / "resnet18").unlink()
    shorter = {
        " --epochs 1": "",
        "--data tokens": "--length 32 --data tokens",
        "train --init": "train --batch 2 --steps 2 --init",
    }
    return lambda commands: here([replace(shorter, command) for command in commands])


@pytest.fixture
def namespaces(here):
    if needs_namespaces.args[0]:
        pytest.skip(needs_namespaces.kwargs["reason"])
    return here


@pytest.fixture
def guest(here, build):
    need("qemu-system-x86_64")
    if build != ROOT / "build":
        pytest.skip("the command names the folder build")
    return lambda commands: here([f"cd {shlex.quote(str(ROOT))}", *commands])


@pytest.fixture
def lab(namespaces, processes, tmp_path):
    """Its hosts reach nothing but each other."""
    return Lab(processes, tmp_path / "lab", hosts=2)


@pytest.fixture
def one_host(lab):
    return lambda commands: assert_one_job_each(succeed(lab.start("node0", bash(commands))), commands)


@pytest.fixture
def two_hosts(lab):
    def start(rank, commands):
        own = {"--node-rank N": f"--node-rank {rank}", r"\S+(:\d+ -- )": rf"{lab.addresses['node0']}\1"}
        commands = [replace(own, command) for command in commands if f"--node-rank {1 - rank}" not in command]
        return lab.start(f"node{rank}", bash(commands))

    return lambda commands: [succeed(host) for host in [start(0, commands), start(1, commands)]]


@pytest.fixture
def mpi(lab, folder):
    need("mpirun.openmpi", "mpiexec.mpich")
    in_the_lab = {
        "^mpirun": f"mpirun.openmpi --allow-run-as-root --mca plm_rsh_agent {lab.ssh}",
        " mpiexec": f" mpiexec.mpich -launcher ssh -launcher-exec {lab.ssh}",
        r"(?<=[ =])a(?=[:,])": "node0",
        r",b\b": ",node1",
        r"(node\d):8": r"\1:1",
        "/shared": str(folder),
    }

    def run(commands):
        script = bash([replace(in_the_lab, command) for command in commands])
        assert_one_job_each(succeed(lab.start("node0", script, {"GRADWIRE_SECRET": "test"})), commands)

    return run


@pytest.fixture
def slurm(lab, folder):
    need("/usr/sbin/slurmd")
    cluster = Slurm(lab)
    in_the_lab = {"^sbatch": "sbatch --wait", "(/shared|hdfs://)/": f"{folder}/"}

    def run(commands):
        output = succeed(cluster.start(*bash([replace(in_the_lab, command) for command in commands])))
        assert_one_job_each(output + "".join(log.read_text() for log in folder.glob("slurm-*.out")), commands)

    return run


@pytest.fixture
def yarn_and_hdfs(here, folder, hadoop):
    shutil.copytree(folder / "data", hadoop.fs.root / "data/fashion")
    shutil.copy(folder / "data/x_test.npy", hadoop.fs.root / "data/new.npy")
    client = hadoop.environment | {"HADOOP_CONF_DIR": hadoop.configuration_folder, "HADOOP_USER_NAME": USER}

    def run(commands):
        here(commands, client)
        assert (hadoop.fs.root / "runs/a/model.safetensors").exists()

    return run


@pytest.fixture
def xlearning(folder, build, processes, fs, tmp_path):
    home = fs.root / "user/ada"
    (home / "books").mkdir(parents=True)
    for number in range(4):
        shutil.copy(folder / "book.txt", home / f"books/{number}.txt")
    (home / "gradwire.tar.gz").symlink_to(build)

    def run(commands):
        for command in commands:
            words = shlex.split(command.replace(" /user/", f" {fs.url}/user/"))[1:]
            application = XLearning(processes, tmp_path, fs).submit(*words).wait()
            assert application.succeeded, application

    return run


@pytest.mark.parametrize(("place", "commands"), list(cases()))
def test_it_runs(request, build, place, commands):
    assert place, f"add these to PLACES or NOT_RUN: {commands}"
    for word, module in ("=ucx", "ucx"), ("hdfs://", "webhdfs"):
        if word in " ".join(commands):
            require_module(build, module)
    request.getfixturevalue(place)([replace(SMALLER, command) for command in commands])


def own_programs(command):
    """The calls of gradwire's programs and scripts in a command."""
    if found := re.match(r"\./dev compare ?(\w*)(.*)", command):
        kind = found[1] or "training"
        data = ["--data", "data"] if kind in ("training", "failures", "spark") else []  # as ./dev adds it
        yield [sys.executable, f"benchmarks/compare_{kind}.py", *data, *shlex.split(found[2])]
    for part in command.replace("--node-rank N", "--node-rank 0").split(" -- "):
        if found := re.search(r"(?:^| )((?:gradwire (?:run|train|predict)|scripts/gpu-check) [^…]*)$", part):
            yield shlex.split(found[1])


@pytest.mark.parametrize(
    "block",
    [block for block in blocks("sh") if any(first_match(NOT_RUN, c) for c in block.commands)],
    ids=str,
)
def test_it_cannot_run_but_its_flags_are_known(folder, processes, block):
    reasons = {command: reason for command in block.commands if (reason := first_match(NOT_RUN, command))}
    for call in (call for command in reasons for call in own_programs(command)):
        # A parser gets to a last, unknown flag only if it takes all before it. The program then does nothing.
        refusal = processes.run([*call, "--one-too-many"])
        assert re.search(r": (--one-too-many\n|'--one-too-many' is not)", refusal.stderr), str(refusal)
    pytest.skip(f"{block.name}: {'; '.join(dict.fromkeys(reasons.values()))}")
