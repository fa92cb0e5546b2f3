"""How NCCL runs on a single GPU: ranks that it takes for hosts may share one, and talk through the plugin."""

OWN_HOST = ("/bin/sh", "-c", 'NCCL_HOSTID="gpu-check-$RANK" exec "$@"', "sh")
OVER_LOOPBACK = {"GRADWIRE_TRANSPORT": "tcp", "NCCL_SOCKET_IFNAME": "lo"}
WHY_NOT_REHEARSED = "the stand-in for NCCL does not join processes"
