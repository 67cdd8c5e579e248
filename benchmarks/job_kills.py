"""Kills `summarize` at random moments, and compares what it ends with to an unbroken run's file.

python -m benchmarks.job_kills MODEL CORPUS [--rows=12000] [--kills=20]

The kills are dealt among JSON Lines, CSV, Parquet and .xlsx.
"""

import argparse
import itertools
import json
import random
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import openpyxl

from benchmarks import workload
from tfsumm import files
from tfsumm.data.corpus import Corpus
from tfsumm.options.reading import ReadOptions

KINDS = ("jsonl", "csv", "parquet", "xlsx")
_BATCH = 32


def contents(path: Path) -> Any:
    """A workbook holds the time at which it was written."""
    if path.suffix == ".xlsx":
        return list(openpyxl.load_workbook(path).worksheets[0].values)
    return path.read_bytes()


def main(options: argparse.Namespace, scratch: Path) -> bool:
    rows = itertools.islice(Corpus(options.corpus, ReadOptions()).rows("train"), options.rows)
    lines = (json.dumps({"id": row.id, "article": row.article}) for row in rows)
    files.write_text(scratch / "in.jsonl", "\n".join(lines))
    job = [sys.executable, "-m", "tfsumm.summarize", f"--model={options.model}"]
    job += [f"--input={scratch / 'in.jsonl'}", f"--batch_size={_BATCH}"]
    dice, each, all_same = random.Random(0), options.kills // len(KINDS), True
    for kind in KINDS:
        whole, broken = scratch / f"whole.{kind}", scratch / f"broken.{kind}"
        journal, landed = scratch / f".broken.{kind}.journal", 0
        workload.measure([*job, f"--output={whole}"], scratch / "log")
        for batches in sorted(dice.sample(range(1, options.rows // _BATCH - 10), each)):
            with subprocess.Popen([*job, f"--output={broken}"], stderr=subprocess.DEVNULL) as run:
                while run.poll() is None and not (
                    journal.exists() and journal.read_bytes().count(b"\n") > batches
                ):
                    time.sleep(0.1)
                time.sleep(dice.uniform(0, 0.1))
                run.send_signal(dice.choice([signal.SIGKILL, signal.SIGTERM]))
            landed += run.returncode != 0
        workload.measure([*job, f"--output={broken}"], scratch / "log")
        is_same = contents(broken) == contents(whole)
        print(json.dumps({"kind": kind, "kills": landed, "identical": is_same}), flush=True)
        all_same &= is_same and landed == each
    return all_same


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("corpus")
    parser.add_argument("--rows", type=int, default=12_000)
    parser.add_argument("--kills", type=int, default=20)
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(0 if main(parser.parse_args(), Path(folder)) else 1)
