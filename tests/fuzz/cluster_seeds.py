"""What launchers and Hadoop say, in small forms that each target accepts."""

from file_seeds import as_json, joined


def variables(text):
    return "\n".join(text.split()).encode()


def properties(values, more=""):
    items = (
        f"<property><name>{name}</name><value>{value}</value></property>" for name, value in values.items()
    )
    return f"<configuration>{''.join(items)}{more}</configuration>".encode()


def with_lengths(*texts):
    return b"".join(bytes([len(text)]) + text for text in texts)


def field(number, content):
    return bytes([number << 3 | 2]) + with_lengths(content)


MASTER = "MASTER_ADDR=head MASTER_PORT=29500 "
STEP = "SLURM_JOB_ID=7 SLURM_STEP_ID=2 SLURM_STEP_NUM_TASKS=4 SLURM_PROCID=3 SLURM_LOCALID=1 "
CONTAINER = "CONTAINER_ID=container_e17_1410901177871_0001_02_000005 "
CLUSTER = '{"chief":["c:4"],"worker":["w0:1","[::1]:2"],"ps":["p0:3"]}'
LAUNCHERS = [
    MASTER + "RANK=1 WORLD_SIZE=2 LOCAL_RANK=1 TORCHELASTIC_RUN_ID=a TORCHELASTIC_ERROR_FILE=a/attempt_0",
    "RANK=0 WORLD_SIZE=2 INIT_METHOD=tcp://head:1 " + CONTAINER,
    STEP
    + "SLURM_STEP_NODELIST=n[08-10,15],r[0-1]b[0-1] SLURM_STEP_RESV_PORTS=12000-12003 GRADWIRE_SERVERS=1",
    "OMPI_COMM_WORLD_RANK=4 OMPI_COMM_WORLD_SIZE=6 OMPI_COMM_WORLD_LOCAL_SIZE=3 PMIX_NAMESPACE=15",
    "PMI_RANK=3 PMI_SIZE=4 MPI_LOCALRANKID=0 MPI_LOCALNRANKS=1",
    "PET_NNODES=3 PET_NODE_RANK=2 PET_NPROC_PER_NODE=1 PET_MASTER_ADDR=j PET_MASTER_PORT=2 JOB_UID=u",
    MASTER + "JOB_COMPLETION_INDEX=1 WORLD_SIZE=2",
    f'TF_CONFIG={{"cluster":{CLUSTER},"task":{{"type":"worker","index":1}}}}',
    f"TF_CLUSTER_DEF={CLUSTER} TF_ROLE=ps TF_INDEX=0",
    "DMLC_ROLE=server DMLC_SERVER_ID=1 DMLC_NUM_WORKER=3 DMLC_NUM_SERVER=2 "
    "DMLC_PS_ROOT_URI=a DMLC_PS_ROOT_PORT=9",
    "DMLC_NUM_WORKER=3 DMLC_TASK_ID=1 DMLC_TRACKER_URI=a DMLC_TRACKER_PORT=9",
    CONTAINER + "YARN_SHELL_ID=1 WORLD_SIZE=2",
]
SETTINGS = [
    "RENDEZVOUS=[::1]:29500 PORTS=20000-20063 PEER_TIMEOUT=500ms STALL_TIMEOUT=1.5h SERVERS=2 REPLICAS=2",
    "RENDEZVOUS=./meet HCA=mlx5_0:1,mlx5_1 GID_INDEX=3 PARTITION_KEY=0x8001 ALGORITHM=ring GPU_DIRECT=off",
]
FEDERATION = {
    "fs.defaultFS": "hdfs://${name}",
    "name": "${env.GW_TEST_UNSET:-a}",
    "dfs.nameservices": "a, b",
    "dfs.ha.namenodes.a": "x,y",
    "dfs.namenode.rpc-address.a.x": "x.invalid:8020",
    "dfs.namenode.http-address.a.x": "0.0.0.0:9870",
    "dfs.namenode.rpc-address.a.y": "y.invalid:8020",
}
TOKEN = (b"id", b"password", b"HDFS_DELEGATION_TOKEN", b"ha-hdfs:cluster")
TOKEN_ENTRY = field(
    1, field(1, b"alias") + field(2, b"".join(field(n + 1, text) for n, text in enumerate(TOKEN)))
)
FILE = {"pathSuffix": "a", "type": "FILE", "length": 4, "modificationTime": 9, "fileId": 7}
STATUS = b"\0" + as_json({"FileStatus": FILE})
MISSING = b"\6" + as_json({"RemoteException": {"exception": "FileNotFoundException", "message": "no"}})
YARN_LOG = b"""\
 INFO Client: Max mem capability of resources in this cluster 1024
 INFO YarnClientImpl: Submitted application application_17_0042
 INFO Client: Got application report from ASM for, appDiagnostics=a
b, appMasterHost=c, yarnAppState=RUNNING, appTrackingUrl=d, appUser=e
"""

CLUSTER_SEEDS = {
    "launcher": [
        *map(variables, LAUNCHERS),
        joined(variables("LIGHTGBM_NUM_MACHINE=2 LIGHTGBM_LOCAL_LISTEN_PORT=70"), b"there 70\r\nhere 70\n"),
    ],
    "settings": [variables(text) for text in SETTINGS],
    "hdfs_url": ["hdfs://cluster:8020/a/./b/../café %".encode()],
    "hadoop_config": [
        properties(FEDERATION),
        joined(
            properties({"dfs.http.policy": "HTTPS_ONLY"}, '<xi:include href="file:1"/>'),
            b'<configuration><property name="fs.default.name" value="hdfs://a:1" final="true"/>'
            b"</configuration>",
        ),
    ],
    "hadoop_tokens": [
        b"HDTS\0\2" + (b"\x8f" + with_lengths(b"alias", *TOKEN)) * 2,
        b"HDTS\1" + with_lengths(TOKEN_ENTRY),
    ],
    "webhdfs_replies": [
        b"\0" + STATUS,
        b"\1\0" + as_json({"FileStatuses": {"FileStatus": [FILE, FILE]}}),
        b"\2" + joined(b'\0{"boolean":false}', STATUS, MISSING),
        b"\3" + joined(STATUS, STATUS),
        b"\4" + joined(b"\1http://data-node.invalid/a", b"\0abcd", STATUS),
    ],
    "yarn_log": [YARN_LOG],
}
