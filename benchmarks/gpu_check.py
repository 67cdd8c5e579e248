"""Holds a training step and a search on the GPU to those on the CPU, and times all four.

python -m benchmarks.gpu_check [train's flags]

The default is t5_small.cfg on the demo corpus. It exits with 1 if the two disagree, and with 2 if
TensorFlow sees no GPU.
"""

import json
import os
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import workload

_ROWS, _TOLERANCE = 16, 0.02  # a GPU's float32 products keep 10 bits


def probe(scratch: Path, flags: list[str]) -> dict[str, Any]:
    """Runs on whichever device this process sees."""
    from benchmarks.real_probes import untrained
    from tfsumm.decoding.summarizer import Summarizer
    from tfsumm.options import flagfiles
    from tfsumm.options.train_config import TRAIN_GROUPS
    from tfsumm.training.cluster import Cluster
    from tfsumm.training.phases import plan
    from tfsumm.training.trainer import PhaseTrainer

    cluster = Cluster()
    config, prepared = untrained(scratch, flagfiles.parse(flags, TRAIN_GROUPS))
    phase = plan(config, prepared.examples, prepared.start.model_config)[0]
    step = PhaseTrainer(prepared.start, phase, cluster.strategy).take_step
    first = step(0)
    role, rows = list(prepared.validation.items())[-1]
    summarizer, found = Summarizer(prepared.start), list[Any]()

    def search() -> None:
        found[:] = summarizer.summarize(rows[:_ROWS], config.run.style_name(role))

    return {
        "devices": cluster.devices(),
        "loss": first["loss"],
        "gradient_norm": first["gradient_norm"],
        "step_seconds": workload.seconds(lambda: step(1), 3),
        "search_seconds": workload.seconds(search, 1),
        "scores": [each.score for each in found],
        "summaries": [each.text for each in found],
    }


def main(flags: list[str]) -> int:
    results = []
    for name, hidden in (("GPU", {}), ("CPU", {"CUDA_VISIBLE_DEVICES": ""})):
        with tempfile.TemporaryDirectory() as folder:
            command = [sys.executable, "-m", "benchmarks.gpu_check", "--probe", folder, *flags]
            done = workload.measure(command, Path(folder, "log"), dict(os.environ) | hidden)
        results.append(found := json.loads(done.output))
        print(
            "{devices}: loss {loss:.4f}, gradient norm {gradient_norm:.4f}, a step in "
            "{step_seconds:.2f} s, a search in {search_seconds:.2f} s".format(**found)
        )
        if name not in found["devices"]:
            print("TensorFlow sees no GPU: install tfsumm's `gpu` extra")
            return 2
    gpu, cpu = results
    same = sum(a == b for a, b in zip(gpu["summaries"], cpu["summaries"], strict=True))
    print(f"{same} of {len(cpu['summaries'])} summaries are the same; a near tie may go either way")
    keys = ("loss", "gradient_norm", "scores")
    differing = [k for k in keys if not np.allclose(gpu[k], cpu[k], _TOLERANCE, _TOLERANCE)]
    print(f"They DISAGREE in: {', '.join(differing)}" if differing else "They agree")
    return int(bool(differing))


if __name__ == "__main__":
    if sys.argv[1:2] == ["--probe"]:
        print(json.dumps(probe(Path(sys.argv[2]), sys.argv[3:])))
    else:
        sys.exit(main(sys.argv[1:] or ["--flagfile=t5_small.cfg", "--target=demo:stdlib"]))
