"""Jobs with parameter servers, whose processes a test can signal one by one. It loads without NumPy."""

import json
from dataclasses import dataclass

from processes import TIMEOUT


@dataclass
class ServedJob:
    workers: list
    servers: list

    def wait(self, timeout=TIMEOUT):
        for process in self.workers + self.servers:
            process.wait(timeout)
        return self

    def summary(self, timeout=TIMEOUT):
        """The final JSON line, once all have ended well."""
        for process in self.wait(timeout).workers + self.servers:
            assert process.returncode == 0, self
        return json.loads(self.workers[0].stdout.splitlines()[-1])


def start_job(processes, command, workers, servers, env=None):
    started = processes.start_ranks(command, workers, env, servers=servers)
    return ServedJob(started[:workers], started[workers:])


def wait_for_epochs(process, count, timeout=TIMEOUT):
    """Waits until rank 0 has reported so many more."""
    process.wait_for_output(f"epoch {process.stderr.count(': train loss') + count}: ", timeout)


def table_folder(out):
    return out / "tables/embedding.weight"


def table_of(out):
    """The keys, rows and optimizer state of a run's table, sorted by key. Empty if it has no rows."""
    import numpy as np
    from safetensors.numpy import load_file

    parts = [load_file(file) for file in table_folder(out).glob("part-*.safetensors")]
    if not any(len(part["keys"]) for part in parts):
        return {}
    names = [name for name in parts[0] if not name.startswith("candidate_")]
    table = {name: np.concatenate([part[name] for part in parts]) for name in names}
    table["keys"] = table["keys"].view(np.int64)
    order = np.argsort(table["keys"])
    return {name: values[order] for name, values in table.items()}
