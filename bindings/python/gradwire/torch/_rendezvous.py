"""Finds, through torch's store, the place where a group's ranks meet.

A store can outlive a job, as torchrun's does over a restart. So rank 0 issues a new invitation each time,
and a rank follows only a place that was named after its answer, never what a dead rank 0 has left behind.
"""

import ipaddress
import json
import os
import secrets
import socket
import time
from collections.abc import Iterator, Sequence
from typing import Any

import torch.distributed as dist

import gradwire as gw

_LOOPBACK = "127.0.0.1"
_ANY_PORT = 9


def connect(
    store: dist.Store, rank: int, job_ranks: Sequence[int], timeout: float, options: dict[str, Any]
) -> gw.Communicator:
    """Joins the group whose members the job knows as `job_ranks`. `options` go to gw.init."""
    # The launcher's variables describe the whole job, which may have servers.
    options = options | {"rank": rank, "size": len(job_ranks)}
    if len(job_ranks) == 1:
        return gw.init(**options)
    options |= {"role": "worker", "servers": 0, "replicas": 1}
    if rank != 0:
        return gw.init(**_answer(store, rank, job_ranks, timeout) | options)

    invitation = secrets.token_hex(8)
    host = _invite(store, invitation, job_ranks, timeout)
    with _reserve_port(host) as reservation:
        port = reservation.getsockname()[1]
        place: dict[str, Any] = {
            "job": invitation,
            "rendezvous": f"[{host}]:{port}" if ":" in host else f"{host}:{port}",
        }
        if not os.environ.get("GRADWIRE_SECRET"):
            place["secret"] = secrets.token_hex(32)
        store.set(f"{invitation}/place", json.dumps(place))
        return gw.init(**place | options)


def _invite(store: dist.Store, invitation: str, job_ranks: Sequence[int], timeout: float) -> str:
    """Waits for all answers, and returns a name or address at which all ranks reach this one."""
    store.set("invitation", invitation)
    keys = {job_rank: f"{invitation}/{rank}" for rank, job_rank in enumerate(job_ranks) if rank != 0}
    for _ in _polls(timeout):
        if store.check(list(keys.values())):
            break
    if missing := [f"rank {job_rank}" for job_rank, key in keys.items() if not store.check([key])]:
        raise _timeout(timeout, ", ".join(missing))

    landmarks = [store.get(key).decode() for key in keys.values()]
    if (store_host := _host_of(store)) is None:
        return _LOOPBACK if set(landmarks) == {socket.gethostname()} else socket.gethostname()
    # On the store's own host, its name may mean loopback. The ranks elsewhere know a better one.
    return _address_towards(store_host) or next(filter(None, landmarks), _LOOPBACK)


def _answer(store: dist.Store, rank: int, job_ranks: Sequence[int], timeout: float) -> dict[str, Any]:
    """Returns the options of gw.init that rank 0 has chosen."""
    answered = None
    for _ in _polls(timeout):
        if answered and store.check([f"{answered}/place"]):
            place: dict[str, Any] = json.loads(store.get(f"{answered}/place"))
            return place
        if store.check(["invitation"]):
            invitation = store.get("invitation").decode()
            if not store.check([f"{invitation}/{rank}"]) and not store.check([f"{invitation}/place"]):
                store.set(f"{invitation}/{rank}", _landmark(store))
                answered = invitation
    raise _timeout(timeout, f"rank {job_ranks[0]}" + (", which waits for others" if answered else ""))


def _landmark(store: dist.Store) -> str:
    """The store's host, unless it is this one. For a store without a host, this host's name."""
    if (store_host := _host_of(store)) is None:
        return socket.gethostname()
    return store_host if _address_towards(store_host) else ""


def _host_of(store: dist.Store) -> str | None:
    while isinstance(store, dist.PrefixStore):
        store = store.underlying_store
    return store.host if isinstance(store, dist.TCPStore) else None


def _address_towards(host: str) -> str | None:
    """This end of the route to `host`, unless that is loopback. Nothing is sent."""
    for family, kind, _, _, address in socket.getaddrinfo(host, _ANY_PORT, type=socket.SOCK_DGRAM):
        with socket.socket(family, kind) as probe:
            if probe.connect_ex(address) == 0:
                own: str = probe.getsockname()[0]
                return None if ipaddress.ip_address(own).is_loopback else own
    raise gw.Error(f"init_process_group: there is no route to {host}, the host of torch's store")


def _reserve_port(host: str) -> socket.socket:
    """While it is open, the system gives its port to nobody else, but gradwire can listen there."""
    reservation = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
    reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    reservation.bind(("", 0))
    return reservation


def _polls(timeout: float) -> Iterator[None]:
    """Paces a wait on the store, whose own waits are deaf to Ctrl-C."""
    start = time.monotonic()
    while (waited := time.monotonic() - start) < timeout:
        yield
        time.sleep(min(0.001 + waited / 10, 0.2))


def _timeout(seconds: float, awaited: str) -> gw.Timeout:
    return gw.Timeout(
        f"connect: waited {seconds:g} s for {awaited}. All members of a group must create it, "
        "and create their groups in the same order"
    )
