"""`gradwire train` under `gradwire submit yarn`, on the stand-ins for YARN and HDFS."""

import json
import shlex
import shutil
from pathlib import Path

import pytest
from processes import Processes, wait_until
from safetensors.numpy import load, load_file
from training import assert_same_weights, rows_of, summary_of, train, write_pictures
from yarn_cluster import ABORTED, USER

EXAMPLES = Path(__file__).parents[2] / "examples/clusters"
STEPS = 24
FLAGS = ("--steps", STEPS, "--batch", 12, "--optimizer", "sgd", "--checkpoint-every", 4, "--threads", 1)
DATA, OUT = "hdfs:///data", f"hdfs:///user/{USER}/run"


@pytest.fixture(scope="module")
def alone(build, tmp_path_factory):
    """A folder with the data, and one worker's run on them."""
    folder = tmp_path_factory.mktemp("alone")
    with Processes(folder) as processes:
        data = write_pictures(folder / "data", side=8)
        summary_of([processes.run(train(build, data, folder / "run", *FLAGS))])
    return folder


@pytest.fixture
def command(build, hadoop, alone):
    shutil.copytree(alone / "data", hadoop.fs.root / "data")
    return train(build, DATA, OUT, *FLAGS)


def assert_same_model(weights, alone):
    assert_same_weights(weights, load_file(alone / "run/model.safetensors"), 1e-5)


def finish(job, hadoop, alone):
    """Returns the summary of a job that has trained one worker's model."""
    assert job.wait().returncode == 0, (job, hadoop)
    assert [path.name for path in hadoop.home.iterdir()] == ["run"]
    assert_same_model(load_file(hadoop.home / "run/model.safetensors"), alone)
    assert [row["step"] for row in rows_of(hadoop.home / "run") if "lr" in row] == list(range(1, STEPS + 1))
    [summary] = filter(None, (container.read() for container in hadoop.applications[0].containers))
    return json.loads(summary)


def at_third_save(hadoop, action, otherwise=lambda request: None):
    """The first container is made rank 0, which waits in its save while `action` gets the application."""
    hadoop.has_room = lambda application: not application.containers or hadoop.fs.count("RENAME") > 0
    saves = []

    def on_rename(request):
        if request.query["destination"].endswith("/run/checkpoint.safetensors"):
            saves.append(request)
            if len(saves) == 3:
                action(hadoop.applications[0])
        else:
            otherwise(request)

    hadoop.fs.inject("RENAME", on_rename, times=float("inf"))


def logs_of(hadoop):
    return "".join(container.read("stderr") for container in hadoop.applications[0].containers)


def test_the_example_trains_one_workers_model(build, processes, hadoop, alone, command, monkeypatch):
    monkeypatch.setenv("PATH", str(build / "bin"), prepend=":")
    environment = hadoop.environment | {"WORKERS": 3}
    job = processes.start([EXAMPLES / "yarn.sh", "local/gradwire", DATA, OUT, *FLAGS[:-2]], environment)
    assert finish(job, hadoop, alone)["workers"] == 3
    assert "YARN" in logs_of(hadoop)


def test_workers_and_servers_train_one_workers_model_on_shipped_data(build, submit, hadoop, alone):
    command = train(build, "data", OUT, *FLAGS, "--strategy", "ps")
    job = submit(2, command, "--servers", 2, "--file", alone / "data")
    assert finish(job, hadoop, alone)["workers"] == 2
    assert len(hadoop.applications[0].containers) == 4


VICTIMS = [pytest.param(0, id="rank 0", marks=pytest.mark.long), pytest.param(1, id="another")]


@pytest.mark.parametrize("victim", VICTIMS)
def test_a_replacement_joins_an_elastic_job(submit, hadoop, alone, command, victim):
    at_third_save(hadoop, lambda application: application.containers[victim].kill())
    job = submit(3, [*command, "--elastic", "--min-workers", 3])
    assert finish(job, hadoop, alone)["workers"] == 3

    containers = hadoop.applications[0].containers
    assert [container.launches for container in containers] == [1] * 4
    assert containers[victim].status == ABORTED
    assert containers[3].variables["YARN_SHELL_ID"] == "4"


@pytest.mark.parametrize("victim", VICTIMS)
def test_with_retries_the_others_meet_a_replacement_and_resume(submit, hadoop, alone, command, victim):
    at_third_save(hadoop, lambda application: application.containers[victim].kill())
    job = submit(3, command, "--retries", 1)
    assert finish(job, hadoop, alone)["workers"] == 3

    launches = [container.launches for container in hadoop.applications[0].containers]
    assert launches == [1 if index in (victim, 3) else 2 for index in range(4)]
    assert "resuming after step" in logs_of(hadoop)


@pytest.mark.long
@pytest.mark.parametrize("victim", [0, 1])
@pytest.mark.parametrize("flags", [[], ["--elastic", "--min-workers", 2]], ids=["rigid", "elastic"])
def test_a_killed_process_is_run_again_in_its_container(submit, hadoop, alone, command, flags, victim):
    at_third_save(hadoop, lambda application: application.containers[victim].kill_command())
    assert finish(submit(2, [*command, *flags], "--retries", 1), hadoop, alone)["workers"] == 2
    launches = [container.launches for container in hadoop.applications[0].containers]
    assert launches == [1 if flags and index != victim else 2 for index in range(2)]


