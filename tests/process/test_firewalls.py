"""Jobs behind firewalls and NAT: field cases 23 and 24."""

import json
import shlex
import shutil

import pytest
from networking import failure_of, needs_namespaces, on_hosts, shell, worker
from training import train, write_pictures

needs_nftables = pytest.mark.skipif(not shutil.which("nft"), reason="needs nftables")

# Nothing comes in but to these ports, which hold the rendezvous's.
FIREWALL = """
    export MASTER_PORT=20000
    nft 'add table inet wall
         add chain inet wall in { type filter hook input priority 0; policy drop; }
         add rule inet wall in ct state established accept
         add rule inet wall in tcp dport 20000-20015 accept'
"""

# As Docker does with -p 20000-20015:20000-20015, but with no way back from the container to itself.
# It has the same address on every host. `inside` runs a command there.
CONTAINER = """
    export MASTER_PORT=20000 box=box$RANK outside=198.51.100.$((RANK + 1))
    ip netns add $box
    ip link add docker0 up type veth peer name eth0 netns $box
    ip address add 172.17.0.1/16 dev docker0
    ip -n $box address add 172.17.0.2/16 dev eth0
    ip -n $box link set eth0 up
    ip -n $box link set lo up
    ip -n $box route add default via 172.17.0.1
    echo 1 >/proc/sys/net/ipv4/ip_forward
    nft 'add table ip nat
         add chain ip nat in { type nat hook prerouting priority -100; }
         add rule ip nat in iifname eth0 tcp dport 20000-20015 dnat to 172.17.0.2
         add chain ip nat out { type nat hook postrouting priority 100; }
         add rule ip nat out oifname eth0 masquerade'
    inside() { ip netns exec $box "$@"; }
"""
PORTS = {"GRADWIRE_PORTS": "20000-20015", "GRADWIRE_SECRET": "s"}
IMPATIENT = {"GRADWIRE_PEER_TIMEOUT": 1, "GRADWIRE_SECRET": "s"}


def two_ranks_on_each_host(command):
    return f"""
        export WORLD_SIZE=$((2 * WORLD_SIZE))
        RANK=$((2 * RANK)) {command} &
        RANK=$((2 * RANK + 1)) {command}
        wait $!"""


@needs_namespaces
@needs_nftables
def test_a_range_of_ports_gets_a_job_through_a_firewall(build, processes):
    command = shell(build, "allreduce:100000", "duplicate", "connect", "allreduce:8", "stats")
    job = on_hosts(processes, 2, FIREWALL + two_ranks_on_each_host(command), PORTS)
    assert job.returncode == 0, job
    assert job.stdout.count("size 4 over shm+tcp") == 4
    assert job.stderr == ""

    blocked = on_hosts(processes, 2, FIREWALL + command, IMPATIENT)
    assert "GRADWIRE_PORTS" in failure_of(blocked, 1).message


@needs_namespaces
@needs_nftables
def test_ranks_behind_nat_are_reached_at_the_address_that_they_advertise(build, processes):
    command = "inside " + shell(build, "allreduce:100000", "duplicate", "stats")
    advertise = "export GRADWIRE_ADVERTISE=$outside"
    job = on_hosts(processes, 2, CONTAINER + advertise + two_ranks_on_each_host(command), PORTS)
    assert job.returncode == 0, job
    assert job.stdout.count("size 4 over shm+tcp") == 4
    assert job.stderr == ""


@needs_namespaces
@needs_nftables
def test_a_rank_behind_nat_is_told_of_the_setting(build, processes):
    command = shell(build, "allreduce:8")
    script = f"if ((RANK == 1)); then {CONTAINER} inside {command}; else {command}; fi"
    job = on_hosts(processes, 3, "export MASTER_PORT=20000; " + script, PORTS | IMPATIENT)
    assert "GRADWIRE_ADVERTISE" in failure_of(job, 2).message


@needs_namespaces
@needs_nftables
def test_an_elastic_job_behind_nat_outlives_its_leader_and_takes_it_back(build, processes, tmp_path):
    data = write_pictures(tmp_path / "data", side=8)
    flags = ("--elastic", "--epochs", 10**6, "--batch", 16, "--threads", 1)
    command = shlex.join(map(str, train(build, data, tmp_path / "run", *flags, model="mlp")))
    script = f"""{CONTAINER}
        cd {shlex.quote(str(tmp_path))}
        export GRADWIRE_ADVERTISE=$outside GRADWIRE_LOG=info
        start() {{ ip netns exec $box {command} >>summary 2>>log & }}
        await() {{ until grep -q "$1" log; do sleep 0.05; done; }}
        start
        if ((RANK == 0)); then
            await "train loss"
            kill -KILL $!
            await "going on after step .* with 2 workers"
            start
            await "^step .* with 3 workers"
            kill -TERM $! && echo "SIGTERM was sent to $!" >>log
        fi
        wait $!"""
    job = on_hosts(processes, 3, script, PORTS)
    assert job.returncode == 143, (tmp_path / "log").read_text()
    assert json.loads((tmp_path / "summary").read_text())["workers"] == 3


def test_a_range_that_is_used_up_is_named(build, processes):
    job = processes.job(2)
    ports = {"GRADWIRE_PORTS": f"{job.port}-{job.port}"}
    for rank in [job.start(rank, worker(build), ports) for rank in range(2)]:
        assert "Widen GRADWIRE_PORTS" in failure_of(rank).message


@pytest.mark.parametrize(
    ("name", "value", "complaint"),
    [
        *(
            ("GRADWIRE_PORTS", ports, "a range")
            for ports in ("20000", "9-8", "0-9", "1-65536", "1-2,5-6", "-")
        ),
        ("GRADWIRE_ADVERTISE", "127.0.0.1:80", "without a port"),
        ("GRADWIRE_ADVERTISE", "0.0.0.0", "nobody can dial"),
    ],
)
def test_a_bad_setting_is_named(build, processes, name, value, complaint):
    failure = failure_of(processes.run(worker(build), {name: value}))
    assert failure.kind == "InvalidArgument"
    assert f'{name} is "{value}"' in failure.message
    assert complaint in failure.message
