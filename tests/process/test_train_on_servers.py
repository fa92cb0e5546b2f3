"""`gradwire train` with parameter servers, and with servers that fail."""

import json
import os
import re
import signal

import numpy as np
import pytest
from click_logs import write_criteo
from optional_modules import require_module
from processes import wait_until
from safetensors.numpy import load_file
from servers import start_job, table_of, wait_for_epochs
from training import assert_all_fail, rows_of, summary_of, train, write_pictures

TRANSPORTS = {
    "tcp": {"GRADWIRE_TRANSPORT": "tcp"},
    "shm": {"GRADWIRE_TRANSPORT": "shm"},
    "ucx": {"GRADWIRE_TRANSPORT": "ucx", "UCX_TLS": "tcp", "UCX_NET_DEVICES": "lo"},
}
SMALL_STEPS = ("--batch", 14, "--decay", "none", "--threads", 1)
# Adam would blow the rounding of a gradient near zero up to a whole step.
SGD = ("--optimizer", "sgd", "--lr", 0.02, "--momentum", 0.9)
# For a convex model, in which rounding does not grow however long the run takes.
CONVEX = ("--optimizer", "sgd", "--lr", 0.01, "--table-optimizer", "adagrad", "--table-lr", 0.01)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    write_criteo(folder / "train.tsv", 700, seed=0)
    write_criteo(folder / "test.tsv", 101, seed=1)
    return {"cnn": write_pictures(folder / "pictures", train=700, side=8), "dlrm": folder, "lr": folder}


@pytest.fixture
def command(build, data, tmp_path):
    return lambda model, out, *flags: train(
        build, data[model], tmp_path / out, *SMALL_STEPS, *flags, model=model
    )


def assert_same_model(out, expected_out, tolerance):
    actual, expected = (load_file(run / "model.safetensors") | table_of(run) for run in (out, expected_out))
    assert actual.keys() == expected.keys()
    for name, values in expected.items():
        if tolerance and values.dtype == np.float32:
            np.testing.assert_allclose(
                actual[name], values, atol=tolerance, rtol=0, equal_nan=False, err_msg=name
            )
        else:
            assert actual[name].tobytes() == values.tobytes(), name


@pytest.mark.parametrize("transport", TRANSPORTS)
@pytest.mark.parametrize("model", ["cnn", "dlrm"])
def test_three_workers_and_two_servers_train_one_workers_model(
    build, processes, launch, command, tmp_path, model, transport
):
    if transport == "ucx":
        require_module(build, "ucx")
    flags = (*SGD, "--steps", 15)
    alone = summary_of([processes.run(command(model, "alone", *flags))])
    job = launch(
        3, command(model, "job", *flags, "--strategy", "ps"), "--servers", 2, env=TRANSPORTS[transport]
    )
    summary = summary_of([job.wait()])

    assert (summary["workers"], summary["servers"], summary["transport"]) == (3, 2, transport)
    weights = sum(array.nbytes for array in load_file(tmp_path / "job/model.safetensors").values())
    assert summary["pushed_bytes"] >= 15 * weights
    for score in ("loss", "test_accuracy", "test_auc", "test_loss"):
        assert summary.get(score) == pytest.approx(alone.get(score), abs=1e-5)
    assert_same_model(tmp_path / "job", tmp_path / "alone", 1e-5)


@pytest.mark.parametrize("flags", ["--strategy allreduce", "--staleness 2", "--async"])
def test_the_other_ways_to_use_servers_learn_as_much(processes, command, tmp_path, flags):
    common = ("--batch", 50, "--epochs", 4)
    alone = summary_of([processes.run(command("lr", "alone", *common))])
    summary = start_job(processes, command("lr", "job", *common, *flags.split()), 2, 2).summary()
    assert summary["steps"] == alone["steps"]
    assert summary["test_loss"] == pytest.approx(alone["test_loss"], abs=0.05)
    assert summary["loss"] < 0.9 * rows_of(tmp_path / "job")[0]["loss"]
    assert np.array_equal(table_of(tmp_path / "job")["keys"], table_of(tmp_path / "alone")["keys"])


def test_a_server_opens_no_data(build, processes, command, tmp_path):
    job, servers = processes.job(1), {"GRADWIRE_SERVERS": 1}
    without_data = train(build, tmp_path / "absent", tmp_path / "unused", model="lr")
    server = job.start(0, without_data, servers | {"GRADWIRE_ROLE": "server"})
    summary_of([job.start(0, command("lr", "run", "--steps", 2), servers).wait(), server.wait()])
    assert (server.stdout, server.stderr) == ("", "")
    assert not (tmp_path / "unused").exists()


def test_workers_without_a_server_are_told_to_start_one(processes, command):
    assert_all_fail(processes.run_ranks(command("lr", "sparse"), 2), "--servers")
    assert_all_fail(processes.run_ranks(command("cnn", "dense", "--strategy", "ps"), 2), "--servers")


