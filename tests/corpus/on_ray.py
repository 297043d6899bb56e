"""Runs the pickled pipeline that is named first under datatrove's Ray executor, all on loopback.

Left to itself Ray finds its address by connecting a socket to a public one, and asks cloud
metadata services where it runs: for a TPU's type, and from its API server, which it starts even
with the dashboard and usage statistics off. This turns each of those off.
"""

import os
import pickle
import sys
import tempfile
from pathlib import Path
from unittest import mock

if __name__ == "__main__":
    os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # On Linux too, this means loopback.
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    import ray
    from datatrove.executor import RayPipelineExecutor
    from ray._private import ray_constants
    from ray._private.node import Node

    assert not ray_constants.ENABLE_RAY_CLUSTER
    # A socket's path must be short, which a test's own folder is not.
    with tempfile.TemporaryDirectory() as folder, mock.patch.object(Node, "start_api_server"):
        ray.init(
            "local",
            num_cpus=2,
            num_gpus=0,
            resources={"TPU": 0},
            object_store_memory=100_000_000,
            include_dashboard=False,
            _temp_dir=folder,
        )
        try:
            assert [node["NodeManagerAddress"] for node in ray.nodes()] == ["127.0.0.1"]
            pipeline = pickle.loads(Path(sys.argv[1]).read_bytes())
            RayPipelineExecutor(pipeline, tasks=2, logging_dir="logs", mem_per_cpu_gb=0.2).run()
        finally:
            ray.shutdown()
