"""Jobs whose rank 0 has no fixed address: they meet in a folder, a store or at a scheduler."""

import itertools
import os
import re
import shlex
import shutil
import signal
import socket
import stat
import sys
import uuid
from pathlib import Path

import pytest
from networking import needs_namespaces
from processes import wait_until
from webhdfs import WebHdfs

NETLAB = Path(__file__).parents[2] / "scripts/netlab"
ON_LOOPBACK = {"GRADWIRE_INTERFACE": "lo"}
IMPATIENT = {"GRADWIRE_JOIN_TIMEOUT": "300ms"}
QUICK_TO_GIVE_UP = {"GRADWIRE_PEER_TIMEOUT": 2}


def members(process):
    """The workers of its latest era, by pid and in the order of their ranks."""
    found = re.findall(r"^members: (.*)\n", process.stdout, re.MULTILINE)
    return [int(pid) for pid in found[-1].split()] if found else []


def await_one_job(workers):
    """Returns them in the order of their ranks."""
    by_pid = {process.pid: process for process in workers}

    def have_met():
        met = all(sorted(members(process)) == sorted(by_pid) for process in workers)
        assert met or all(process.returncode in (None, 0) for process in workers), workers
        return met

    wait_until(have_met, workers)
    assert all(members(process) == members(workers[0]) for process in workers)
    return [by_pid[pid] for pid in members(workers[0])]


def error_of(process):
    assert process.wait().returncode == 1, process
    return process.stdout.splitlines()[-1]


class Site:
    """Starts venue_worker.cpp as various launchers would. Its jobs work until `finish`."""

    def __init__(self, build, processes, tmp_path):
        self.program, self.processes = build / "tests/venue_worker", processes
        self.folder, self._stop = tmp_path / "meet", tmp_path / "stop"
        self.place = self.folder
        self.port = processes.reserve_port()
        self.elastic = False
        self._serials = itertools.count(2)

    def start(self, env, **options):
        command = [self.program, self._stop, *(["elastic"] if self.elastic else [])]
        return self.processes.start(command, ON_LOOPBACK | {"GRADWIRE_LOG": "info"} | env, **options)

    def rank(self, rank, size, env=None):
        return self.start({"RANK": rank, "WORLD_SIZE": size, "GRADWIRE_RENDEZVOUS": self.place} | (env or {}))

    def mpi(self, rank, size, on_this_host, env=None, **options):
        names = {"RANK": rank, "SIZE": size, "LOCAL_RANK": rank % on_this_host, "LOCAL_SIZE": on_this_host}
        variables = {f"OMPI_COMM_WORLD_{name}": value for name, value in names.items()}
        return self.start(variables | {"PMIX_NAMESPACE": "7"} | (env or {}), **options)

    def container(self, size, env=None, serial=None):
        name = f"container_1410901177871_0001_01_{serial or next(self._serials):06}"
        variables = {"CONTAINER_ID": name, "WORLD_SIZE": size, "GRADWIRE_RENDEZVOUS": self.place}
        return self.start(variables | (env or {}))

    def dmlc(self, role, workers, servers=0, env=None):
        names = {"ROLE": role, "NUM_WORKER": workers, "NUM_SERVER": servers}
        names |= {"PS_ROOT_URI": "127.0.0.1", "PS_ROOT_PORT": self.port}
        return self.start({f"DMLC_{name}": value for name, value in names.items()} | (env or {}))

    def notes(self):
        return sorted(self.folder.glob("gradwire-*"))

    def finish(self, *started):
        self._stop.touch()
        for process in started:
            assert process.wait().returncode == 0, process


@pytest.fixture
def site(build, processes, tmp_path):
    return Site(build, processes, tmp_path)


def connections_to(port):
    rows = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()[1:]]
    return sum(row[1] == f"0100007F:{port:04X}" and row[3] == "01" for row in rows)


def await_waiting(site, count):
    """Until so many have come to the author of the note, who is one of them."""
    port = int(wait_until(site.notes, "a note")[-1].read_text().split()[3])
    wait_until(lambda: connections_to(port) >= count, f"{count} processes to join")


# A folder


def test_ranks_meet_in_a_folder_and_leave_it_empty(site):
    ranks = [site.rank(rank, 3) for rank in (2, 1, 0)][::-1]
    assert await_one_job(ranks) == ranks
    assert f"rank 1 in a job of 3 workers, which meets in the folder {site.folder}" in ranks[1].stderr
    site.finish(*ranks)
    assert list(site.folder.iterdir()) == []


