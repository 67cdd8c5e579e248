"""Runs a job's batches: in this process, or on a Ray cluster through Ray Data.

A cluster's workers import this module first, so it must not import TensorFlow.
"""

import functools
import itertools
import logging
import os
import pickle
import socket
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Protocol

from tfsumm import runtime
from tfsumm.data.rows import Row
from tfsumm.errors import UserError

log = logging.getLogger(__name__)

# Batches that are handed to the cluster together, for each of its workers. The driver holds no
# more than these, and the workers wait for each other once at the end of them.
_BATCHES_A_WORKER = 64
_BYTES_A_WORKER, _BYTES_A_PARAMETER = 1.2e9, 6
_MOST_WORK = 4e9  # rows times parameters; this much takes a core under a minute
_CORES_A_GPU = 16  # a guess at how many cores do the work of one
_RAY_NAMES = {"CPU": "num_cpus", "GPU": "num_gpus", "memory": "memory"}
_CONNECT_SECONDS = 10
_RETRIES = 5  # a batch that kills every worker, as by its memory, must not be tried for ever

Done = tuple[list[Row], list[Any]]


class Worker(Protocol):
    def identity(self) -> dict[str, Any]:
        """Returns all that a result depends on, each under the name that error messages use."""

    def work(self, rows: list[Row]) -> list[Any]:
        """Returns a result for each row."""

    def parameter_count(self) -> int: ...

    def opener(self) -> Callable[[], "Worker"]:
        """Returns a picklable function that makes the same worker in another process."""


def batch_size(usual: int, parameters: int) -> int:
    """Returns the rows in a batch.

    A kill loses a batch, so a large network takes fewer than the `usual` number.
    """
    return max(1, min(usual, int(_MOST_WORK / max(parameters, 1))))


def results(worker: Worker, batches: Iterable[list[Row]], address: str) -> Iterator[Done]:
    """Yields each batch with its results, in order.

    With no `address`, the work is done in this process.
    """
    if address:
        return _on_cluster(worker, iter(batches), address)
    return ((rows, worker.work(rows)) for rows in batches)


def _on_cluster(worker: Worker, batches: Iterator[list[Row]], address: str) -> Iterator[Done]:
    ray = _connected(address)
    try:
        needs, count = _resources(ray.nodes(), worker.parameter_count())
        log.info("Ray has room for %d workers, each with %d core(s)", count, needs["num_cpus"])
        recipe = pickle.dumps(worker.opener())
        work = functools.partial(_work, recipe, worker.identity(), needs["num_cpus"])
        while stretch := list(itertools.islice(batches, _BATCHES_A_WORKER * count)):
            items = [{"pickled": pickle.dumps(rows)} for rows in stretch]
            # These are tasks and not actors: Ray gives a dead node's task to any other node, where
            # its actor would wait for ever for a free core. `max_calls=0` keeps a GPU's process.
            blocks = ray.data.from_items(items, override_num_blocks=len(items))
            done = blocks.map(work, max_calls=0, max_retries=_RETRIES, **needs)
            for rows, item in zip(stretch, done.iter_rows(), strict=True):
                if isinstance(result := pickle.loads(item["pickled"]), UserError):
                    raise result
                yield rows, result
    except ray.exceptions.RayError as error:
        cause = str(error).strip().splitlines()[-1]
        raise UserError(f"The cluster failed, and what was done is kept: {cause}") from None
    finally:
        ray.shutdown()


def _connected(address: str) -> Any:
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    os.environ.setdefault("RAY_task_oom_retries", str(_RETRIES))
    try:
        import ray.data
    except ImportError:
        raise UserError('--ray_address needs Ray: pip install ".[ray]"') from None
    host, _, port = address.rpartition(":")
    if not (host and port.isdecimal()):  # some other words would make Ray start a cluster itself
        raise UserError(f"--ray_address={address}: give the HOST:PORT that `ray start` printed")
    try:  # Ray itself would try for many minutes
        socket.create_connection((host.strip("[]"), int(port)), _CONNECT_SECONDS).close()
        ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
    except (OSError, OverflowError, RuntimeError) as error:
        raise UserError(f"--ray_address={address}: {error}") from None
    logging.getLogger("ray.data").disabled = True
    context = ray.data.DataContext.get_current()
    context.execution_options.preserve_order = True
    context.enable_progress_bars = context.print_on_execution_start = False
    return ray


def _resources(nodes: list[dict[str, Any]], parameters: int) -> tuple[dict[str, int], int]:
    """Returns the resources that a worker asks Ray for, and how many workers the `nodes` can hold.

    Each kind of node suggests a size of worker, and the size that puts most to work is taken. It
    has one core, unless memory or GPUs run out first.
    """
    offers = [node["Resources"] for node in nodes if node["Alive"] and node["Resources"].get("CPU")]
    if not offers:
        raise UserError("--ray_address: none of the cluster's nodes offers a core")
    needed = _BYTES_A_WORKER + _BYTES_A_PARAMETER * parameters
    memory = int(min(needed, max(offer["memory"] for offer in offers)))
    plans = []
    for offer, gpus in itertools.product(offers, (1, 0)):
        if most := min(offer.get("GPU" if gpus else "CPU", 0), offer["memory"] // memory):
            asked = {"CPU": max(int(offer["CPU"] // most), 1), "GPU": gpus, "memory": memory}
            fitting = (min(o.get(k, 0) // n for k, n in asked.items() if n) for o in offers)
            count = int(sum(fitting))
            work = count * (_CORES_A_GPU if gpus else asked["CPU"])
            plans.append((work, count, {_RAY_NAMES[k]: n for k, n in asked.items() if n}))
    _, count, needs = max(plans, key=lambda plan: plan[:2])
    return needs, count


def _work(recipe: bytes, identity: dict[str, Any], cores: int, item: dict[str, Any]) -> Any:
    """Runs on a node. A user's mistake comes back as a value, as Ray would bury it in traces."""
    try:
        worker, worker_identity = _opened(recipe, cores)
        if differing := [
            name for name, value in identity.items() if worker_identity.get(name) != value
        ]:
            raise UserError(f"{differing[0]} is not the same as on this machine")
        result: Any = worker.work(pickle.loads(item["pickled"]))
    except UserError as error:
        result = UserError(f"On the node {socket.gethostname()}: {error}")
    return {"pickled": pickle.dumps(result)}


@functools.lru_cache(maxsize=1)
def _opened(recipe: bytes, cores: int) -> tuple[Worker, dict[str, Any]]:
    """Opens the worker once for each process, which Ray reuses for many tasks."""
    for kind in ("INTRA", "INTER"):
        os.environ.setdefault(f"TF_NUM_{kind}OP_THREADS", str(cores))
    runtime.start_tensorflow()
    worker = pickle.loads(recipe)()
    return worker, worker.identity()
