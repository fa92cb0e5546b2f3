"""Parameter servers over RDMA. NumPy is slow to load in the guest, so files are read by hand."""

import array
import json
import random
import signal

import pytest
from fabric import apart
from servers import start_job, table_folder, wait_for_epochs

TIMEOUT = 600


@pytest.fixture
def command(build, tmp_path):
    dice = random.Random(0)
    lines = (
        f"{dice.randrange(2)}\t{dice.randrange(99)}\t{dice.randrange(9)}\t{dice.randrange(99)}\n"
        for _ in range(45)
    )
    (tmp_path / "log").write_text("".join(lines))
    flags = [
        "--model",
        "dlrm",
        "--data",
        tmp_path / "log",
        "--numeric-columns",
        1,
        "--batch",
        9,
        "--threads",
        1,
    ]
    flags += ["--optimizer", "sgd", "--momentum", 0.9, "--device", "cpu"]
    return lambda out, *more: [build / "bin/gradwire", "train", *flags, "--out", tmp_path / out, *more]


def arrays_in(file):
    content = file.read_bytes()
    start = 8 + int.from_bytes(content[:8], "little")
    return {
        name: content[start + entry["data_offsets"][0] : start + entry["data_offsets"][1]]
        for name, entry in json.loads(content[8:start]).items()
        if name != "__metadata__"
    }


def weights_of(out):
    """Each dense tensor under its name, and each row under its key."""
    weights = {name: array.array("f", data) for name, data in arrays_in(out / "model.safetensors").items()}
    for part in map(arrays_in, table_folder(out).glob("part-*.safetensors")):
        rows = array.array("f", part["rows"])
        weights |= {key: rows[16 * i : 16 * (i + 1)] for i, key in enumerate(array.array("q", part["keys"]))}
    assert any(isinstance(key, int) for key in weights)
    return weights


def test_three_workers_and_two_servers_train_one_workers_model(processes, fabric, command, tmp_path):
    before = fabric.sent_bytes("veth0") + fabric.sent_bytes("veth1")
    job = start_job(processes, command("job", "--steps", 4, "--strategy", "ps"), 3, 2, apart("verbs"))
    summary = job.summary(TIMEOUT)
    assert summary["transport"] == "verbs"
    # Half of the pairs of worker and server are on different adapters.
    assert fabric.sent_bytes("veth0") + fabric.sent_bytes("veth1") - before > summary["pushed_bytes"] / 2 > 0

    start_job(processes, command("alone", "--steps", 4), 1, 0).summary(TIMEOUT)
    actual, expected = weights_of(tmp_path / "job"), weights_of(tmp_path / "alone")
    assert actual.keys() == expected.keys()
    for name, values in expected.items():
        assert list(actual[name]) == pytest.approx(list(values), abs=1e-6), name


def test_a_killed_server_costs_no_update(processes, command, tmp_path):
    """Field case 22. With one worker, the job computes the very bits that the worker would alone."""
    out = tmp_path / "job"
    job = start_job(processes, command("job", "--epochs", 10**6, "--replicas", 2), 1, 2, apart("verbs"))
    wait_for_epochs(job.workers[0], 1, TIMEOUT)
    job.servers[0].kill()
    wait_for_epochs(job.workers[0], 2, TIMEOUT)
    job.workers[0].send_signal(signal.SIGTERM)
    job.wait(TIMEOUT)
    assert (job.workers[0].returncode, job.servers[1].returncode) == (143, 0), job
    assert "going on without server 0" in job.workers[0].stderr

    steps = json.loads(job.workers[0].stdout)["steps"]
    start_job(processes, command("alone", "--steps", steps), 1, 0).summary(TIMEOUT)
    assert weights_of(out) == weights_of(tmp_path / "alone")