def test_containers_meet_on_hdfs_where_no_secret_is_written(site):
    site.folder.mkdir()
    with WebHdfs(site.folder.parent) as hdfs:
        site.place = f"{hdfs.url}/meet"
        workers = await_one_job([site.container(3) for _ in range(3)])
        assert [note.read_text().split()[2] for note in site.notes()] == ["-"]
        site.finish(*workers)
    assert list(site.folder.iterdir()) == []


def test_a_rank_that_waits_asks_the_name_node_ever_less_often(site, tmp_path):
    with WebHdfs(tmp_path) as hdfs:
        site.place = f"{hdfs.url}/meet"
        assert "for rank 0 to announce itself" in error_of(site.rank(1, 2, {"GRADWIRE_JOIN_TIMEOUT": 1}))
        assert 0 < hdfs.count("LISTSTATUS") < 25


@pytest.mark.long
def test_an_elastic_job_on_real_hdfs_replaces_its_leader(site, real_hdfs):
    site.place, site.elastic = f"hdfs://cluster/{uuid.uuid4().hex}", True
    leader, *others = await_one_job([site.container(4, real_hdfs.environment) for _ in range(4)])
    leader.kill()
    site.finish(*await_one_job([*others, site.container(4, real_hdfs.environment)]))


def test_a_local_note_carries_a_secret_only_if_none_is_set(site):
    site.rank(0, 2, {"TORCHELASTIC_RUN_ID": "without"})
    (note,) = wait_until(site.notes, "a note")
    assert stat.S_IMODE(note.stat().st_mode) == 0o600
    assert re.fullmatch("[0-9a-f]{64}", note.read_text().split()[2])
    note.unlink()
    site.folder = site.place = site.folder / "other"
    site.rank(0, 2, {"GRADWIRE_SECRET": "ours"})
    assert wait_until(site.notes, "a note")[0].read_text().split()[2] == "-"


@pytest.mark.parametrize("remains", ["note", "note whose port is another's", "rubbish"])
def test_what_a_killed_run_has_left_is_harmless(site, remains):
    killed = site.rank(0, 2)
    (note,) = wait_until(site.notes, "a note")
    killed.kill()
    if remains == "rubbish":
        note.write_bytes(b"\xff rubbish")
    elif remains != "note":
        stranger = site.rank(0, 2, {"GRADWIRE_RENDEZVOUS": f"127.0.0.1:{site.port}"})
        words = note.read_text().split()
        note.write_text(" ".join([*words[:3], str(site.port), *words[4:]]))
    second = site.rank(1, 2)
    second.wait_for_output("which meets")
    site.finish(*await_one_job([site.rank(0, 2), second]))
    assert site.notes() == []
    if "port" in remains:
        assert stranger.returncode is None


def test_ranks_wait_for_a_rank_0_that_is_started_again(site):
    first, second = site.rank(0, 3), site.rank(1, 3)
    await_waiting(site, 2)
    first.kill()
    site.finish(*await_one_job([site.rank(0, 3), second, site.rank(2, 3)]))


def test_two_jobs_share_a_folder(site):
    names = [{"TORCHELASTIC_RUN_ID": name} for name in ("a", "../b c")]
    a0, b1, a1, b0 = (site.rank(rank, 2, names[job]) for job, rank in [(0, 0), (1, 1), (0, 1), (1, 0)])
    site.finish(*await_one_job([a0, a1]), *await_one_job([b0, b1]))


@pytest.mark.long
def test_two_jobs_of_one_name_fail_rather_than_mix(site):
    first = site.rank(0, 2)
    await_waiting(site, 1)
    for process in (first, site.rank(0, 2)):
        assert "two processes claim to be rank 0" in error_of(process)


def test_a_process_with_another_secret_fails_and_leaves_the_note_alone(site):
    first = site.container(2, {"GRADWIRE_SECRET": "ours"})
    notes = wait_until(site.notes, "a note")
    assert "different secrets" in error_of(site.container(2, {"GRADWIRE_SECRET": "theirs"}))
    assert site.notes() == notes
    site.finish(*await_one_job([first, site.container(2, {"GRADWIRE_SECRET": "ours"})]))


