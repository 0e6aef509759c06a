"""A Ray cluster of three nodes on this host, which starts as little as it can."""

import os
import socket
import time
from pathlib import Path
from unittest import mock

import ray
from ray import _raylet
from ray._private import node, services
from ray.cluster_utils import Cluster
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

# Ray only counts these, so they may be more than the host has.
CPUS = {"head": 4, "a": 4, "b": 4}
STORE_BYTES = 200 << 20

SYSTEM_CONFIG = {
    "enable_worker_prestart": False,
    "prestart_worker_first_driver": False,
    "enable_metrics_collection": False,
    "task_events_report_interval_ms": 0,
    # A dead node refuses at once, so the long timeout only spares one that is busy.
    "health_check_initial_delay_ms": 0,
    "health_check_period_ms": 100,
    "health_check_failure_threshold": 3,
    "health_check_timeout_ms": 10_000,
    # Other programs' use of memory must not get a worker killed.
    "memory_monitor_refresh_ms": 0,
}


def interfaces():
    return [name for _, name in socket.if_nameindex()]


def without_metrics_agent(command, *args, start=services.start_ray_process, **options):
    """Gives a raylet an agent that does nothing, and says for it that it has no ports."""
    if command[0] == services.RAYLET_EXECUTABLE:
        flags = dict(part.split("=", 1) for part in command if "=" in part)
        for port in ("METRICS_AGENT", "METRICS_EXPORT", "DASHBOARD_AGENT_LISTEN"):
            name = getattr(_raylet, f"{port}_PORT_NAME")
            _raylet.persist_port(flags["--session_dir"], flags["--node_id"], name, -1)
        command = [*command, '--dashboard_agent_command=sh -c "exec sleep infinity"']
    return start(command, *args, **options)


class LocalCluster:
    """Starts the nodes "head", "a" and "b", and connects this process to the head.

    What workers print is shown only with `logs`, which costs another process.
    """

    def __init__(self, logs=False, **system_config):
        if "INFEED_OFFLINE_RAY" not in os.environ or interfaces() != ["lo"]:
            raise RuntimeError("Ray may start only under scripts/offline_ray.sh.")
        self._cluster = Cluster()
        self._nodes = {}
        # Ray has no option to leave out the dashboard's process, which only reports usage here.
        with mock.patch.object(node.Node, "start_api_server"):
            self._start(
                "head",
                include_dashboard=False,
                include_log_monitor=logs,
                no_monitor=True,
                _system_config=SYSTEM_CONFIG | system_config,
            )
        self.restore()
        self.connect()

    @property
    def address(self):
        return self._cluster.address

    def connect(self, **options):
        """Makes this process a new job, with these options of `ray.init`."""
        ray.shutdown()
        ray.init(address=self.address, **options)

    def node_id(self, name):
        return self._nodes[name].node_id

    def on(self, name):
        """The `scheduling_strategy` that puts an actor on this node."""
        return NodeAffinitySchedulingStrategy(self.node_id(name), soft=False)

    def kill(self, name, wait=True):
        """Kills node "a" or "b" without warning, and waits until Ray counts it as dead."""
        killed = self._nodes.pop(name)
        self._cluster.remove_node(killed, allow_graceful=False)
        deadline = time.monotonic() + 60
        while wait and any(n["Alive"] and n["NodeID"] == killed.node_id for n in ray.nodes()):
            assert time.monotonic() < deadline, f"Ray has not noticed that {name} died."
            time.sleep(0.02)

    def restore(self):
        """Starts a new node, with a new id, for each that was killed."""
        for name in CPUS:
            if name not in self._nodes:
                self._start(name)

    def spills(self):
        """The nodes' log lines about writing to disk. The files go when their objects do."""
        logs = Path(self._nodes["head"].get_logs_dir_path()).glob("raylet*.out")
        lines = (line for log in logs for line in log.read_text(errors="replace").splitlines())
        return [line for line in lines if ":info_message:Spilled " in line]

    def close(self):
        ray.shutdown()
        for name in sorted(self._nodes, key="head".__eq__):
            self._cluster.remove_node(self._nodes.pop(name), allow_graceful=False)
        self._cluster.shutdown()

    def _start(self, name, **options):
        with mock.patch.object(services, "start_ray_process", without_metrics_agent):
            self._nodes[name] = self._cluster.add_node(
                num_cpus=CPUS[name],
                resources={f"node_{name}": 1000},
                object_store_memory=STORE_BYTES,
                **options,
            )
