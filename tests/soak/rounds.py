"""One job of the soak: who plays what, which fault strikes whom, and how each must end."""

import contextlib
import shutil
import signal
import socket
import time
import uuid
from dataclasses import dataclass

RESIDENTS = 5
# Of each transport, the host of each rank. Only between hosts does TCP go through the failover.
HOSTS = {"shm": "aaaaa", "tcp": "abcde", "auto": "aabba", "ucx": "aabba"}
LOSSES = ("kill", "stop", "abort")


@dataclass(frozen=True)
class Kind:
    """`job` is "new", "elastic", or one that the residents keep for the whole soak: "lasting", or
    "regrouping", which starts an era with each round."""

    scene: str
    fault: str = "none"
    style: str = "plain"
    job: str = "new"
    replicas: int = 1


def _kinds(scene, faults, styles=("plain",), **fields):
    return [Kind(scene, fault, style, **fields) for fault in faults for style in styles]


_STYLES = ("plain", "sharded", "ps", "stale", "int8", "reproducible", "bag")
KINDS = [
    *_kinds("collectives", ("none", *LOSSES, "close", "mismatch", "absent")),
    *_kinds("collectives", ("none", *LOSSES), job="elastic"),
    *_kinds("tables", ("none", *LOSSES, "mismatch", "absent")),
    *_kinds("tables", ("none", *LOSSES), replicas=2),
    *_kinds("training", ("none", "kill", "abort", "loss"), _STYLES),
    *_kinds("training", ("stop", "dataset", "mismatch"), ("plain", "ps")),
    *_kinds("training", ("kill", "abort"), ("plain", "sharded", "ps", "reproducible"), job="elastic"),
    *_kinds("training", ("none", "stop"), job="elastic"),
    *_kinds("collectives", ("none",), job="lasting"),
    *_kinds("tables", ("none",), job="lasting"),
    *_kinds("training", ("none", "loss"), ("plain", "sharded", "ps", "bag"), job="lasting"),
    *_kinds("collectives", ("none",), job="regrouping"),
    *_kinds("tables", ("none",), job="regrouping"),
]


@dataclass(frozen=True)
class Round:
    """The job's places are its workers, its servers and its newcomers. `cast` has a resident for each."""

    kind: Kind
    transport: str
    in_folder: bool
    count: int
    workers: int
    servers: int
    newcomers: int
    cast: tuple
    victim: int | None

    @property
    def lasts(self):
        return self.kind.job in ("lasting", "regrouping")

    @property
    def is_survived(self):
        return self.victim is None or self.kind.job == "elastic" or self.kind.replicas == 2

    def is_server(self, place):
        return self.workers <= place < self.workers + self.servers


def draw(kind, transports, random):
    """A round of that kind."""
    transport, in_folder = random.choice(transports), random.random() < 0.3
    has_servers = kind.scene == "tables" or kind.style in ("ps", "stale", "bag")
    workers, servers, newcomers = random.choice((2, 3)), 2 * has_servers, 0
    cast = random.sample(range(RESIDENTS), RESIDENTS)
    if kind.job == "elastic":
        workers, servers, newcomers = 3, int(has_servers), int(kind.fault != "stop")
    elif kind.job != "new":
        workers, servers, transport, in_folder, cast = 3, 2, "auto", False, range(RESIDENTS)

    if kind.replicas == 2:
        victims = range(workers, workers + servers)
    elif kind.job == "new" and kind.fault in (*LOSSES, "absent"):
        victims = range(workers + servers)
    else:
        victims = range(workers)
    victim = None if kind.fault == "none" else random.choice(victims)
    count = random.choice((1, 1000, 100_000))
    places = workers + servers + newcomers
    return Round(kind, transport, in_folder, count, workers, servers, newcomers, tuple(cast[:places]), victim)


def allowed_outcomes(plan, place):
    """How the first word of a member's answer may read, or None if there is no telling."""
    fault = plan.kind.fault
    if fault == "stop" and (plan.is_survived or place == plan.victim or plan.is_server(place)):
        return None  # on a loaded machine, the short timeouts cost others too
    if fault == "stop":
        return {"Timeout", *(f"PeerError({rank})" for rank in range(-1, RESIDENTS))}
    if fault == "absent":
        return {"Timeout", "PeerError(0)"}
    if place == plan.victim and fault == "close":
        return {"Cancelled", f"PeerError({place})"}  # its duplicates live on, and hear of it from the others
    if place == plan.victim and fault != "mismatch":
        return {"Other"} if fault in ("loss", "dataset") else {"Cancelled"}
    if plan.is_survived:
        return {"ok"}
    if plan.is_server(place):
        return None  # it may see no more than that the workers have left
    return {"Mismatch"} if fault == "mismatch" else {f"PeerError({plan.victim})"}


