"""A real Slurm with two nodes."""

import os
import shlex
import shutil
from pathlib import Path

import pytest
from lab import Lab
from networking import needs_namespaces
from one_command import Training, resumed_step, summaries_in
from processes import wait_until
from slurm import Slurm

pytestmark = [
    pytest.mark.long,
    needs_namespaces,
    pytest.mark.skipif(
        not Path("/usr/sbin/slurmd").exists(), reason="needs Slurm, which ./dev test --all installs"
    ),
]

SCRIPT = Path(__file__).parents[2] / "examples/clusters/slurm.sbatch"


@pytest.fixture
def slurm(processes, tmp_path):
    return Slurm(Lab(processes, tmp_path / "lab", hosts=2))


def submit_script(slurm, build, training, log, *flags):
    path = {"PATH": f"{build / 'bin'}:{os.environ['PATH']}"}
    return slurm.run("sbatch", "--parsable", "--output", log, *flags, SCRIPT, *training.command[2:], env=path)


def run_batch(slurm, log, command, *flags, env=None):
    job = slurm.run(
        "sbatch", "--wait", "--output", log, *flags, "--wrap", shlex.join(map(str, command)), env=env
    )
    assert job.returncode == 0, log.read_text()
    return log.read_text()


@pytest.mark.parametrize(
    ("flags", "variables"),
    [
        (["--nodes=1"], {}),
        (["--nodes=2"], {}),
        (["--nodes=2", "--mpi=pmi2", "--distribution=cyclic", "--resv-ports=0"], {}),
        (["--nodelist=node1,node0,node1", "--distribution=arbitrary"], {"MASTER_ADDR": "node1"}),
        (["--nodelist=node1,node0,node1", "--distribution=arbitrary"], {}),
    ],
)
def test_srun(build, processes, tmp_path, slurm, flags, variables):
    training = Training(build, processes, tmp_path)
    job = slurm.start("srun", "--ntasks=3", *flags, *training.command, env=variables, cwd=tmp_path)
    training.check_all([job], workers=3)
    assert "Slurm" in job.stderr


def test_a_heterogeneous_job_gives_its_servers_other_resources(build, processes, tmp_path, slurm):
    training = Training(build, processes, tmp_path)
    workers = ["--ntasks=2", "--nodelist=node0", *training.command]
    server = ["--ntasks=1", "--nodelist=node1", "--cpus-per-task=8", *training.command]
    job = slurm.start("srun", *workers, ":", *server, env={"GRADWIRE_SERVERS": 1})
    training.check_all([job], workers=2)
    assert summaries_in(job.stdout)[0]["servers"] == 1


def test_the_ready_script(build, processes, tmp_path, slurm):
    training = Training(build, processes, tmp_path)
    log = tmp_path / "log"
    assert submit_script(slurm, build, training, log, "--wait").returncode == 0, log.read_text()
    training.check(log.read_text(), workers=4)
    assert "warning" not in log.read_text()


def test_a_requeued_job_goes_on_and_another_job_is_refused(build, processes, tmp_path, slurm):
    training = Training(build, processes, tmp_path, endless=True)
    log = tmp_path / "log"
    job = submit_script(slurm, build, training, log).stdout.strip()

    def has_state(state):
        return (
            slurm.run("squeue", "--noheader", "--states=all", "--format=%T", "--job", job).stdout.strip()
            == state
        )

    saved = training.wait_for_checkpoint()
    assert slurm.run("scontrol", "requeue", job).returncode == 0
    wait_until(lambda: has_state("PENDING"), "the job to end")
    first_run = log.read_text()
    assert summaries_in(first_run)[0]["steps"] >= saved  # it had time to save
    # Slurm refuses to start a job in the second in which it killed it.
    assert slurm.run("scontrol", "update", f"JobId={job}", "StartTime=now+2").returncode == 0
    assert wait_until(lambda: resumed_step(log.read_text()), "the second run") >= saved
    training.wait_for_checkpoint()
    slurm.run("scancel", "--signal=TERM", job)  # as before the time limit
    wait_until(lambda: has_state("FAILED"), "the job to end")
    training.check(log.read_text().removeprefix(first_run), workers=4)

    assert submit_script(slurm, build, training, tmp_path / "other", "--wait").returncode != 0
    assert "holds another run's" in (tmp_path / "other").read_text()


def test_a_batch_script_without_srun_runs_once_and_says_so(build, processes, tmp_path, slurm):
    training = Training(build, processes, tmp_path)
    output = run_batch(slurm, tmp_path / "log", training.command, "--ntasks=4")
    training.check(output, workers=1)
    assert "not started by srun" in output


@pytest.mark.parametrize(
    "mpirun", [["mpirun.openmpi", "--allow-run-as-root", "--bind-to", "none"], ["mpiexec.mpich"]]
)
def test_mpirun_in_a_batch_script(build, processes, tmp_path, slurm, mpirun):
    if not shutil.which(mpirun[0]):
        pytest.skip(f"needs {mpirun[0]}")
    training = Training(build, processes, tmp_path)
    folder = {"GRADWIRE_RENDEZVOUS": tmp_path / "meet"}
    output = run_batch(
        slurm, tmp_path / "log", [*mpirun, *training.command], "--nodes=2", "--ntasks=3", env=folder
    )
    training.check(output, workers=3)


def test_gradwire_run_on_each_node(build, processes, tmp_path, slurm):
    training = Training(build, processes, tmp_path)
    script = '"$0" run -n 2 --nnodes 2 --node-rank $SLURM_NODEID --rendezvous node0:29400 -- "$@"'
    job = slurm.start("srun", "--nodes=2", "bash", "-c", script, build / "bin/gradwire", *training.command)
    training.check_all([job], workers=4)
