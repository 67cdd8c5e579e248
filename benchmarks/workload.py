"""What the benchmarks run on, and how they time it. The peers use it too."""

import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

ROOT = Path(__file__).parent.parent
VOCABULARY, BATCH, ARTICLE, SUMMARY, BEAM = 50_000, 16, 400, 60, 4
CHECKPOINT = "google/flan-t5-small"
# Real articles that are summarized, each summary's tokens, and the pairs that are trained on.
REAL_ARTICLES, REAL_SUMMARY, REAL_PAIRS = 96, 16, 48
_BATCH_SIZES, _SINGLES = (8, 16, 32), 16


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


def real_rows(scratch: Path, split: str) -> list[dict[str, str]]:
    lines = (scratch / "real" / f"{split}.jsonl").read_text().splitlines()
    return list(map(json.loads, lines))


def seconds(work: Callable[[], Any], repeats: int = 5) -> float:
    """The median, after a first call that traces, compiles and warms up."""
    work()
    return statistics.median(_once(work) for _ in range(repeats))


def _once(work: Callable[..., Any], *arguments: Any) -> float:
    began = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - began


def decoding_seconds(rows: list[dict[str, str]], summarize: Callable) -> dict[str, float]:
    """Seconds a document: alone, and in batches sorted by length, of the size that suits best."""
    ordered = sorted(rows, key=lambda row: len(row["article"]))

    def in_batches(size: int) -> float:
        return sum(_once(summarize, ordered[n : n + size]) for n in range(0, len(rows), size))

    summarize(ordered[-max(_BATCH_SIZES) :])
    single = seconds(lambda: [summarize([row]) for row in rows[:_SINGLES]], 3) / _SINGLES
    return {"single": single, "batch": min(map(in_batches, _BATCH_SIZES)) / len(rows)}


@dataclass(frozen=True)
class Finished:
    output: str
    errors: str
    seconds: float
    peak_gb: float


def measure(command: Sequence[object], log: Path, env: dict[str, str] | None = None) -> Finished:
    """Runs `command` from the project's root. Its standard error goes to `log`."""
    began = time.perf_counter()
    with log.open("w") as errors:
        process = subprocess.Popen(
            list(map(str, command)),
            stdout=subprocess.PIPE,
            stderr=errors,
            text=True,
            cwd=ROOT,
            env=env,
        )
    assert process.stdout
    output = process.stdout.read()
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise RuntimeError(f"{command} failed:\n{log.read_text()[-3000:]}")
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Finished(output, log.read_text(), time.perf_counter() - began, peak / 1e9)
