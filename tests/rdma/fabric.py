"""The guest's RDMA network: rxe0 and rxe1 on the two ends of a veth pair, and rxe2, which is down."""

import contextlib
import ipaddress
import itertools
import re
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


def with_locked_memory(kibibytes, command):
    """Root would be exempt from the limit."""
    return ["prlimit", f"--memlock={kibibytes << 10}", "setpriv", "--bounding-set=-ipc_lock", *command]


def run(command):
    return subprocess.run(command.split(), check=True, timeout=60, stdout=subprocess.PIPE, text=True).stdout


def ipv4_gids(adapter):
    gids = (Path(f"/sys/class/infiniband/{adapter}/ports/1/gids/{index}").read_text() for index in range(8))
    mapped = (ipaddress.IPv6Address(gid.strip()).ipv4_mapped for gid in gids)
    return [str(address) for address in mapped if address]


def is_active(adapter):
    return "ACTIVE" in Path(f"/sys/class/infiniband/{adapter}/ports/1/state").read_text()


class Fabric(contextlib.ExitStack):
    _numbers = itertools.count()

    def sent_bytes(self, interface):
        """What has crossed the link from veth0 or veth1. TCP within the guest never does."""
        return int(Path(f"/sys/class/net/{interface}/statistics/tx_bytes").read_text())

    def drop_packets(self, match=""):
        """Drops RDMA packets, or those that an nft expression picks, until `heal`. TCP is not touched."""
        self._add_rule(f"{match} drop")

    def count_packets(self, match):
        """Gives a function that tells how many RDMA packets the nft expression has picked since."""
        table = self._add_rule(f"{match} counter")
        return lambda: int(re.search(r"packets (\d+)", run(f"nft list table inet {table}"))[1])

    def _add_rule(self, rule):
        table = f"rule{next(self._numbers)}"
        self.change(
            f"nft add table inet {table} ;"
            f" add chain inet {table} input {{ type filter hook input priority 0 ; }} ;"
            f" add rule inet {table} input udp dport 4791 {rule}",
            undo=f"nft delete table inet {table}",
        )
        return table

    def readdress(self, interface, addresses, gap=None):
        """Replaces its IPv4 addresses. The one at the position `gap` is taken away again."""
        usual = f"198.51.100.{int(interface[-1]) + 1}/24"
        self.callback(self._set_addresses, interface, [usual])
        self._set_addresses(interface, addresses)
        if gap is not None:
            run(f"ip address delete {addresses[gap]} dev {interface}")
            self._wait_for_gids(interface, addresses[:gap] + addresses[gap + 1 :])

    def _set_addresses(self, interface, addresses):
        run(f"ip -4 address flush dev {interface}")
        self._wait_for_gids(interface, [])
        for address in addresses:
            run(f"ip address add {address} dev {interface}")
        self._wait_for_gids(interface, addresses)

    def _wait_for_gids(self, interface, addresses):
        expected = [address.partition("/")[0] for address in addresses]
        wait_until(lambda: ipv4_gids(f"rxe{interface[-1]}") == expected, f"the GIDs {expected}", timeout=20)

    def change(self, command, undo):
        run(command)
        self.callback(run, undo)

    def add_adapter_pair(self):
        """rxe3 and rxe4, on a link and subnet of their own."""
        self.change(
            "ip link add veth3 mtu 9000 type veth peer name veth4 mtu 9000", undo="ip link delete veth3"
        )
        for end in (3, 4):
            run(f"ip link set veth{end} up")
            self.change(
                f"rdma link add rxe{end} type rxe netdev veth{end}", undo=f"rdma link delete rxe{end}"
            )
            self._set_addresses(f"veth{end}", [f"203.0.113.{end}/24"])
        wait_until(lambda: is_active("rxe3") and is_active("rxe4"), "the new ports")

    def unplug(self):
        """Takes veth1 down, and with it the ports at both ends."""
        self.callback(wait_until, lambda: is_active("rxe0") and is_active("rxe1"), "the ports")
        self.change("ip link set veth1 down", undo="ip link set veth1 up")
        wait_until(lambda: not is_active("rxe0") and not is_active("rxe1"), "the ports to go down")

    def heal(self):
        self.close()
