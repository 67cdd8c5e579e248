"""Keeps each system's predictions, and computes its scores over seeds and its paired test against a
baseline.
"""

import hashlib
import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tfsumm import files
from tfsumm.data.rows import Row
from tfsumm.evaluation import metrics, paired
from tfsumm.evaluation.metrics import REPORTED

Texts = Sequence[Sequence[Sequence[str]]]  # by run, by corpus and by row


def slug(name: str) -> str:
    """Makes a name safe for a file name. Different names stay different."""
    plain = re.sub(r"[^a-z0-9.=]+", "_", name.lower()).strip("_")[:60]
    digest = hashlib.sha256(files.encoded(name)).hexdigest()[:4]
    return plain if plain == name else f"{plain}_{digest}"


def keep_predictions(
    folder: Path,
    runs: list[dict[str, Any]],
    texts: Texts,
    rows: Sequence[Sequence[Row]],
    allowed: int,
) -> None:
    """Writes files that `evaluate --predictions` takes, and names each in its run's results."""
    for run, run_texts in zip(runs, texts, strict=True):
        system = [run["experiment"], slug(run["name"])]
        system += [f"{key}={run[key]}" for key in ("seed", "target_size") if run.get(key)]
        for number, corpus in enumerate(run["corpora"]):
            name = f"{number + 1}-{slug(corpus['name'])}.jsonl"
            path = Path("predictions", "-".join(system), name)
            pairs = zip(rows[number], run_texts[number], strict=True)
            records = ({"id": row.id, "summary": text} for row, text in pairs)
            lines = (json.dumps(record, ensure_ascii=False) + "\n" for record in records)
            files.write_text(folder / path, "".join(lines), allowed)
            corpus["predictions"] = str(path)


def over_seeds(
    runs: list[dict[str, Any]], texts: Texts, rows: Sequence[Sequence[Row]], against: str
) -> list[dict[str, Any]]:
    """Returns a line for each system and corpus, with one number in each field.

    A row's score is its mean over the seeds, so the test tells whether other rows would agree.
    Whether other seeds would is what the standard deviation tells.
    """
    by_system: dict[tuple[str, str], list[int]] = {}
    for number, run in enumerate(runs):
        if run["experiment"] != "curve":
            by_system.setdefault((run["experiment"], run["name"]), []).append(number)
    lines = []
    for index, own_rows in enumerate(rows):
        scores = {
            system: [metrics.rouge_by_row(own_rows, texts[n][index], REPORTED) for n in numbers]
            for system, numbers in by_system.items()
        }
        baseline = next(seed_scores for (_, name), seed_scores in scores.items() if name == against)
        corpus = runs[0]["corpora"][index]
        for (experiment, name), seed_scores in scores.items():
            line = {"experiment": experiment, "system": name, "corpus": corpus["name"]}
            line |= {"role": corpus["role"], "rows": len(own_rows), "seeds": len(seed_scores)}
            for kind in REPORTED:
                ours, theirs = (
                    np.array([seed[kind] for seed in compared])
                    for compared in (seed_scores, baseline)
                )
                line[kind] = float(ours.mean())
                line[f"{kind}_sd"] = (
                    float(ours.mean(axis=1).std(ddof=1)) if len(seed_scores) > 1 else None
                )
                test = paired.difference(ours.mean(axis=0), theirs.mean(axis=0))
                statistics = (test["mean"], *test["interval"], test["p_value"])
                for key, value in zip(("difference", "low", "high", "p"), statistics, strict=True):
                    line[f"{kind}_{key}"] = None if seed_scores is baseline else value
            lines.append(line)
    return lines
