"""The ready manifest, on a stand-in that runs its pods and on a real control plane that runs none."""

import json
import os
import signal
from pathlib import Path

import pytest
from kubelet import MANIFEST, environment_of, name_of, pod_of, read_manifest
from lab import Lab
from networking import needs_namespaces
from one_command import Training, resumed_step
from pages import example
from processes import wait_until

pytestmark = needs_namespaces

SECRETS = {"train": {"secret": "0123456789abcdef"}}
CONTROL_PLANE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "gradwire/kubernetes/bin"


class IndexedJob:
    """The manifest's pods, each on a host of its own, with the arguments of `training`."""

    def __init__(self, processes, folder, training):
        self._objects, self._training = read_manifest(), training
        self.size = self._objects["Job"]["spec"]["completions"]
        self._lab = Lab(processes, folder / "lab", hosts=self.size)

    def start(self, index, host, uid="first"):
        pod = pod_of(self._objects["Job"], uid, index)
        assert pod["spec"]["containers"][0]["command"] == ["gradwire", "train"]
        return self._lab.start(f"node{host}", self._training.command, environment_of(pod, SECRETS))

    def publish(self, index, host):
        self._lab.set_name(
            name_of(pod_of(self._objects["Job"], "", index), self._objects["Service"]), f"node{host}"
        )


def test_pods_wait_for_a_name_that_resolves_late(build, processes, tmp_path):
    training = Training(build, processes, tmp_path)
    job = IndexedJob(processes, tmp_path, training)
    pods = [job.start(index, host=index) for index in range(job.size)]
    with pytest.raises(AssertionError, match="still running"):
        pods[0].wait(timeout=1)
    job.publish(0, host=0)
    training.check_all(pods, workers=job.size)
    assert not any("warning" in pod.stderr for pod in pods)


def test_replaced_pods_go_on_at_other_addresses_and_another_job_is_refused(build, processes, tmp_path):
    training = Training(build, processes, tmp_path, endless=True)
    job = IndexedJob(processes, tmp_path, training)
    job.publish(0, host=0)
    pods = [job.start(index, host=index) for index in range(job.size)]
    saved = training.wait_for_checkpoint()
    pods[0].kill()
    assert all(pod.wait().returncode != 0 for pod in pods)

    # For a while the name still means the old address, which another pod now has.
    pods = [job.start(index, host=(index + 1) % job.size) for index in range(job.size)]
    with pytest.raises(AssertionError, match="still running"):
        pods[0].wait(timeout=0.5)
    job.publish(0, host=1)
    assert wait_until(lambda: resumed_step(pods[0].stderr) or pods[0].returncode, "the restart") >= saved, (
        pods[0]
    )
    training.wait_for_checkpoint()
    os.killpg(pods[1].pid, signal.SIGTERM)
    training.check(pods[0].wait().stdout, workers=job.size)

    others = [job.start(index, host=(index + 1) % job.size, uid="second") for index in range(job.size)]
    assert all(pod.wait().returncode == 1 and "holds another run's" in pod.stderr for pod in others), others


@pytest.mark.long
@pytest.mark.skipif(not CONTROL_PLANE.exists(), reason="needs Kubernetes, which ./dev test --all installs")
def test_a_real_control_plane_takes_the_manifest_and_makes_the_stand_ins_pods(processes, tmp_path):
    lab = Lab(processes, tmp_path / "lab", hosts=1)
    key, tokens, config = tmp_path / "key.pem", tmp_path / "tokens.csv", tmp_path / "kubeconfig"
    assert processes.run(["openssl", "genrsa", "-out", key]).returncode == 0
    tokens.write_text("token,tester,1,system:masters\n")
    cluster = {"server": "https://127.0.0.1:6443", "insecure-skip-tls-verify": True}
    config.write_text(
        json.dumps(
            {
                "clusters": [{"name": "lab", "cluster": cluster}],
                "users": [{"name": "tester", "user": {"token": "token"}}],
                "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "tester"}}],
                "current-context": "lab",
            }
        )
    )

    def start(program, *flags):
        return lab.start("node0", [CONTROL_PLANE / program, *flags], {"HOME": tmp_path}, cwd=tmp_path)

    def kubectl(*words):
        return start("kubectl", f"--kubeconfig={config}", *words).wait()

    start("etcd", "--unsafe-no-fsync")
    server = start(
        "kube-apiserver",
        "--etcd-servers=http://127.0.0.1:2379",
        f"--advertise-address={lab.addresses['node0']}",
        f"--cert-dir={tmp_path}",
        f"--token-auth-file={tokens}",
        f"--service-account-key-file={key}",
        f"--service-account-signing-key-file={key}",
        "--service-account-issuer=lab",
    )
    wait_until(lambda: server.returncode or kubectl("get", "--raw=/readyz").returncode == 0, "the API server")
    assert server.returncode is None, server
    start(
        "kube-controller-manager",
        f"--kubeconfig={config}",
        "--leader-elect=false",
        "--controllers=job,serviceaccount",
    )
    wait_until(lambda: kubectl("get", "serviceaccount", "default").returncode == 0, "the controllers")

    applied = kubectl("apply", "--validate=strict", "--warnings-as-errors", "--filename", MANIFEST)
    assert applied.returncode == 0, applied

    *commands, _logs = example("kubernetes.md", "sh").commands
    as_a_user = {"KUBECONFIG": config, "HOME": tmp_path, "PATH": f"{CONTROL_PLANE}:{os.environ['PATH']}"}
    shell = lab.run("node0", ["bash", "-ec", "\n".join(commands)], as_a_user, cwd=MANIFEST.parents[2])
    assert shell.returncode == 0, shell

    def get(*words):
        return json.loads(kubectl("get", *words, "--output=json").stdout)

    job, service = get("job", "train"), get("service", "train")
    size = job["spec"]["completions"]
    wait_until(lambda: len(get("pods")["items"]) == size, "the pods")
    real = get("pods")["items"]
    pretended = [pod_of(read_manifest()["Job"], job["metadata"]["uid"], index) for index in range(size)]
    assert {name_of(pod, service): environment_of(pod, SECRETS) for pod in real} == {
        name_of(pod, service): environment_of(pod, SECRETS) for pod in pretended
    }
