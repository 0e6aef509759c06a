import os
import socket

import pytest

ray = pytest.importorskip("ray")


def test_a_worker_has_only_loopback_and_reports_nothing(cluster):
    @ray.remote(scheduling_strategy=cluster.on("a"))
    def look():
        from ray._common.usage import usage_lib

        names = [name for _, name in socket.if_nameindex()]
        no_probes = os.path.exists(os.path.expanduser("~/ray_bootstrap_config.yaml"))
        return names, usage_lib.usage_stats_enabled(), no_probes

    assert ray.get(look.remote(), timeout=120) == (["lo"], False, True)
    assert [n["NodeManagerAddress"] for n in ray.nodes() if n["Alive"]] == ["127.0.0.1"] * 3
