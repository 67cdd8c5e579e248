"""Trains, summarizes and scores a flagfile as docs/results.md does, and prints that page's rows.

python -m benchmarks.scorecard FLAGFILE [CORPUS ...] [options] [train's flags]

A CORPUS is a folder of splits, or the name of one in $TFSUMM_SHARED/corpora. Every step is one of
the user's own commands, and keeps its result, so the same command resumes. It also writes a sample
for blind reading: fill in its sheet, and give the command again to have it counted.
"""

import argparse
import hashlib
import json
import os
import sys
from pathlib import Path
from typing import Any

from benchmarks import blind, workload
from tfsumm import files
from tfsumm.data.corpus import Corpus, draw
from tfsumm.evaluation import tables
from tfsumm.options import flagfiles
from tfsumm.options.reading import ReadOptions
from tfsumm.options.train_config import TRAIN_GROUPS

PROMPTS = {"mts_dialog": "{section}", "qmsum": "{query}"}
PAIRS = 200
HEADER = ["Corpus", "System", "Rows", "ROUGE-1 / 2 / Lsum", "Length", "Sound", "Minutes", "GB"]


class Card:
    """One flagfile on one corpus. Its folder is named for the flags that it trains with."""

    def __init__(self, corpus: Path, options: argparse.Namespace, more: list[str]) -> None:
        self.corpus, self.options = Corpus(str(corpus), ReadOptions()), options
        self.name = " ".join([options.flagfile, *more])
        self.flags = [f"--flagfile={options.flagfile}", f"--target={corpus.absolute()}"]
        if sum(1 for _ in self.corpus.pairs("train")) > PAIRS:
            self.flags.append(f"--target_size={PAIRS}")
        if corpus.name in PROMPTS:
            self.flags.append(f"--prompt={PROMPTS[corpus.name]}")
        self.flags += more
        given = json.dumps(flagfiles.parse(self.flags, TRAIN_GROUPS), sort_keys=True)
        digest = hashlib.sha256(given.encode()).hexdigest()[:6]
        self.folder = (
            options.folder.absolute() / f"{corpus.name}-{Path(options.flagfile).stem}-{digest}"
        )
        self.folder.mkdir(parents=True, exist_ok=True)

    def rows(self) -> list[list[Any]]:
        options, cost = self.options, self.trained()
        scored, sample = self.drawn(options.rows), self.drawn(options.read)
        ours = self.summarized(scored, "none")
        systems = {"plain": ours}
        if options.checked:
            systems["checked"] = self.summarized(sample, "")
        sound = self.sound(sample, systems)
        lines = [[self.name, *self.scores(scored, ours), sound.get("plain"), *cost]]
        if options.checked:
            scores = self.scores(sample, systems["checked"])
            lines.append([f"{self.name}, checked", *scores, sound.get("checked"), None, None])
        if options.peer:
            from benchmarks import matched_peer

            theirs = matched_peer.summarized(self.flags, scored, self.folder / "peer")
            lines.append(["The matched peer", *self.scores(scored, theirs), None, None, None])
        return [[self.corpus.name, *line] for line in lines]

    def trained(self) -> list[str | None]:
        """Its minutes and gigabytes. A run that was stopped and resumed has neither."""
        path, run = self.folder / "cost.json", self.folder / "run"
        if not path.is_file():
            is_whole = not run.exists()
            done = self.command("train", *self.flags, f"--run_dir={run}")
            cost = [f"{done.seconds / 60:.0f}", f"{done.peak_gb:.1f}"] if is_whole else [None] * 2
            files.write_text(self.folder / "report.txt", done.output)
            files.write_json(path, cost)
        return files.read_json(path)

    def drawn(self, count: int) -> Path:
        """A fixed draw of the split. A smaller one lies inside a larger one."""
        rows = draw(self.corpus.pairs(self.options.split, cells=True), count, 0)
        path = self.folder / f"{self.options.split}-{len(rows)}.jsonl"
        files.write_text(path, "".join(json.dumps(dict(row.cells)) + "\n" for row in rows))
        return path

    def summarized(self, rows: Path, checker: str) -> Path:
        path = rows.with_name(f"{rows.stem}-{'plain' if checker == 'none' else 'checked'}.jsonl")
        if not path.is_file():
            places = [f"--model={self.folder / 'run'}", f"--input={rows}", f"--output={path}"]
            self.command("summarize", *places, f"--checker={checker}")
        return path

    def scores(self, rows: Path, summaries: Path) -> list[Any]:
        done = self.command("evaluate", f"--data={rows}", f"--predictions={summaries}", "--json")
        (found,) = json.loads(done.output)["corpora"]
        return [found["count"], tables.rouge_triple(found), found["length_ratio"]]

    def sound(self, sample: Path, systems: dict[str, Path]) -> dict[str, str]:
        """How many of each system's sample are sound, once its sheet has been filled in."""
        rows, sheet = blind.by_id(sample), self.folder / f"{sample.stem}-sheet.txt"
        outputs = blind.of_rows(rows, systems)
        verdicts = blind.read_or_write(sheet, rows, outputs)
        return {name: f"{blind.sound(own)} of {len(own)}" for name, own in verdicts.items()}

    def command(self, name: str, *flags: str) -> workload.Finished:
        line = [sys.executable, "-m", f"tfsumm.{name}", *flags]
        return workload.measure(line, self.folder / f"{name}.log")


def main(options: argparse.Namespace, more: list[str]) -> None:
    shared, lines = Path(os.environ.get("TFSUMM_SHARED", ""), "corpora"), []
    for corpus in options.corpora or [Path("dialogsum")]:
        lines += Card(corpus if corpus.exists() else shared / corpus, options, more).rows()
    print(tables.table(HEADER, lines))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter, allow_abbrev=False
    )
    parser.add_argument("flagfile")
    parser.add_argument("corpora", nargs="*", type=Path, metavar="CORPUS")
    parser.add_argument("--folder", type=Path, default=Path("runs/scorecard"))
    parser.add_argument("--split", default="test", help="choose settings on validation")
    parser.add_argument("--rows", type=int, default=1000, help="rows that are scored")
    parser.add_argument("--read", type=int, default=60, help="rows for blind reading")
    parser.add_argument("--checked", action="store_true", help="also read the checker's choices")
    parser.add_argument("--peer", action="store_true", help="also train transformers with LoRA")
    main(*parser.parse_known_args())
