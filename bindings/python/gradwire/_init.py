"""Joining a job."""

from collections.abc import Callable, Sequence
from typing import Literal, TypedDict

from gradwire import _native
from gradwire._types import Role


class RdmaOptions(TypedDict, total=False):
    """For operators of an InfiniBand or RoCE fabric. docs/rdma.md says how the rest is chosen."""

    hca: str
    """The adapters to use, each with an optional port, as in "mlx5_0:1,mlx5_1:1"."""
    gid_index: int
    """The entry of each port's GID table to use."""
    traffic_class: int
    """0 to 255. On RoCE this is the IP header's ToS byte: four times the DSCP."""
    service_level: int
    """0 to 15."""
    partition_key: int
    """The InfiniBand partition, such as 0x8001."""
    retry_timeout: float
    """For how many seconds an adapter resends an unanswered packet before its link fails."""
    near_pci_device: str
    """The PCI address of this rank's GPU. Adapters near it are preferred."""


class GpuOptions(TypedDict, total=False):
    """How collectives move a GPU's memory. The same on all ranks."""

    backend: Literal["auto", "nccl", "engine"]
    """With "auto" it is NCCL if all ranks have it and no two share a GPU, and else gradwire's engine."""
    nccl_algorithm: Literal["auto", "ring", "tree"]
    """NCCL's algorithm."""
    direct: Literal["auto", "dma-buf", "peermem", "off"]
    """How the engine lets adapters reach the GPU. With "off" it uses pinned buffers."""


def init(
    *,
    rank: int | None = None,
    size: int | None = None,
    rendezvous: str | None = None,
    job: str | None = None,
    secret: str | None = None,
    transport: str | None = None,
    network_interface: str | None = None,
    host_id: str | None = None,
    peer_timeout: float | None = None,
    join_timeout: float | None = None,
    stall_timeout: float | None = None,
    rdma: RdmaOptions | None = None,
    gpu: GpuOptions | None = None,
    role: Role | None = None,
    servers: int | None = None,
    replicas: int | None = None,
    algorithm: str | None = None,
    elastic: bool = False,
    ports: str | None = None,
    advertise: str | None = None,
    allgather: Callable[[str], Sequence[str]] | None = None,
) -> _native.Communicator:
    """Joins the job that the launcher's environment describes. With no launcher, the job is this process.

    The environment fills in what is left as None. Each call makes a new communicator.

    Args:
        rank: Among the workers, or for a server among the servers.
        size: The number of workers.
        rendezvous: "host:port", where rank 0 listens, or a folder that all processes share: "/path",
            "./path" or a URL of HDFS.
        job: Processes with another job name are refused.
        secret: Proved in every handshake. Payloads are not encrypted.
        transport: "auto", "rdma", "shm", "tcp", "verbs", "ucx", or the path of a module with a transport of
            your own. A named one is used, or the job fails.
        network_interface: The interface whose address peers use.
        host_id: Ranks with the same id may share memory.
        peer_timeout: A rank that is silent for this many seconds is lost.
        join_timeout: How many seconds to wait for all ranks to start.
        stall_timeout: How many seconds to wait for a live rank to make its call.
        rdma: The adapters, and how to use them.
        gpu: How collectives move a GPU's memory.
        role: "worker", "server" or "evaluator". An evaluator meets nobody.
        servers: The number of parameter servers.
        replicas: How many servers hold each shard: 1, or 2 to survive the loss of one.
        algorithm: "auto", "ring", "halving", "doubling", "tree", "direct" or "two-level".
        elastic: Keeps the rendezvous open while the job runs, and makes a worker that finds the job running a
            newcomer. See `Communicator.grow`.
        ports: The ports on which this process may listen, such as "20000-20063".
        advertise: The host or address at which peers reach this process, where that is not one of its own.
        allgather: Takes the place of `rendezvous`. Each process of a job of several calls it once, on this
            thread. It returns the texts that all of them have passed, in any order.
    """
    return _native.connect(locals())