def test_sigterm_to_the_whole_job_saves_and_it_resumes_in_another_shape(processes, launch, command, tmp_path):
    flags = CONVEX
    job = launch(2, command("lr", "run", *flags, "--epochs", 10**6), "--servers", 3)
    job.wait_for_output("step 1 ")
    job.send_signal(signal.SIGTERM)
    assert job.wait().returncode == 143, job
    stopped = json.loads(job.stdout)
    assert stopped["stopped"]

    flags += ("--steps", stopped["steps"] + 5)
    resumed = start_job(processes, command("lr", "run", *flags, "--resume"), 3, 2)
    resumed.summary()
    assert f"resuming after step {stopped['steps']}" in resumed.workers[0].stderr
    summary_of([processes.run(command("lr", "unbroken", *flags))])
    assert_same_model(tmp_path / "run", tmp_path / "unbroken", 1e-4)


def disturb_and_compare(processes, command, tmp_path, model, disturb, **variables):
    """Two workers, because the sum of two gradients has the same bits in either order."""

    def start(out, *flags):
        return start_job(processes, command(model, out, "--replicas", 2, *flags), 2, 3, variables)

    job = start("disturbed", "--epochs", 10**6)
    wait_for_epochs(job.workers[0], 1)
    victim = disturb(job)
    job.servers.remove(victim)
    wait_for_epochs(job.workers[0], 2)
    job.workers[0].send_signal(signal.SIGTERM)
    job.wait()
    assert [process.returncode for process in job.workers + job.servers] == [143, 143, 0, 0], job
    assert f"pid {victim.pid}" in job.workers[0].stderr

    start("calm", "--steps", json.loads(job.workers[0].stdout)["steps"]).summary()
    assert_same_model(tmp_path / "disturbed", tmp_path / "calm", 0)


@pytest.mark.parametrize(
    ("model", "transport", "number"),
    [("cnn", "shm", 0), ("cnn", "tcp", 1), ("dlrm", "shm", 2), ("dlrm", "tcp", 0)],
)
def test_a_killed_server_costs_no_update(processes, command, tmp_path, model, transport, number):
    """Field case 22."""

    def kill(job):
        job.servers[number].kill()
        return job.servers[number]

    disturb_and_compare(processes, command, tmp_path, model, kill, **TRANSPORTS[transport])


def test_a_stopped_server_is_replaced_and_refused_when_it_wakes(processes, command, tmp_path, second):
    def stop_for_a_while(job):
        victim = job.servers[1]
        victim.send_signal(signal.SIGSTOP)
        job.workers[0].wait_for_output("going on without server 1")
        victim.send_signal(signal.SIGCONT)
        assert_all_fail([victim.wait()], "server 1", "was replaced, and the job goes on")
        return victim

    disturb_and_compare(
        processes, command, tmp_path, "dlrm", stop_for_a_while, GRADWIRE_PEER_TIMEOUT=3 * second
    )


@pytest.mark.parametrize("model", ["cnn", "dlrm"])
def test_without_a_replica_all_name_the_killed_server(processes, command, model):
    """Field case 22."""
    job = start_job(processes, command(model, "run", "--epochs", 10**6), 3, 2)
    job.workers[0].wait_for_output("step 1")
    victim = job.servers.pop()
    victim.kill()
    assert_all_fail(job.wait().workers + job.servers, "server 1", f"pid {victim.pid}")


def test_the_launcher_lets_a_job_outlive_a_server(launch, command, tmp_path):
    # The shell says who it is, and then becomes the command.
    announce = ["sh", "-c", 'echo $$ > "$0/${GRADWIRE_ROLE:-worker}$RANK"; exec "$@"', tmp_path]
    job = launch(2, announce + command("lr", "run", "--replicas", 2, "--epochs", 10**6), "--servers", 2)
    job.wait_for_output("step 1 ")
    os.kill(int((tmp_path / "server0").read_text()), signal.SIGKILL)
    job.wait_for_output("going on without server 0")
    wait_for_epochs(job, 2)
    job.send_signal(signal.SIGTERM)
    assert job.wait().returncode == 143, job
    assert json.loads(job.stdout)["stopped"]


def wait_for_more(process, pattern, count):
    wait_until(
        lambda: len(re.findall(pattern, process.stderr)) > count or process.returncode is not None, pattern
    )
    assert process.returncode is None, process


def wait_for_another_epoch(process):
    """Whichever it is: a worker that has taken over has not reported the earlier ones."""
    wait_for_more(process, ": train loss", process.stderr.count(": train loss"))


def assert_trained_as_by_one_worker(processes, command, tmp_path, summary):
    summary_of([processes.run(command("lr", "calm", *CONVEX, "--steps", summary["steps"]))])
    assert_same_model(tmp_path / "run", tmp_path / "calm", 1e-4)


