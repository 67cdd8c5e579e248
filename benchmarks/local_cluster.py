"""Ray nodes on this machine, with one core each, for tests and benchmarks.

Ray looks outward for its own address, so it is started only in a network of its own that has just
loopback.
"""

import contextlib
import os
import secrets
import socket
from collections.abc import Iterator
from typing import Any

# Put before a command. Whatever that command starts ends with it.
ISOLATED = [
    *("unshare", "--map-root-user", "--net", "--pid", "--mount-proc", "--fork", "--kill-child"),
    *("sh", "-c", 'ip link set lo up && "$@"', "sh"),
]
_NOTICES_A_DEATH_SOON = {"health_check_period_ms": 500, "health_check_initial_delay_ms": 0}


@contextlib.contextmanager
def started() -> Iterator[Any]:
    """A `ray.cluster_utils.Cluster` with no node yet."""
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        raise RuntimeError("Ray may only be started under ISOLATED")
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    os.environ["RAY_AUTH_TOKEN"] = secrets.token_hex(32)  # or Ray writes one into the home folder
    from ray.cluster_utils import Cluster

    cluster = Cluster()
    try:
        yield cluster
    finally:
        cluster.shutdown()


def add_node(cluster: Any) -> Any:
    """Its processes keep to one core, which the node before it does not have."""
    cores = sorted(os.sched_getaffinity(0))
    head = {"include_dashboard": False, "_system_config": _NOTICES_A_DEATH_SOON}
    os.sched_setaffinity(0, {cores[len(cluster.list_all_nodes()) % len(cores)]})
    try:
        own = {} if cluster.head_node else head
        return cluster.add_node(num_cpus=1, object_store_memory=10**8, **own)
    finally:
        os.sched_setaffinity(0, cores)
