"""`summarize --ray_address` on one node and on two, each with one core of this machine.

python -m benchmarks.cluster MODEL INPUT [summarize's flags]

It prints rows a second, the seconds of the whole command, the driver's peak memory, and whether
each output equals the first.
"""

import argparse
import json
import os
import socket
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path
from typing import Any

from benchmarks import local_cluster, workload


def timed(command: list[str], output: Path) -> dict[str, Any]:
    """The rate leaves out starting up: it runs from the first batch's result to the last one's."""
    journal, ended = output.with_name(f".{output.name}.journal"), threading.Event()
    growth: dict[int, float] = {}  # when the journal first had each size

    def watch() -> None:
        while not ended.wait(0.05):
            try:
                growth.setdefault(journal.stat().st_size, time.monotonic())
            except FileNotFoundError:
                continue

    threading.Thread(target=watch, daemon=True).start()
    try:
        done = workload.measure([*command, f"--output={output}"], output.with_suffix(".log"))
    finally:
        ended.set()
    sizes = [size for size in growth if size > 1000]  # past the job's identity
    rows = output.read_bytes().count(b"\n") * (1 - sizes[0] / sizes[-1])
    rate = rows / (growth[sizes[-1]] - growth[sizes[0]])
    return {"rows_per_second": rate, "seconds": done.seconds, "driver_gb": done.peak_gb}


def main(options: argparse.Namespace, flags: list[str]) -> None:
    os.environ["TF_NUM_INTRAOP_THREADS"] = "1"
    command = [sys.executable, "-m", "tfsumm.summarize", *flags]
    command += [f"--model={options.model}", f"--input={options.input}"]
    with tempfile.TemporaryDirectory() as folder, local_cluster.started() as cluster:
        outputs = []
        for count in map(int, options.nodes.split(",")):
            while len(cluster.list_all_nodes()) < count:
                local_cluster.add_node(cluster)
            outputs.append(Path(folder, f"{count}.jsonl"))
            found = timed(
                [*command, f"--ray_address={cluster.address if count else ''}"], outputs[-1]
            )
            is_same = outputs[-1].read_bytes() == outputs[0].read_bytes()
            print(json.dumps({"nodes": count, **found, "same_as_first": is_same}), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("model")
    parser.add_argument("input")
    parser.add_argument(
        "--nodes", default="0,1,2", help="rising counts; 0 is a run with no cluster"
    )
    arguments = parser.parse_known_args()
    if len(socket.if_nameindex()) > 1:
        again = [sys.executable, "-m", "benchmarks.cluster", *sys.argv[1:]]
        sys.exit(subprocess.call([*local_cluster.ISOLATED, *again]))
    main(*arguments)