def test_on_one_host_the_folder_is_private_and_rank_0_keeps_to_loopback(site, tmp_path):
    env = {"TMPDIR": tmp_path, "GRADWIRE_INTERFACE": ""}
    site.folder = tmp_path / f"gradwire-{os.geteuid()}"
    first = site.mpi(0, 2, 2, env)
    words = wait_until(site.notes, "a note")[0].read_text().split()
    assert words[4] == "127.0.0.1"
    assert f" 0100007F:{int(words[3]):04X} 00000000:0000 0A" in Path("/proc/net/tcp").read_text()
    assert stat.S_IMODE(site.folder.stat().st_mode) == 0o700
    site.finish(*await_one_job([first, site.mpi(1, 2, 2, env)]))

    site.folder.chmod(0o777)
    assert "not a folder that only this user can open" in error_of(site.mpi(1, 2, 2, env))


def test_on_several_hosts_the_working_directory_must_be_shared(site, tmp_path):
    here, there = tmp_path / "here", tmp_path / "there"
    here.mkdir()
    there.mkdir()
    for process in [site.mpi(0, 2, 1, IMPATIENT, cwd=here), site.mpi(1, 2, 1, IMPATIENT, cwd=there)]:
        assert "do not share the working directory, set GRADWIRE_RENDEZVOUS" in error_of(process)
    site.finish(*await_one_job([site.mpi(rank, 2, 1, cwd=here) for rank in (0, 1)]))
    assert [*here.iterdir(), *there.iterdir()] == []


@pytest.mark.parametrize("rank", [0, 1])
@pytest.mark.parametrize("plant", ["open folder", "link"])
def test_what_others_could_have_put_into_the_working_directory_is_refused(site, tmp_path, plant, rank):
    default = tmp_path / f".gradwire-{os.geteuid()}"
    if plant == "link":
        site.folder.mkdir(0o700)
        default.symlink_to(site.folder)
    else:
        default.mkdir()
        default.chmod(0o777)
    assert "not a folder that only this user can open" in error_of(site.mpi(rank, 2, 1, cwd=tmp_path))


def test_a_job_without_a_name_gets_no_folder_that_others_use(site):
    assert "this job's alone" in error_of(site.mpi(0, 2, 2, {"PMIX_NAMESPACE": ""}))


@pytest.mark.skipif(not shutil.which("mpiexec.mpich"), reason="needs MPICH, which ./dev test --all installs")
def test_two_jobs_of_mpich_do_not_mix_although_it_names_neither(site, tmp_path):
    # At first one job has only its rank 0, and the other only its rank 1.
    script = 'until [[ $PMI_RANK = $1 || -e go ]]; do sleep 0.02; done; echo "pid $$"; exec "$0"'
    mpiexec = ["mpiexec.mpich", "-launcher", "fork", "-hosts", "127.0.0.1", "-localhost", "127.0.0.1"]
    jobs = [
        site.processes.start(
            [*mpiexec, "-n", 2, "bash", "-c", script, site.program, early],
            {"TMPDIR": tmp_path, "GRADWIRE_LOG": "info"},
            cwd=tmp_path,
        )
        for early in (0, 1)
    ]
    for job in jobs:
        job.wait_for_output("which meets")
    wait_until(lambda: list(tmp_path.glob("gradwire-*/gradwire-*")), "the first job's note")
    (tmp_path / "go").touch()
    for job in jobs:
        assert job.wait().returncode == 0, job
        assert sorted(members(job)) == sorted(map(int, re.findall(r"pid (\d+)", job.stdout)))


