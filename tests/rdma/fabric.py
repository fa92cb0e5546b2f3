"""The guest's RDMA network: rxe0 and rxe1 on the two ends of a veth pair, and rxe2, which is down."""

import contextlib
import subprocess
from pathlib import Path

import pytest
from processes import wait_until

each_rdma_transport = pytest.mark.parametrize("transport", ["verbs", "ucx"])

# UCX would otherwise take shared memory within the guest, and hang on Soft-RoCE's IPv4 GID.
UCX_ON_SOFT_ROCE = {"UCX_TLS": "rc", "UCX_UD_VERBS_ETH_DGID_CHECK": "n"}


def apart(transport, **variables):
    """Gives each rank's variables: it is a host of its own, and the ranks take rxe0 and rxe1 in turn."""

    def of_rank(rank):
        own = {"GRADWIRE_TRANSPORT": transport, "GRADWIRE_HOST_ID": rank, "GRADWIRE_HCA": f"rxe{rank % 2}"}
        return UCX_ON_SOFT_ROCE | own | variables

    return of_rank


def run(command):
    subprocess.run(command.split(), check=True, timeout=60)


def is_active(adapter):
    return "ACTIVE" in Path(f"/sys/class/infiniband/{adapter}/ports/1/state").read_text()


class Fabric(contextlib.ExitStack):
    def sent_bytes(self, interface):
        """What has crossed the link from veth0 or veth1. TCP within the guest never does."""
        return int(Path(f"/sys/class/net/{interface}/statistics/tx_bytes").read_text())

    def drop_packets(self, match=""):
        """Drops RDMA packets, or those that an nft expression picks, until `heal`. TCP is not touched."""
        run("nft add table inet fabric")
        self.callback(run, "nft flush ruleset")
        run("nft add chain inet fabric input { type filter hook input priority 0 ; }")
        run(f"nft add rule inet fabric input udp dport 4791 {match} drop")

    def change(self, command, undo):
        run(command)
        self.callback(run, undo)

    def unplug(self):
        """Takes veth1 down, and with it the ports at both ends."""
        self.callback(wait_until, lambda: is_active("rxe0") and is_active("rxe1"), "the ports")
        self.change("ip link set veth1 down", undo="ip link set veth1 up")

    def heal(self):
        self.close()
