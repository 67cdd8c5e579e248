"""Times what a user waits for. Each wait is a whole process, in processor-seconds on one core.

python -m benchmarks.waits RUN CORPUS [--only=NAME,...] [--code=CLONE] [--train=FLAGFILE]

RUN is a trained run that has a checker, and CORPUS a folder of splits. The short and the long
document are the median and the longest of its test split. To compare two commits side by side,
give this the other's clone as --code, and a RUN that the older one can open.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import psutil

from tfsumm.data.corpus import Corpus, draw
from tfsumm.options.reading import ReadOptions
from tfsumm.serving.client import Connection

_JOB_ROWS, _LONGEST_START = 40, 400
Timings = Iterator[tuple[str, float]]


class Waits:
    """Each public method yields the name and the seconds of one or more waits."""

    def __init__(self, options: argparse.Namespace, folder: Path) -> None:
        self._options, self._folder = options, folder
        self._model = f"--model={options.run.absolute()}"
        pairs = list(Corpus(str(options.corpus), ReadOptions()).pairs("test", cells=True))
        by_length = sorted(pairs, key=lambda row: len(row.article))
        self._rows = {"short": [by_length[len(pairs) // 2]], "long": by_length[-1:]}
        self._rows["job"] = draw(pairs, _JOB_ROWS, 0)
        for name, rows in self._rows.items():
            lines = (json.dumps(dict(row.cells)) + "\n" for row in rows)
            (folder / f"{name}.jsonl").write_text("".join(lines))

    def summarize(self) -> Timings:
        for size in ("short", "long"):
            yield f"first summary, {size}", self._summarize(size, "--checker=none")
            yield f"first checked summary, {size}", self._summarize(size)

    def job(self) -> Timings:
        """What one more row adds to a job, which leaves out its start."""
        extra = self._summarize("job") - self._summarize("short")
        yield f"a checked summary in a job of {_JOB_ROWS}", extra / (_JOB_ROWS - 1)

    def check(self) -> Timings:
        checker = "--checker=hf:google/flan-t5-base"
        for size in ("short", "long"):
            yield f"check, {size}", self._command("check", f"--input={self._file(size)}", checker)

    def evaluate(self) -> Timings:
        data = f"--data={self._file('short')}"
        yield "evaluate, short", self._command("evaluate", self._model, data, "--checker=none")

    def load(self) -> Timings:
        program = f"from tfsumm import api; api.load({str(self._options.run.absolute())!r})"
        yield "api.load", self._seconds(self._start("-c", program))

    def serve(self) -> Timings:
        yield from self._served("unchecked", "--checker=none")

    def serve_checked(self) -> Timings:
        yield from self._served("checked", "--checker=hf:google/flan-t5-base")

    def train(self) -> Timings:
        flags = [f"--flagfile={self._options.train}", f"--target={self._options.corpus.absolute()}"]
        flags += ["--target_size=200", f"--run_dir={self._folder / 'run'}"]
        yield f"train, {self._options.train}", self._command("train", *flags)

    def _served(self, name: str, checker: str) -> Timings:
        exports, log = self._folder / name, self._folder / f"{name}.log"
        yield (
            f"export, {name}",
            self._command("export", self._model, f"--export_dir={exports}", checker),
        )
        flags = [f"--model_base_path={exports}", "--port=0", "--rest_api_port=0"]
        server = self._start("-m", "tfsumm.serve", *flags, log=log)
        try:
            while not (address := re.search(r"gRPC on (\S+)\n", log.read_text())):
                if server.poll() is not None or _spent(server) > _LONGEST_START:
                    raise RuntimeError(f"The server did not start: {log.read_text()}")
                time.sleep(0.05)
            connection = Connection(address[1], "tfsumm", _LONGEST_START)
            list(connection.summarize(self._rows["short"], None))
            yield f"server's start to its first answer, {name}", _spent(server)
            while psutil.Process(server.pid).cpu_percent(interval=1) > 20:
                pass  # it is still warming its other signatures
            for size in ("short", "long"):
                before = _spent(server)
                list(connection.summarize(self._rows[size], None))
                yield f"a gRPC call, {name}, {size}", _spent(server) - before
        finally:
            server.terminate()
            server.wait()

    def _file(self, size: str) -> Path:
        return self._folder / f"{size}.jsonl"

    def _summarize(self, size: str, *flags: str) -> float:
        return self._command("summarize", self._model, f"--input={self._file(size)}", *flags)

    def _command(self, name: str, *flags: str) -> float:
        return self._seconds(self._start("-m", f"tfsumm.{name}", *flags))

    def _start(self, *arguments: str, log: Path | None = None) -> subprocess.Popen:
        with (log or self._folder / "last.log").open("w") as output:
            line = [sys.executable, *arguments]
            return subprocess.Popen(line, cwd=self._options.code, stdout=output, stderr=output)

    def _seconds(self, process: subprocess.Popen) -> float:
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            raise RuntimeError((self._folder / "last.log").read_text())
        return usage.ru_utime + usage.ru_stime


def _spent(process: subprocess.Popen) -> float:
    return sum(psutil.Process(process.pid).cpu_times()[:2])


def main(options: argparse.Namespace) -> None:
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    usual = "summarize,job,check,evaluate,load,serve,serve_checked" + ",train" * bool(options.train)
    with tempfile.TemporaryDirectory(dir=options.run.parent) as folder:
        waits = Waits(options, Path(folder).absolute())
        for name in (options.only or usual).split(","):
            timings: Callable[[], Timings] = getattr(waits, name)
            for wait, seconds in timings():
                print(f"| {wait} | {seconds:.1f} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("run", type=Path)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--only", help="the methods of Waits to run")
    parser.add_argument("--code", type=Path, default=Path(), help="the clone that is timed")
    parser.add_argument("--train", metavar="FLAGFILE", help="also time a run on 200 pairs")
    main(parser.parse_args())