def test_a_note_names_only_the_advertised_address_and_a_port_of_the_range(site):
    env = {"GRADWIRE_ADVERTISE": "127.0.0.2", "GRADWIRE_PORTS": "20000-20999", "GRADWIRE_INTERFACE": ""}
    first = site.rank(0, 2, env)
    port, hosts = wait_until(site.notes, "a note")[0].read_text().split()[3:5]
    assert (int(port) // 1000, hosts) == (20, "127.0.0.2")
    site.finish(*await_one_job([first, site.rank(1, 2, env)]))


def test_a_folder_that_cannot_be_made_is_an_error_at_once(site):
    site.folder.write_text("")
    assert re.search(rf"{site.folder}.*Set GRADWIRE_RENDEZVOUS", error_of(site.rank(0, 2)))


@pytest.mark.parametrize("venue", ["hdfs", "torchrun", "scheduler"])
def test_a_venue_that_hangs_holds_up_neither_the_timeout_nor_an_interruption(site, venue):
    with socket.create_server(("127.0.0.1", site.port)):
        store = {"TORCHELASTIC_USE_AGENT_STORE": "True", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": site.port}
        site.place = f"webhdfs://127.0.0.1:{site.port}/meet" if venue == "hdfs" else ""

        def start(env):
            return site.dmlc("worker", 2, env=env) if venue == "scheduler" else site.rank(0, 2, store | env)

        forever = {"GRADWIRE_PEER_TIMEOUT": "1h"}
        patient = start(forever)
        assert re.search(rf"127.0.0.1:{site.port}.*gave up", error_of(start(forever | IMPATIENT)))
        patient.wait_for_output("which meets")
        patient.send_signal(signal.SIGINT)
        assert error_of(patient) == "connect: interrupted"


@needs_namespaces
def test_hosts_with_docker_bridges_and_a_dead_end_find_the_address_that_works(site, tmp_path):
    program = shlex.quote(str(site.program))
    script = f"""
        ip link add docker0 up type bridge
        ip address add 172.17.0.1/16 dev docker0
        if ((RANK == 0)); then ip address add 203.0.113.1/32 dev lo; else
            ip link add nowhere up type veth peer name void
            ip link set void up
            ip route add 203.0.113.0/24 dev nowhere
            ip neighbour add 203.0.113.1 lladdr 02:00:00:00:00:01 dev nowhere
        fi
        export WORLD_SIZE=4 GRADWIRE_RENDEZVOUS={shlex.quote(str(tmp_path))}
        RANK=$((2 * RANK)) {program} &
        RANK=$((2 * RANK + 1)) {program}
        wait $!"""
    job = site.processes.run([NETLAB, 2, "none", "bash", "-euc", script])
    assert (job.returncode, job.stdout.count("members:"), job.stderr) == (0, 4, ""), job


@needs_namespaces
def test_an_elastic_job_that_began_on_one_host_takes_a_newcomer_from_another(site, tmp_path):
    script = f"""
        cd {shlex.quote(str(tmp_path))}
        host=$RANK
        unset RANK TORCHELASTIC_RUN_ID
        export WORLD_SIZE=2 GRADWIRE_RENDEZVOUS=./meet CONTAINER_ID=container_1_0001_01_000002
        work() {{ {shlex.quote(str(site.program))} stop elastic; }}
        if ((host == 0)); then work & work | tee founder; wait $!; exit; fi
        until grep -qs members founder; do sleep 0.02; done
        work | {{ read -r line; echo "newcomer $line"; touch stop; }}"""
    job = site.processes.run([NETLAB, 2, "none", "bash", "-euc", script])
    assert re.search(r"newcomer members: \d+ \d+ \d+\n", job.stdout), job


# torchrun's store


@pytest.mark.long
def test_ranks_meet_through_a_real_store_that_outlives_them(site):
    script = f"""import signal, sys, torch.distributed as dist
store = dist.TCPStore("127.0.0.1", {site.port}, is_master=True, master_listen_fd=int(sys.argv[1]))
print("listening", flush=True)
signal.pause()"""
    with socket.create_server(("127.0.0.1", site.port)) as listener:
        store = site.processes.start(
            [sys.executable, "-c", script, listener.fileno()], pass_fds=[listener.fileno()]
        )
    store.wait_for_output("listening")
    site.place = ""
    env = {"TORCHELASTIC_USE_AGENT_STORE": "True", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": site.port}
    env |= {"TORCHELASTIC_RUN_ID": "none", "TORCHELASTIC_RESTART_COUNT": 0}

    killed, survivor = site.rank(0, 3, env), site.rank(1, 3, env)
    survivor.wait_for_output("for rank 2")
    killed.kill()
    site.finish(*await_one_job([site.rank(0, 3, env), survivor, site.rank(2, 3, env)]))
    site.finish(*await_one_job([site.rank(rank, 2, env) for rank in (1, 0)]))


# Seats that are dealt


def test_containers_that_start_at_once_share_out_ranks_and_roles(site):
    started = [site.container(4, {"GRADWIRE_SERVERS": 2}) for _ in range(6)]
    wait_until(lambda: all(process.stdout for process in started), "all to meet")
    workers = [process for process in started if "serving" not in process.stdout]
    assert len(await_one_job(workers)) == 4
    assert sorted(re.findall(r"server (\d) ", "".join(process.stderr for process in started))) == ["0", "1"]
    site.finish(*started)
    assert site.notes() == []


@pytest.mark.parametrize("victim", [0, 1])
@pytest.mark.parametrize("how", [signal.SIGKILL, pytest.param(signal.SIGSTOP, marks=pytest.mark.long)])
def test_a_container_that_is_lost_before_the_job_has_met_is_replaced(site, victim, how):
    started = []
    for count in (1, 2):
        started.append(site.container(3, QUICK_TO_GIVE_UP))
        await_waiting(site, count)
    started.pop(victim).send_signal(how)
    late = [site.container(3, QUICK_TO_GIVE_UP) for _ in range(2)]
    site.finish(*await_one_job(started + late))


@pytest.mark.parametrize("victim", [0, 2])
def test_after_a_loss_all_containers_are_run_again_one_by_one(site, victim):
    old = {site.container(3, serial=serial): serial for serial in (2, 3, 4)}
    ranks = await_one_job(list(old))
    others = [process for process in ranks if process is not ranks[victim]]
    ranks[victim].kill()
    new = [site.container(3, serial=old[ranks[victim]])]
    for process in others:
        assert f"lost rank {victim}" in error_of(process)
        new.append(site.container(3, serial=old[process]))
    site.finish(*await_one_job(new))
    assert site.notes() == []


def test_a_replacement_waits_for_a_job_that_has_yet_to_notice_its_loss(site):
    leader, silent = await_one_job([site.container(2, QUICK_TO_GIVE_UP) for _ in range(2)])
    silent.send_signal(signal.SIGSTOP)
    replacement = site.container(2)
    assert "lost rank 1" in error_of(leader)
    site.finish(*await_one_job([replacement, site.container(2)]))


@pytest.mark.parametrize("size", [1, 2])
def test_surplus_containers_are_told_so_and_begin_no_second_job(site, size):
    started = [site.container(size, {"GRADWIRE_PEER_TIMEOUT": 4}) for _ in range(2 * size)]
    wait_until(lambda: all(process.stdout for process in started), "all to meet or fail")
    workers = [process for process in started if members(process)]
    for process in set(started) - set(workers):
        assert f"running already with all its {size} processes, and has no seat" in error_of(process)
    assert len(await_one_job(workers)) == size
    site.finish(*workers)


@pytest.mark.parametrize("launcher", ["containers", "ranks", "dmlc"])
def test_replacements_join_an_elastic_job_until_no_founder_is_left(site, launcher):
    site.elastic = True
    scheduler = [site.dmlc("scheduler", 2)] if launcher == "dmlc" else []

    def start(rank):
        if launcher == "ranks":
            return site.rank(rank, 2)
        return site.container(2) if launcher == "containers" else site.dmlc("worker", 2)

    workers = await_one_job([start(0), start(1)])
    for rank in (0, 1, 0):
        workers[0].kill()
        survivor = workers[1]
        workers = await_one_job([survivor, start(rank)])
        assert workers[0] is survivor
    site.finish(*workers, *scheduler)
    assert site.notes() == []


@pytest.mark.parametrize(
    ("place", "advice"), [("", "no place to meet"), ("127.0.0.1:1", "no process can listen"), ("meet", "./")]
)
def test_containers_need_a_folder(site, place, advice):
    site.place = place
    assert advice in error_of(site.container(2))


# DMLC


@pytest.mark.parametrize("has_ids", [False, True])
def test_a_scheduler_brings_workers_and_servers_together_and_ends_after_them(site, has_ids):
    def start(role, index):
        return site.dmlc(role, 3, 2, {f"DMLC_{role.upper()}_ID": index} if has_ids else {})

    servers = [start("server", index) for index in (1, 0)]
    workers = [start("worker", index) for index in (2, 1, 0)][::-1]
    scheduler = site.dmlc("scheduler", 3, 2)
    ranks = await_one_job(workers)
    assert ranks == workers or not has_ids
    assert scheduler.returncode is None
    site.finish(*workers, *servers, scheduler)
    assert [process.stdout for process in [*servers, scheduler]] == ["serving\n"] * 3


def test_a_scheduler_stays_for_a_job_that_is_run_again(site):
    scheduler = site.dmlc("scheduler", 2)
    first, second = await_one_job([site.dmlc("worker", 2) for _ in range(2)])
    second.kill()
    assert "lost rank 1" in error_of(first)
    site.finish(*await_one_job([site.dmlc("worker", 2) for _ in range(2)]), scheduler)


def test_a_scheduler_that_nobody_visits_gives_up(site):
    assert "for its job to start, and gave up" in error_of(site.dmlc("scheduler", 2, env=IMPATIENT))
