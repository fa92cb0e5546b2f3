"""Hosts for a real launcher to work on: those of scripts/netlab, with names, and an ssh to reach them."""

import shlex
from pathlib import Path

from networking import NETLAB
from processes import wait_until


def write_script(path, text):
    path.write_text(f"#!/bin/bash\nset -eu\n{text}\n")
    path.chmod(0o755)
    return path


class Lab:
    """node0, node1 and so on. They reach nothing but each other, and end with `processes`."""

    def __init__(self, processes, folder, hosts):
        folder.mkdir()
        self.processes, self.folder = processes, folder
        self.names = [f"node{index}" for index in range(hosts)]
        self.addresses = {name: f"198.51.100.{index + 1}" for index, name in enumerate(self.names)}
        self._known = {"localhost": "127.0.0.1"}
        (folder / "hosts").touch()
        for name in self.names:
            self.set_name(name, name)
        (folder / "nsswitch.conf").write_text("passwd: files\ngroup: files\nhosts: files\n")

        here = shlex.quote(str(folder))
        boot = f"""
            hostname node$RANK
            mount --bind {here}/hosts /etc/hosts
            mount --bind {here}/nsswitch.conf /etc/nsswitch.conf
            mount -t tmpfs tmpfs /var/spool # for daemons' sockets, whose paths must be short
            echo $$ > {here}/booting$RANK
            mv {here}/booting$RANK {here}/node$RANK.pid
            exec sleep infinity"""
        netlab = processes.start(
            [NETLAB, hosts, "none", "unshare", "--uts", "bash", "-euc", boot], {"NETLAB_TIMEOUT": 1800}
        )
        wait_until(lambda: len(list(folder.glob("*.pid"))) == hosts or netlab.returncode, "the hosts")
        assert netlab.returncode is None, netlab
        self._unshare = int(Path(f"/proc/{netlab.pid}/task/{netlab.pid}/children").read_text())

        # Like the real one, it passes on no variable.
        self.ssh = write_script(
            folder / "ssh",
            f"""while [[ $1 == -* ]]; do shift; done
            exec nsenter --target "$(< {here}/"$1".pid)" --net --mount --uts \\
              env -i PATH="$PATH" HOME={here} CUDA_VISIBLE_DEVICES= bash -c "${{*:2}}" """,
        )

    def set_name(self, name, host):
        """From now on, `name` resolves to that host's address."""
        self._known[name] = self.addresses[host]
        with (self.folder / "hosts").open("r+") as file:  # in place, since it is mounted
            file.write("".join(f"{address:15} {known}\n" for known, address in self._known.items()))

    def start(self, host, command, env=None, cwd=None):
        lab = f"/proc/{self._unshare}/ns"
        enter_lab = ["nsenter", f"--pid={lab}/pid_for_children", f"--mount={lab}/mnt"]
        pid = (self.folder / f"{host}.pid").read_text().strip()
        enter_host = ["nsenter", "--target", pid, "--net", "--mount", "--uts"]
        change_folder = ["env", "--chdir", cwd or Path.cwd()]
        return self.processes.start([*enter_lab, *enter_host, *change_folder, *command], env)

    def run(self, host, command, env=None, cwd=None):
        return self.start(host, command, env, cwd).wait()
