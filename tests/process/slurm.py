"""A real Slurm on the hosts of a Lab."""

from processes import wait_until

CONFIGURATION = """
ClusterName=lab
SlurmctldHost=node0
SlurmUser=root
AuthType=auth/none
CredType=cred/none
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
StateSaveLocation={folder}/state
SlurmdSpoolDir=/var/spool/slurmd
SlurmctldPidFile={folder}/controller.pid
SlurmdPidFile={folder}/%n.pid
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1,bf_interval=1
MpiParams=ports=12000-12099
GresTypes=gpu
NodeName={nodes} CPUs=16 Gres=gpu:2
PartitionName=all Nodes=ALL Default=YES
"""


class Slurm:
    """Each node has 16 CPUs, and two GPUs that are only files."""

    def __init__(self, lab):
        self.lab = lab
        folder = lab.folder / "slurm"
        (folder / "state").mkdir(parents=True)
        (folder / "slurm.conf").write_text(CONFIGURATION.format(folder=folder, nodes=",".join(lab.names)))
        (folder / "gres.conf").write_text("Name=gpu File=/dev/null\nName=gpu File=/dev/zero\n")
        # No cgroup is used, but slurmd would look for their version, and the hosts have none.
        (folder / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
        self._variables = {"SLURM_CONF": folder / "slurm.conf"}
        daemons = [lab.start("node0", ["/usr/sbin/slurmctld", "-D", "-i"], self._variables)]
        daemons += [lab.start(name, ["/usr/sbin/slurmd", "-D"], self._variables) for name in lab.names]

        def is_ready():
            for daemon in daemons:
                assert daemon.returncode is None, daemon
            return self.run("sinfo", "--noheader", "--format=%T").stdout == "idle\n"

        wait_until(is_ready, "Slurm's nodes")

    def start(self, *command, env=None, cwd=None):
        return self.lab.start("node0", command, self._variables | (env or {}), cwd)

    def run(self, *command, **options):
        return self.start(*command, **options).wait()
