"""Starts tests/nccl/net_driver.cpp, which calls the network plugin as NCCL does."""

import signal

INVALID_USAGE = 5
REMOTE_ERROR = 6


class Ends:
    """The two ends of a connection. `env` is a function of the rank: 0 receives and 1 sends."""

    def __init__(self, build, processes, folder, env, prefix=()):
        self._command = [*prefix, build / "tests/net_driver", build / "lib/libnccl-net-gradwire.so"]
        self._processes, self.handle, self._env = processes, folder / "handle", env

    def start(self, role, memory="host", messages=100, mishap="none"):
        env = {"NCCL_SOCKET_IFNAME": "=lo"} | self._env(int(role == "send"))
        return self._processes.start([*self._command, role, self.handle, memory, messages, mishap], env)

    def assert_moves(self, receiver_memory="host", sender_memory="host"):
        ends = [self.start("receive", receiver_memory), self.start("send", sender_memory)]
        for end in ends:
            assert end.wait().returncode == 0, ends
            assert "moved 100 messages" in end.stdout
        return ends

    def assert_names_the_dead(self, dying, surviving):
        dead, survivor = (
            self.start(dying, messages=10**6, mishap="die"),
            self.start(surviving, messages=10**6),
        )
        assert dead.wait().returncode == -signal.SIGKILL, dead
        assert survivor.wait().returncode == REMOTE_ERROR, survivor
        assert f", pid {dead.pid} broke: " in survivor.stdout

    def assert_refuses_a_long_message(self):
        receiver, sender = self.start("receive", mishap="overflow"), self.start("send", messages=10**6)
        assert receiver.wait().returncode == INVALID_USAGE, receiver
        assert "bytes, but only 50 were expected" in receiver.stdout
        assert sender.wait().returncode == REMOTE_ERROR, sender
