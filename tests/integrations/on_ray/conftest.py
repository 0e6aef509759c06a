import os

import pytest


@pytest.fixture(scope="session", autouse=True)
def shared_cluster():
    if "INFEED_OFFLINE_RAY" not in os.environ:
        pytest.skip("Tests with Ray run only under scripts/offline_ray.sh.")
    from ray_cluster import LocalCluster

    cluster = LocalCluster()
    yield cluster
    cluster.close()


@pytest.fixture
def cluster(shared_cluster):
    """The one cluster, with all its nodes. A test need not bring back those that it kills."""
    shared_cluster.restore()
    return shared_cluster
