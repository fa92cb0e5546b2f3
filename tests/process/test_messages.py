"""What a rank in a send or a receive is told when its peer dies, stops or dawdles.

Of six ranks, 0 and 3 are not neighbours. The other four leave at once, so no news travels by way of them.
"""

import re
import signal
import time

import pytest
from networking import assert_all_succeed, assert_lost, each_transport, failure_of, worker

LARGE = 8_000_000

either_rank = pytest.mark.parametrize(("own", "peer"), [(0, 3), (3, 0)])


def start_pair(build, processes, own, own_actions, peer_actions, env=None):
    """Returns the six ranks once the other four have left."""

    def command(rank):
        return worker(build, "say:ready", *{own: own_actions, 3 - own: peer_actions}.get(rank, []))

    ranks = processes.start_ranks(command, 6, env)
    assert_all_succeed([ranks[other] for other in (1, 2, 4, 5)])
    ranks[own].wait_for_output("ready")
    ranks[3 - own].wait_for_output("ready")
    return ranks


def assert_misses(ranks, own, peer, deadline):
    assert_lost([ranks[peer] if rank != own else ranks[own] for rank in range(6)], peer, deadline)


@either_rank
@pytest.mark.parametrize("call", ["send", "receive"])
def test_a_first_call_names_a_peer_that_was_killed_before(build, processes, second, own, peer, call):
    ranks = start_pair(build, processes, own, ["await_signal", f"{call}:{peer}:1"], ["sleep:600"])
    ranks[peer].kill()
    ranks[peer].wait()
    ranks[own].send_signal(signal.SIGUSR1)
    assert_misses(ranks, own, peer, time.monotonic() + 2 * second)


@each_transport
@pytest.mark.parametrize(
    ("own", "own_actions", "peer_actions", "name"),
    [
        (0, ["say:waiting", "receive:3:1"], [], "receive #1 from rank 3"),
        (3, ["receive:0:1", "say:waiting", "receive:0:1"], ["send:3:1"], "receive #2 from rank 0"),
        (0, ["send:3:1", "say:waiting", f"send:3:{LARGE}"], [], "send #2 to rank 3"),
    ],
    ids=["no link", "receive", "send"],
)
def test_a_waiting_call_names_a_peer_that_is_killed(
    build, processes, second, transport, own, own_actions, peer_actions, name
):
    env = {"GRADWIRE_TRANSPORT": transport}
    ranks = start_pair(build, processes, own, own_actions, [*peer_actions, "sleep:600"], env)
    ranks[own].wait_for_output("waiting")
    time.sleep(0.2)  # most likely it waits by then, but the promise holds either way
    ranks[3 - own].kill()
    assert_misses(ranks, own, 3 - own, time.monotonic() + 2 * second)
    assert failure_of(ranks[own]).message.startswith(f"{name}: ")


@either_rank
def test_a_stopped_peer_is_named_at_the_peer_timeout(build, processes, second, own, peer):
    actions = ["await_signal", f"receive:{peer}:1"]
    ranks = start_pair(build, processes, own, actions, ["sleep:600"], {"GRADWIRE_PEER_TIMEOUT": 2})
    ranks[peer].send_signal(signal.SIGSTOP)
    ranks[own].send_signal(signal.SIGUSR1)
    assert_misses(ranks, own, peer, time.monotonic() + 2 + 2 * second)


@pytest.mark.parametrize(("call", "counterpart"), [("receive", "send"), ("send", "receive")])
def test_a_late_peer_earns_a_warning_and_is_waited_for(build, processes, call, counterpart):
    late = ["await_signal", f"{counterpart}:0:{LARGE}"]
    ranks = start_pair(build, processes, 0, [f"{call}:3:{LARGE}"], late, {"GRADWIRE_PEER_TIMEOUT": 2})
    ranks[0].wait_for_output("has waited")
    ranks[3].send_signal(signal.SIGUSR1)
    assert_all_succeed(ranks)
    assert re.search(rf"in {call} #1 .* for rank 3 \(.*has not made the matching call", ranks[0].stderr)


@each_transport
def test_a_message_outlives_a_sender_that_exits_without_a_goodbye(build, processes, transport):
    actions = ["await_signal", "receive:3:100", "receive:3:200"]
    sender = ["send:0:100", "send:0:200", "exit"]
    ranks = start_pair(build, processes, 0, actions, sender, {"GRADWIRE_TRANSPORT": transport})
    ranks[3].wait()
    ranks[0].send_signal(signal.SIGUSR1)
    assert_all_succeed(ranks)
