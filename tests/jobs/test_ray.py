"""Jobs on a real Ray cluster of two nodes."""

import os
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

from benchmarks import local_cluster
from tests import support
from tfsumm.data import workers

MODEL = str(support.RELEASED / "run")


@pytest.mark.release
def test_two_nodes_one_of_them_killed_write_what_one_machine_writes(tmp_path):
    pytest.importorskip("ray")
    if subprocess.run(["env", *local_cluster.ISOLATED, "true"], capture_output=True).returncode:
        pytest.skip("needs Linux namespaces and iproute2")
    script = "import sys; from tests.jobs.test_ray import on_a_cluster; on_a_cluster(sys.argv[1])"
    done = subprocess.run(
        [*local_cluster.ISOLATED, sys.executable, "-c", script, tmp_path],
        cwd=support.ROOT,
        env=os.environ | {"TF_NUM_INTRAOP_THREADS": "1"},
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, done.stderr[-3000:]


def on_a_cluster(folder):
    from tfsumm.data.rows import Row
    from tfsumm.training.setup.teacher import ModelTeacher, PseudoLabelledRows

    folder, stories = Path(folder), support.stories(120, seed=5)
    job = {"model": MODEL, "input": support.write_rows(folder / "in.jsonl", stories)}
    job, workers._BATCHES_A_WORKER = job | {"batch_size": 2}, 20
    support.run_here("summarize", **job, output=folder / "local.jsonl")
    with local_cluster.started() as cluster:
        _, second = (local_cluster.add_node(cluster) for _ in range(2))
        journal, killed = folder / ".ray.jsonl.journal", []

        def kill_once_busy():
            while not journal.exists() or journal.read_bytes().count(b"\n") < 10:
                time.sleep(0.01)
            cluster.remove_node(second, allow_graceful=False)
            killed.append(journal.exists())

        threading.Thread(target=kill_once_busy, daemon=True).start()
        support.run_here(
            "summarize", **job, output=folder / "ray.jsonl", ray_address=cluster.address
        )
        assert killed == [True]
        assert (folder / "ray.jsonl").read_text() == (folder / "local.jsonl").read_text()

        rows = [Row(n, story["article"]) for n, story in enumerate(stories[:40])]
        teacher = ModelTeacher.trained(MODEL, "target", filters=False)
        local, spread = (
            list(PseudoLabelledRows(teacher, lambda: rows, folder / name, ray_address=address))
            for name, address in (("local", ""), ("spread", cluster.address))
        )
        assert local == spread and len(local) > 30


def node(cores, gigabytes, **more):
    return {"Alive": True, "Resources": {"CPU": cores, "memory": gigabytes * 1e9, **more}}


@pytest.mark.parametrize(
    ("nodes", "parameters", "cores", "gpus", "count"),
    [
        ([node(16, 64), node(4, 16), node(0, 8)], 8e7, 1, None, 20),
        ([node(16, 24), node(16, 24)], 8e8, 4, None, 8),  # memory runs out first
        ([node(16, 64), node(8, 64, GPU=2)], 8e7, 4, 1, 2),
        ([node(16, 64)] * 7 + [node(2, 16, GPU=1)], 8e7, 1, None, 114),
        ([node(2, 1), node(2, 64) | {"Alive": False}], 8e8, 2, None, 1),
    ],
)
def test_a_worker_asks_for_what_its_network_needs(nodes, parameters, cores, gpus, count):
    needs, fitting = workers._resources(nodes, parameters)
    assert (needs["num_cpus"], needs.get("num_gpus"), fitting) == (cores, gpus, count)


@pytest.mark.parametrize(
    ("address", "cause"), [("local", "give the HOST:PORT"), ("127.0.0.1:1", "refused")]
)
def test_an_address_with_no_cluster_is_refused_and_starts_none(address, cause, tmp_path):
    pytest.importorskip("ray")
    rows = support.write_rows(tmp_path / "in.jsonl", support.stories(2))
    done = support.run_here("summarize", model=MODEL, input=rows, ray_address=address, status=2)
    assert cause in done.stderr
    assert os.environ["RAY_task_oom_retries"] == "5"  # noqa: SIM112 - Ray's default is for ever
    assert os.environ["TF_FORCE_GPU_ALLOW_GROWTH"] == "true"
