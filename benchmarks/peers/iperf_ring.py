#!/usr/bin/env python3
"""iperf3 between the hosts of netlab: each of the first SENDERS sends to the next, and the last to host 0.

    scripts/netlab 4 1gbit iperf_ring.py SENDERS SECONDS

Each sender prints a JSON line with the bytes a second that its receiver got.
"""

import ipaddress
import json
import os
import subprocess
import sys
import time

PATIENCE_SECONDS = 30


def address_of(host: int) -> str:
    return str(ipaddress.IPv4Address(os.environ["MASTER_ADDR"]) + host)


def send(host: int, seconds: int) -> float:
    deadline = time.monotonic() + PATIENCE_SECONDS
    command = ["iperf3", "--client", address_of(host), "--time", str(seconds), "--json"]
    while True:
        output = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False).stdout
        report, _ = json.JSONDecoder().raw_decode(output)  # some versions print an error twice
        if "error" not in report:
            return float(report["end"]["sum_received"]["bits_per_second"]) / 8
        if time.monotonic() > deadline:
            sys.exit(f"iperf3: {report['error']}")
        time.sleep(0.02)  # the receiver is not listening yet


def main() -> None:
    senders, seconds = map(int, sys.argv[1:])
    host, hosts = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    server = None
    if (host - 1) % hosts < senders:
        command = ["iperf3", "--server", "--one-off", "--bind", address_of(host)]
        server = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    try:
        if host < senders:
            # One write, so that the hosts' lines do not mix.
            sys.stdout.write(json.dumps({"bytes_per_s": send((host + 1) % hosts, seconds)}) + "\n")
        if server:
            server.wait(seconds + PATIENCE_SECONDS)
    finally:
        if server:
            server.kill()


if __name__ == "__main__":
    main()