@contextlib.contextmanager
def _reserved_port():
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]


class Performance:
    """Plays a round once. The victim of a kill is a process of its own, so that the residents live on."""

    def __init__(self, plan, residents, start_member, folder, leaks=False):
        self._plan, self._folder, self._leaks = plan, folder / "round", leaks
        self._members = [residents[resident] for resident in plan.cast]
        if plan.kind.fault == "kill":
            self._members[plan.victim] = start_member()
        self._name = plan.kind.job if plan.lasts else uuid.uuid4().hex
        self._port = None
        self._started, self._ended = [], set()
        self._outcomes = {}

    def run(self, delay):
        """The fault strikes `delay` seconds after all have begun to play. Returns the outcomes by place."""
        plan = self._plan
        self._folder.mkdir()
        with _reserved_port() as self._port:
            try:
                self._conduct(delay)
            except AssertionError as error:
                raise AssertionError(f"{error}\nin {self}") from None
        for place, outcome in self._outcomes.items():
            allowed = allowed_outcomes(plan, place)
            assert allowed is None or outcome.split()[0] in allowed, f"{place} is not {allowed} in {self}"
        shutil.rmtree(self._folder)
        return self._outcomes

    def _conduct(self, delay):
        plan, fault = self._plan, self._plan.kind.fault
        founders = range(plan.workers + plan.servers)
        newcomers = range(len(founders), len(plan.cast))
        for place in founders:
            if not (fault == "absent" and place == plan.victim):
                self._start(place)
        for place in self._started:
            self._listen(place)
        for place in newcomers:
            self._start(place)
        time.sleep(delay)
        self._strike()
        for place in newcomers:
            self._listen(place)

        others = [place for place in self._started if place != plan.victim]
        if plan.is_survived:
            self._end(others)
        self._await_outcomes(others)
        if fault == "stop":
            self._members[plan.victim].process.send_signal(signal.SIGCONT)
        self._await_outcomes(self._started)
        self._end(self._started)

    def _start(self, place):
        plan, kind = self._plan, self._plan.kind
        # What a killed leader leaves in a folder is no leak.
        meeting_folder = "./round/meeting" if kind.fault == "kill" else "./tmp"
        order = {
            "scene": kind.scene,
            "style": kind.style,
            "count": plan.count,
            "folder": "round",
            "differs": int(kind.fault == "mismatch" and place == plan.victim),
            "leaks": int(self._leaks),
            "job": self._name,
            "elastic": int(kind.job == "elastic"),
            "lasts": int(plan.lasts),
            "regroups": int(kind.job == "regrouping"),
            "serves": int(plan.is_server(place)),
            "rank": place - plan.workers if plan.is_server(place) else min(place, plan.workers - 1),
            "workers": plan.workers,
            "servers": plan.servers,
            "replicas": kind.replicas,
            "rendezvous": meeting_folder if plan.in_folder else f"127.0.0.1:{self._port}",
            "transport": plan.transport,
            "host": HOSTS[plan.transport][place],
            "peer_timeout": 1 if kind.fault == "stop" else 300,
            "join_timeout": {"stop": 2, "absent": 0.2}.get(kind.fault, 300),
        }
        self._members[place].tell(" ".join(f"{name}={value}" for name, value in order.items()))
        self._started.append(place)

    def _listen(self, place):
        if (line := self._members[place].hear()) != "playing":
            self._outcomes[place] = line

    def _strike(self):
        plan, fault = self._plan, self._plan.kind.fault
        if fault in ("none", "mismatch", "absent"):
            return
        victim = self._members[plan.victim]
        if fault == "kill":
            victim.process.kill()
            victim.dismiss()
            self._started.remove(plan.victim)
        elif fault == "stop":
            victim.process.send_signal(signal.SIGSTOP)
        else:
            victim.tell(fault)
            self._await_outcomes([plan.victim])

    def _await_outcomes(self, places):
        for place in places:
            while place not in self._outcomes:
                self._listen(place)

    def _end(self, places):
        for place in set(places) - self._ended:
            self._members[place].tell("end")
            self._ended.add(place)

    def __repr__(self):
        places = (
            f"--- {place}: {self._outcomes.get(place)}\n{member}"
            for place, member in enumerate(self._members)
        )
        return "\n".join((repr(self._plan), *places))
