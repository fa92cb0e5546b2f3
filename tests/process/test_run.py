"""`gradwire run`: what the workers are given, how their output arrives, and how a failure is told."""

import json
import re
import socket
import subprocess
import sys

import pytest
from launching import python, shell

PRINT_ENVIRONMENT = python("print(json.dumps(dict(os.environ)))")


def environments(launcher):
    assert launcher.wait().returncode == 0, launcher
    return sorted(map(json.loads, launcher.stdout.splitlines()), key=lambda env: int(env["RANK"]))


def last_error(launcher):
    return launcher.stderr.splitlines()[-1]


def test_workers_get_torchruns_variables(launch):
    workers = environments(
        launch(3, PRINT_ENVIRONMENT, env={"RANK": 7, "TORCHELASTIC_USE_AGENT_STORE": True})
    )
    assert [(env["RANK"], env["LOCAL_RANK"]) for env in workers] == [("0", "0"), ("1", "1"), ("2", "2")]
    for name in ("MASTER_PORT", "TORCHELASTIC_RUN_ID", "GRADWIRE_SECRET"):
        assert len({env[name] for env in workers}) == 1
    expected = {
        "WORLD_SIZE": "3",
        "LOCAL_WORLD_SIZE": "3",
        "GROUP_RANK": "0",
        "MASTER_ADDR": "127.0.0.1",
        "TORCHELASTIC_USE_AGENT_STORE": "False",
    }
    assert expected.items() <= workers[2].items()


def test_a_number_with_leading_zeros_is_decimal(launch):
    (worker,) = environments(launch(1, PRINT_ENVIRONMENT, "--max-restarts", "010"))
    assert worker["TORCHELASTIC_MAX_RESTARTS"] == "10"


def test_each_job_has_its_own_name_and_secret(launch):
    first, second = (environments(launch(1, PRINT_ENVIRONMENT))[0] for _ in range(2))
    assert first["TORCHELASTIC_RUN_ID"] != second["TORCHELASTIC_RUN_ID"]
    assert first["GRADWIRE_SECRET"] != second["GRADWIRE_SECRET"]
    assert len(first["GRADWIRE_SECRET"]) == 64
    (chosen,) = environments(launch(1, PRINT_ENVIRONMENT, "--job", "mine", env={"GRADWIRE_SECRET": "given"}))
    assert (chosen["TORCHELASTIC_RUN_ID"], chosen["GRADWIRE_SECRET"]) == ("mine", "given")


def test_nodes_agree_on_the_job(launch):
    flags = ["--nnodes", 2, "--rendezvous", "[::1]:29400", "--node-rank"]
    workers = [env for node in (0, 1) for env in environments(launch(2, PRINT_ENVIRONMENT, *flags, node))]
    assert [env["RANK"] + env["LOCAL_RANK"] + env["GROUP_RANK"] for env in workers] == [
        "000",
        "110",
        "201",
        "311",
    ]
    shared = {
        (env["WORLD_SIZE"], env["MASTER_ADDR"], env["MASTER_PORT"], env["TORCHELASTIC_RUN_ID"])
        for env in workers
    }
    assert shared == {("4", "::1", "29400", "gradwire")}
    assert "GRADWIRE_SECRET" not in workers[0]


def test_the_port_is_held_for_rank_zero(launch):
    launcher = launch(1, shell("echo $MASTER_PORT; exec sleep 600"))
    launcher.wait_for_output("\n")
    address = ("127.0.0.1", int(launcher.stdout))
    with socket.socket() as stranger, pytest.raises(OSError, match="in use"):
        stranger.bind(address)
    with socket.create_server(address), socket.create_connection(address) as client:
        assert client.getpeername() == address


def test_arguments_arrive_unchanged(launch):
    words = ["[a,b]", "[]", "", "--", "-n", "--help", "run", "++", "a b", "'\"$x\\", "ü\n"]
    launcher = launch(1, [*python("print(json.dumps(sys.argv[1:]))"), *words]).wait()
    assert json.loads(launcher.stdout) == words


def test_the_first_worker_reads_standard_input(launch, tmp_path):
    (tmp_path / "input").write_text("hello")
    with (tmp_path / "input").open() as source:
        launcher = launch(2, shell('echo "$RANK:$(cat)"'), stdin=source).wait()
    assert sorted(launcher.stdout.split()) == ["0:hello", "1:"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("-n 0 -- true", "-n must be from 1 to 1024, not 0"),
        ("-n 2 --", "no command to run"),
        ("-n 2 true --flag", "'true' is not an option; the command follows --"),
        ("-n 2 --nnodes 2 -- true", "needs --rendezvous"),
        ("-n 2 --nnodes 2 --node-rank 2 -- true", "--node-rank must be from 0 to 1"),
        ("-n 2 --rendezvous localhost -- true", '"localhost" is not an address'),
        ("-n 2 --rendezvous localhost:70000 -- true", "a port from 1 to 65535"),
        ("-n 2 --rendezvous ::1:29400 -- true", "[v6 address]:port"),
        ("-n 2 --grace nan -- true", "--grace must be"),
        ("-n 2 -- no-such-program", "cannot start 'no-such-program': No such file or directory"),
    ],
)
def test_bad_arguments_are_named(build, processes, arguments, message):
    launcher = processes.run([build / "bin/gradwire", "run", *arguments.split()])
    assert launcher.returncode != 0
    assert message in last_error(launcher)


