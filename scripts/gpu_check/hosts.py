"""Ranks that share one GPU. NCCL allows that if it takes them for hosts, and they talk through the plugin."""

from gpu_check.session import Session, Skipped

# With fewer, no partial result travels.
RANKS = 3

OWN_HOST = ("/bin/sh", "-c", 'NCCL_HOSTID="gpu-check-$RANK" exec "$@"', "sh")
OVER_LOOPBACK = {"GRADWIRE_TRANSPORT": "tcp", "NCCL_SOCKET_IFNAME": "lo"}


def launcher_for(session: Session, backend: str, ranks: int = RANKS) -> tuple[list[object], dict[str, str]]:
    """The words that go before a rank's command, and their variables."""
    words = [session.build / "bin/gradwire", "run", "-n", ranks, "--"]
    variables = {"GRADWIRE_GPU_BACKEND": backend}
    if backend != "nccl":
        return words, variables
    if session.rehearsal:
        raise Skipped("the stand-in for NCCL does not join processes")
    return [*words, *OWN_HOST], variables | OVER_LOOPBACK
