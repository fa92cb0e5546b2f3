"""What the processes of a job say to each other, in small forms that each target accepts."""

import functools
import re
import struct
import subprocess

from file_seeds import TESTS, joined

SOURCES = TESTS.parent / "src"
VERSION = int(re.search(r"\.version = (\d+)", (SOURCES / "cluster/channel.cpp").read_text())[1])


@functools.cache
def message(text):
    command = ["protoc", "--encode=gradwire.wire.Message", "cluster/wire.proto"]
    return subprocess.run(
        command, cwd=SOURCES, input=text.encode(), stdout=subprocess.PIPE, check=True
    ).stdout


def says(peer, text, tenths_of_a_second=1):
    """A Turn of conversation.hpp."""
    return bytes([peer + 4 * tenths_of_a_second]) + (message(text) if text else b"")


def frame(content, length=None):
    return struct.pack("<Q20sI", length or len(content), b"gradwire control", VERSION) + content


OPS = "read look_up squares count scan "
OPS += "declare write set_updates push stage commit restore clear release refused"


def order(sequence, op, payload=b"", result=0, offset=0):
    """A Header of ps/wire.hpp, and its payload."""
    head = struct.pack("<QQiIB7xII", 1, sequence, 0, 0, OPS.split().index(op), 0, result)
    return head + struct.pack("<QQddq", offset, 1, 0.1, 1, sequence) + payload


def declaration(is_sparse, rule, floats):
    return struct.pack("<II5dQdQqqQ", is_sparse, rule, 0.1, 0.9, 0.9, 0.1, 0, floats, 0.1, 1, 2, 3, 0)


def orders(*steps):
    return joined(*(order(number + 1, *step) for number, step in enumerate(steps)))


GRADIENTS = struct.pack("<4f", 1, 2, 3, 4)
ROWS = struct.pack("<2Q", 5, 6) + GRADIENTS
DENSE = [
    ("declare", declaration(0, 1, 4)),
    ("write", GRADIENTS),
    ("set_updates", b"", 0, 3),
    ("push", GRADIENTS),
]
DENSE += [("stage", GRADIENTS), ("squares",), ("commit",), ("read", b"", 16), ("count",), ("release",)]
SPARSE = [("declare", declaration(1, 2, 2)), ("push", ROWS), ("stage", ROWS), ("squares",), ("commit",)]
SPARSE += [("look_up", ROWS[:16], 16), ("scan", b"", 256), ("count", b"", 24)]
SPARSE += [("restore", struct.pack("<Qqq", 9, 1, 0) + GRADIENTS), ("clear",)]

JOIN = 'process: "p" dialled_host: "192.0.2.1" servers: 1 replicas: 1'
CARD = 'host_id: "h" cores: "\\003" endpoints {transport: "shm" same_host_only: true} omissions {reason: "r"}'
VIEW = 'era: 1 seats {id: 0 handle: "a"} seats {id: 1 handle: "b"} seats {id: 3 is_server: true}'
PULSE = "pulse {clock: 5 echo: 3600000000001 wants_echo: true}"
BALLOT = 1 << 32
LATE = 'rank: 2 started: 2 last_call: "c" hops: 1 elsewhere {call: "e" among_other_ranks: true late_rank: 1}'


def message_seeds():
    joins = [
        says(0, f"join {{{JOIN} hosts_rendezvous: true}}"),
        says(1, f"join {{{JOIN}}}"),
        says(2, f"join {{{JOIN} wish: ANY_SERVER}}"),
    ]
    report = says(
        0, f'report {{context: 1 own {{rank: 1 started: 3 last_call: "call"}} hindmost {{{LATE}}}}}', 25
    )
    beats = [says(peer, "heartbeat: true", 5) for peer in range(4)]
    verdicts = [says(peer, 'verdict {rank: 4 cause: "c"}') for peer in range(3)]
    return {
        "handle": [b"node-1:29500", b"[::1]:1", b"192.0.2.1:65535"],
        "note": [b"gradwire-rendezvous-1 5e - 29500 127.0.0.1,::1 host, pid 1"],
        "frames": [b"\0" + frame(message("heartbeat: true")) + frame(message(f"view {{{VIEW}}}"))],
        "handshake": [
            joined(
                says(0, 'hello {job: "job" rank: 1 size: 2 nonce: "n" leg {serial: 1}}'),
                says(0, 'proof: "p"'),
            ),
            joined(says(1, 'challenge: "c"'), says(1, 'welcome: "w"')),
        ],
        "registrar": [
            joined(*joins, *(says(peer, f"card {{{CARD}}}") for peer in range(3))),
            joined(joins[1], says(1, ""), says(3, f"invitation {{view {{{VIEW}}}}}"), joins[0]),
            joined(*joins, says(1, 'fault {kind: 2 message: "m"}')),
        ],
        "applicant": [
            joined(
                *(says(0, text) for text in ('missing: "rank 2"', "dealt_rank: 1", 'assembled: "a"')),
                *[says(0, f'roster_page {{session: "s" cards {{{CARD}}}}}')] * 2,
            ),
            says(0, f'invitation {{key: "k" view {{{VIEW}}} servers: 1 replicas: 1}}'),
        ],
        "membership": [
            b"\0"
            + joined(
                says(0, "inquiry {context: 7}"),
                says(0, "answer {context: 7}"),
                *beats,
                report,
                *beats,
                report,
            ),
            b"\0"
            + joined(says(0, 'vanished {rank: 2 cause: "c"}'), says(0, "closed {context: 1 finished: 3}", 9)),
            b"\2"
            + joined(
                says(2, 'accusation {rank: 4 cause: "c"}'), says(1, "goodbye: true"), says(0, "fault {}")
            ),
            b"\3" + joined(*verdicts, says(0, "vanished {rank: 1}"), says(1, "")),
        ],
        "council": [
            b"\x08"
            + joined(
                *(says(peer, PULSE) for peer in (1, 2, 3)),
                says(3, 'standing {version: 1 applicant_handle: "n"}'),
                *(says(peer, f"standing {{version: 1 wish: GROW promised: {BALLOT}}}") for peer in (1, 2)),
                says(1, f"standing {{version: 2 wish: GROW promised: {BALLOT} proposal_ballot: {BALLOT}}}"),
            ),
            b"\x05"
            + joined(
                says(0, PULSE),
                says(0, "standing {version: 1 blamed: 2 absent: 2 exited: 2 retired: 3 is_troubled: true}"),
                says(0, f"view {{{VIEW}}}"),
                says(0, "goodbye: true", 50),
            ),
        ],
        "server_orders": [
            b"\0" + orders(*DENSE),
            b"\0" + orders(*SPARSE),
            b"\1" + orders(*SPARSE[:2], ("refused", b"no")),
        ],
    }