@pytest.mark.long
def test_with_retries_a_server_is_replaced(submit, hadoop, alone, command):
    at_third_save(hadoop, lambda application: application.containers[1].kill())
    assert finish(submit(1, command, "--servers", 1, "--retries", 1), hadoop, alone)["workers"] == 1
    assert "lost server 0" in hadoop.applications[0].containers[0].read("stderr.earlier")


@pytest.mark.long
def test_a_second_attempt_of_the_master_resumes(submit, hadoop, alone, command):
    def fail_master(application):
        application.fail_master()
        hadoop.wait_for_containers(3)

    at_third_save(hadoop, fail_master)
    finish(submit(2, command), hadoop, alone)
    assert [container.variables["YARN_SHELL_ID"] for container in hadoop.applications[0].containers] == list(
        "1212"
    )
    assert "resuming after step" in logs_of(hadoop)


@pytest.mark.long
@pytest.mark.parametrize("victim", [0, 1])
def test_a_replacement_that_comes_after_the_end_succeeds(submit, hadoop, alone, command, victim):
    def lose_one(application):
        hadoop.has_room = lambda _: application.containers[1 - victim].status is not None
        application.containers[victim].kill()

    at_third_save(hadoop, lose_one)
    assert finish(submit(2, [*command, "--elastic"]), hadoop, alone)["workers"] == 1
    assert "the job has finished without this process" in hadoop.applications[0].containers[2].read("stderr")

    hadoop.has_room = lambda _: True
    another = submit(1, [*command, "--elastic"]).wait()
    assert another.returncode == 1
    assert "holds another run's" in another.stderr


@pytest.mark.long
@pytest.mark.parametrize("workers", [2, 3])
def test_a_replacement_that_comes_as_the_job_ends_succeeds(submit, hadoop, alone, command, workers):
    def hold_the_end(request):
        containers = hadoop.applications[0].containers
        if request.query["destination"].endswith("/.gradwire-run.json") and containers[1].status == ABORTED:
            hadoop.has_room = lambda _: True
            wait_until(lambda: "has waited" in containers[-1].read("stderr"), "the replacement's wait")

    def lose_one(application):
        hadoop.has_room = lambda _: False
        application.containers[1].kill()

    at_third_save(hadoop, lose_one, otherwise=hold_the_end)
    finish(submit(workers, [*command, "--elastic"], "--env", "GRADWIRE_JOIN_TIMEOUT=20s"), hadoop, alone)
    log = hadoop.applications[0].containers[workers].read("stderr")
    assert log.index("has waited") < log.index("the job has finished without this process")


def test_a_job_that_gets_too_few_containers_fails(submit, hadoop, command):
    hadoop.has_room = lambda application: all(container.status for container in application.containers)
    job = submit(2, command, "--env", "GRADWIRE_JOIN_TIMEOUT=300ms").wait()
    assert job.returncode == 1, (job, hadoop)
    assert "GRADWIRE_JOIN_TIMEOUT" in job.stderr
    assert list(hadoop.home.iterdir()) == []


@pytest.mark.long
def test_with_hadoops_own_hdfs_and_its_commands(build, submit, hadoop, real_hdfs, alone):
    home = f"/user/{USER}"
    real_hdfs.run("fs.FsShell", "-mkdir", "-p", home)
    real_hdfs.run("fs.FsShell", "-chown", USER, home)
    real_hdfs.put(alone / "data", "/yarn-data")
    shell, getconf = (shlex.join(real_hdfs.command(main)) for main in ("fs.FsShell", "hdfs.tools.GetConf"))
    (hadoop.folder / "bin/hdfs").write_text(
        f'#!/bin/bash\nif [[ $1 == dfs ]]; then exec {shell} "${{@:2}}"; else exec {getconf} "${{@:2}}"; fi\n'
    )
    hadoop.configuration_folder = real_hdfs.environment["HADOOP_CONF_DIR"]

    def entries():
        listing = json.loads(real_hdfs.call("GET", home, "LISTSTATUS")[1])["FileStatuses"]["FileStatus"]
        return [(entry["pathSuffix"].partition("-")[0], entry["permission"]) for entry in listing]

    seen = []
    hadoop.on_event = lambda event: seen.extend(entries()) if event == "uploaded" else None
    command = train(build, "hdfs:///yarn-data", OUT, *FLAGS)
    job = submit(2, command, "--image", "local/gradwire", env={"HADOOP_USER_NAME": USER}).wait(600)
    assert job.returncode == 0, (job, hadoop)
    assert seen == [("gradwire", "700")]
    assert [name for name, _ in entries()] == ["run"]
    assert_same_model(load(real_hdfs.get(f"{home}/run/model.safetensors")), alone)


def test_the_settings_for_emr_agree_with_each_other():
    sections = json.loads((EXAMPLES / "yarn-emr.json").read_text())
    sections += [inner for section in sections for inner in section.get("Configurations", [])]
    settings = {section["Classification"]: section["Properties"] for section in sections}
    root, prefix = settings["cgroups"]["root"], "yarn.nodemanager.linux-container-executor.cgroups"
    assert settings["yarn-site"][f"{prefix}.mount-path"] == root
    assert settings["yarn-site"][f"{prefix}.hierarchy"] == settings["cgroups"]["yarn-hierarchy"]
    assert f"root={root}\n" in (EXAMPLES / "yarn-emr-bootstrap.sh").read_text()
