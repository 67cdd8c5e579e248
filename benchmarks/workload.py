"""Made-up text of a given shape, and measuring a child process."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parent.parent
VOCABULARY, BATCH, ARTICLE, SUMMARY, BEAM = 50_000, 16, 400, 60, 4


def pairs(count: int, article: int = ARTICLE, summary: int = SUMMARY) -> Iterator[tuple[str, str]]:
    """Words follow Zipf's law, and a few are unknown. A summary is `summary` steps, with STOP."""
    random = np.random.default_rng(0)
    for _ in range(count):
        ranks = ((1.2 * VOCABULARY) ** random.random(article)).astype(int)
        words = [f"w{rank}" for rank in ranks.tolist()]
        yield " ".join(words), " ".join(words[: summary - 1])


def write_corpus(folder: Path, count: int, article: int = ARTICLE, summary: int = SUMMARY) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    for split, rows in (("train", count), ("validation", 4)):
        with (folder / f"{split}.jsonl").open("w") as file:
            for text, gist in pairs(rows, article, summary):
                file.write(json.dumps({"article": text, "summary": gist}) + "\n")
    return folder


@dataclass(frozen=True)
class Finished:
    output: str
    errors: str
    seconds: float
    peak_gb: float


def measure(command: Sequence[object], log: Path) -> Finished:
    """Runs `command` from the project's root. Its standard error goes to `log`."""
    began = time.perf_counter()
    with log.open("w") as errors:
        process = subprocess.Popen(
            list(map(str, command)), stdout=subprocess.PIPE, stderr=errors, text=True, cwd=ROOT
        )
    assert process.stdout
    output = process.stdout.read()
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise RuntimeError(f"{command} failed:\n{log.read_text()[-3000:]}")
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Finished(output, log.read_text(), time.perf_counter() - began, peak / 1e9)