@pytest.mark.parametrize(("flags", "transport"), [("", "shm"), ("--strategy allreduce --replicas 2", "tcp")])
def test_servers_outlast_killed_workers_and_serve_their_replacements(
    processes, launch, command, tmp_path, flags, transport
):
    announce = ["sh", "-c", 'echo $$ > "$0/${GRADWIRE_ROLE:-worker}$RANK"; exec "$@"', tmp_path]
    training = command("lr", "run", *CONVEX, *flags.split(), "--elastic", "--epochs", 10**6)
    variables = TRANSPORTS[transport] | {"GRADWIRE_LOG": "info"}
    job = launch(2, announce + training, "--servers", 2, "--max-restarts", 2, env=variables)
    for founder in range(2):
        wait_for_another_epoch(job)
        os.kill(int((tmp_path / f"worker{founder}").read_text()), signal.SIGKILL)
        wait_for_more(job, r"going on after step \d+ with 2 workers", founder)
    wait_for_another_epoch(job)
    job.send_signal(signal.SIGTERM)
    assert job.wait().returncode == 143, job
    summary = json.loads(job.stdout)
    assert (summary["workers"], summary["servers"]) == (2, 2)
    assert_trained_as_by_one_worker(processes, command, tmp_path, summary)


def test_a_worker_and_a_server_that_wake_in_a_later_era_change_nothing(processes, command, tmp_path, second):
    training = command("lr", "run", *CONVEX, "--replicas", 2, "--elastic", "--epochs", 10**6)
    job = start_job(processes, training, 3, 2, {"GRADWIRE_PEER_TIMEOUT": 3 * second})
    wait_for_another_epoch(job.workers[0])
    server, worker = job.servers.pop(0), job.workers.pop(0)
    server.send_signal(signal.SIGSTOP)
    worker.wait_for_output("going on without server 0")
    wait_for_another_epoch(worker)
    worker.send_signal(signal.SIGSTOP)
    job.workers[0].wait_for_output("with 2 workers")
    for sleeper in (server, worker):
        sleeper.send_signal(signal.SIGCONT)
    assert_all_fail([worker.wait()], "has gone on without this process")
    assert_all_fail([server.wait()], "server 0")
    wait_for_another_epoch(job.workers[0])
    job.workers[0].send_signal(signal.SIGTERM)
    assert [process.returncode for process in job.wait().workers + job.servers] == [143, 143, 0], job
    assert_trained_as_by_one_worker(processes, command, tmp_path, json.loads(job.workers[0].stdout))


def test_servers_give_half_of_the_workers_no_majority(processes, command, tmp_path, second):
    training = command("lr", "run", *CONVEX, "--elastic", "--epochs", 10**6)
    job = start_job(processes, training, 2, 2, {"GRADWIRE_PEER_TIMEOUT": 3 * second})
    wait_for_another_epoch(job.workers[0])
    sleeper = job.workers.pop()
    sleeper.send_signal(signal.SIGSTOP)
    job.workers[0].wait_for_output("a majority: 1 of the job's 2 workers do not answer")
    assert "going on after" not in job.workers[0].stderr
    sleeper.send_signal(signal.SIGCONT)
    job.workers[0].wait_for_output("with 1 worker")
    wait_for_another_epoch(job.workers[0])
    job.workers[0].send_signal(signal.SIGTERM)
    assert [process.returncode for process in job.wait().workers + job.servers] == [143, 0, 0], job
    assert_trained_as_by_one_worker(processes, command, tmp_path, json.loads(job.workers[0].stdout))


def test_a_full_table_is_an_error_and_the_run_resumes_with_more_room(processes, command, tmp_path):
    flags = ("--batch", 50, "--width", 256, "--checkpoint-every", 2, "--steps", 30)
    job = start_job(processes, command("dlrm", "run", *flags, "--max-shard-bytes", "4M"), 2, 2).wait()
    assert_all_fail(job.workers, "embedding", "max_shard_bytes")
    assert all(server.returncode in (0, 1) for server in job.servers), job

    resumed = start_job(processes, command("dlrm", "run", *flags, "--resume"), 2, 2)
    assert resumed.summary()["steps"] == 30
    assert "resuming after step" in resumed.workers[0].stderr


def test_a_malformed_line_ends_the_job_with_its_place(build, processes, data, tmp_path):
    lines = (data["lr"] / "train.tsv").read_text().splitlines(keepends=True)
    lines[455] = lines[455].replace("\t", "\tten", 1)
    (tmp_path / "bad.tsv").write_text("".join(lines))
    job = start_job(processes, train(build, tmp_path / "bad.tsv", tmp_path / "run", model="dlrm"), 3, 2)
    assert_all_fail(job.wait().workers, "bad.tsv:456: field 2 is 'ten")


def test_the_benchmark_trains_on_servers(build, launch):
    bench = [build / "bin/gradwire-bench", "train", "--model", "cnn", "--seconds", 0, "--json"]
    result = summary_of([launch(2, [*bench, "--strategy", "ps"], "--servers", 1).wait()])
    assert (result["ranks"], result["steps"]) == (2, 10)
