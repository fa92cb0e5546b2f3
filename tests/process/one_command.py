"""The training command that every launcher's test runs unchanged, and the model that it must give."""

import json

from processes import wait_until
from safetensors.numpy import load_file
from training import assert_same_weights, saved_step, train, write_pictures

FLAGS = ["--batch", 24, "--optimizer", "sgd", "--lr", 0.02, "--decay", "none", "--threads", 1]


def summaries_in(output):
    return [json.loads(line) for line in output.splitlines() if line.startswith("{")]


class Training:
    """An endless one runs until it is told to stop, so that a test can interrupt it at leisure."""

    def __init__(self, build, processes, folder, endless=False):
        self._build, self._processes, self._folder = build, processes, folder
        self._flags = [*FLAGS, "--reproducible", "--micro-batch", 4] if endless else FLAGS
        self._data = write_pictures(folder / "data", side=10)
        self._steps = None if endless else 12
        self.out = folder / "run"
        self.command = self._command(self.out, self._steps or 10**7)

    def _command(self, out, steps):
        return train(self._build, self._data, out, *self._flags, "--steps", steps, model="mlp")

    def wait_for_checkpoint(self):
        """Returns the step of the next one."""
        before = saved_step(self.out)
        wait_until(lambda: saved_step(self.out) > before, "a checkpoint")
        return saved_step(self.out)

    def check(self, output, workers):
        """That was one job of so many workers, and its model is that of one worker."""
        summaries = summaries_in(output)
        assert [summary["workers"] for summary in summaries] == [workers], output
        steps = self._steps or summaries[0]["steps"]
        alone = self._processes.run(self._command(self._folder / "alone", steps))
        assert alone.returncode == 0, alone
        weights, expected = (
            load_file(out / "model.safetensors") for out in (self.out, self._folder / "alone")
        )
        assert_same_weights(weights, expected, 1e-5)

    def check_all(self, processes, workers):
        for process in processes:
            assert process.wait().returncode == 0, process
        self.check("".join(process.stdout for process in processes), workers)


def resumed_step(output):
    """After which step the job has last resumed, or 0."""
    steps = [line.split()[-1] for line in output.splitlines() if "resuming after step" in line]
    return int(steps[-1]) if steps else 0