def test_bytes_pass_unchanged_and_streams_stay_apart(launch):
    code = "sys.stdout.buffer.write(bytes(range(256)) * 999 + b'x' * 3_000_000); sys.stderr.write('a\\rb')"
    launcher = launch(1, python(code)).wait()
    assert launcher.stdout.encode(errors="surrogateescape") == bytes(range(256)) * 999 + b"x" * 3_000_000
    assert launcher.stderr == "a\rb"


def test_lines_written_in_pieces_arrive_whole(launch):
    code = """
        for _ in range(200):
            for piece in (str(rank) * 3000, str(rank) * 3000, "\\n"):
                os.write(1, piece.encode())
        os.write(1, f"unfinished {rank}".encode())
    """
    lines = launch(3, python(code)).wait().stdout.split("\n")
    expected = [str(rank) * 6000 for rank in range(3)] * 200 + [f"unfinished {rank}" for rank in range(3)]
    assert sorted(lines) == sorted(expected)


def test_merged_streams_keep_their_order(launch):
    script = "for i in $(seq 200); do echo out $i; echo err $i >&2; done"
    launcher = launch(1, shell(script), stderr=subprocess.STDOUT).wait()
    assert launcher.stdout.splitlines() == [
        f"{stream} {i}" for i in range(1, 201) for stream in ("out", "err")
    ]


def test_a_reader_that_leaves_ends_the_job(launch):
    launcher = launch(2, ["yes"], stdout=subprocess.PIPE)
    assert launcher.popen.stdout.readline() == b"y\n"
    launcher.popen.stdout.close()
    assert "SIGPIPE" in last_error(launcher.wait())


def test_output_that_cannot_be_written_is_a_failure(launch):
    with open("/dev/full", "wb") as full:  # noqa: PTH123
        launcher = launch(2, ["echo", "result"], stdout=full).wait()
    assert launcher.returncode == 1
    assert "No space left on device" in last_error(launcher)


def test_a_failure_ends_the_others_and_is_printed_last(launch):
    script = """
        if [ $RANK = 1 ]; then echo 'error: no such file' >&2; echo 'Check the path.' >&2; exit 3; fi
        while echo noise >&2; do sleep 0.1; done
    """
    launcher = launch(3, shell(script)).wait()
    assert launcher.returncode == 3
    assert launcher.stderr.endswith(") exited with status 3: error: no such file\nCheck the path.\n")
    assert launcher.stderr.splitlines()[-2].startswith("gradwire run: rank 1 (pid ")


def test_the_cause_can_go_to_a_file(launch, tmp_path):
    launcher = launch(1, shell("exit 3"), "--cause", tmp_path / "cause").wait()
    assert (launcher.returncode, launcher.stderr) == (3, "")
    assert re.fullmatch(r"rank 0 \(pid \d+\) exited with status 3\n", (tmp_path / "cause").read_text())
    launcher = launch(1, shell("exit 3"), "--cause", tmp_path / "no folder/cause").wait()
    assert last_error(launcher).endswith("exited with status 3")


def test_a_rank_that_was_killed_is_blamed_before_its_witnesses(launch):
    script = """
        if [ $RANK = 2 ]; then echo 'step 10' >&2; kill -KILL $$; fi
        echo 'error: allreduce #3: lost rank 2 (here, pid 1)' >&2; exit 1
    """
    launcher = launch(3, shell(script)).wait()
    assert launcher.returncode == 137
    assert last_error(launcher).startswith("gradwire run: rank 2 ")
    assert "step 10" not in last_error(launcher)


def test_a_silent_rank_is_named_through_its_witness(launch):
    script = """
        if [ $RANK = 1 ]; then kill -STOP $$; sleep 600; fi
        echo 'error: lost rank 1: silent for 20 s' >&2; exit 1
    """
    launcher = launch(2, shell(script), "--grace", 600).wait()
    assert launcher.returncode == 1
    assert last_error(launcher).startswith("gradwire run: rank 1 was lost; rank 0 ")
    assert last_error(launcher).endswith("silent for 20 s")


def test_a_rank_that_succeeds_early_disturbs_no_one(launch):
    launcher = launch(2, shell("[ $RANK = 0 ] || { sleep 2.5; echo late; }")).wait()
    assert (launcher.returncode, launcher.stdout, launcher.stderr) == (0, "late\n", "")


def test_a_pytorch_script_runs_under_it(launch):
    code = """
import os, torch, torch.distributed as dist
dist.init_process_group("gloo")
value = torch.tensor(dist.get_rank() + 1)
dist.all_reduce(value)
print(value.item(), flush=True)
dist.barrier()
os._exit(0)
"""
    launcher = launch(2, [sys.executable, "-c", code], env={"GLOO_SOCKET_IFNAME": "lo"}).wait()
    assert launcher.stdout.splitlines().count("3") == 2, launcher


def test_a_workers_bad_flag_is_quoted(build, launch):
    launcher = launch(2, [build / "bin/gradwire-bench", "allreduce", "--colour"]).wait()
    assert launcher.returncode == 2
    assert "--colour" in launcher.stderr.rpartition("gradwire run: ")[2]
