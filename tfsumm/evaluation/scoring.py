"""Scoring a model, a file of predictions or a baseline on corpora."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from tfsumm.config import ReadOptions
from tfsumm.data.corpus import Corpus
from tfsumm.data.rows import Row, article_hash
from tfsumm.errors import UserError
from tfsumm.evaluation import baselines, metrics
from tfsumm.evaluation.metrics import ROUGES, Output
from tfsumm.evaluation.support import unsupported_share
from tfsumm.progress import progress

if TYPE_CHECKING:
    from tfsumm.decoding.summarizer import Summarizer

log = logging.getLogger(__name__)


def scorable_rows(corpus: Corpus, split: str) -> list[Row]:
    everything = list(corpus.rows(split))
    rows = [row for row in everything if row.references]
    if not rows:
        raise UserError(f"{corpus.spec} has no rows with a summary to score against")
    if skipped := len(everything) - len(rows):
        log.info("%s: skipped %d rows with no summary", corpus.name, skipped)
    return rows


def training_size(corpus: Corpus, count: int) -> int:
    """A corpus's weight in the weighted average: its training rows, or else the `count` scored."""
    return sum(1 for _ in corpus.rows("train")) if corpus.has("train") else count


def model_outputs(summarizer: "Summarizer", rows: Sequence[Row], style: str) -> list[Output]:
    decoded = summarizer.summarize((row.article for row in rows), style)
    return [
        Output(d.text, d.cut, d.p_gen, d.unsupported)
        for d in progress(decoded, "summarizing", total=len(rows))
    ]


def baseline_outputs(name: str, rows: Sequence[Row]) -> list[Output]:
    summarize = baselines.baseline(name)
    return [Output(summarize(row.article)) for row in rows]


def predicted_outputs(path: str, rows: Sequence[Row], encoding: str) -> list[Output]:
    """The summaries in the file at `path`, joined to `rows` by id."""
    predictions = Corpus(path, ReadOptions(encoding=encoding))
    by_id: dict[str, str] = {}
    for prediction in predictions.rows("test", needs=("summary",)):
        if str(prediction.id) in by_id:
            raise UserError(f"{path}: id {prediction.id!r} has two predictions")
        by_id[str(prediction.id)] = prediction.summary
    if missing := [row.id for row in rows if str(row.id) not in by_id]:
        raise UserError(f"{path}: no prediction for {len(missing)} rows, such as id {missing[0]!r}")
    return [Output(by_id[str(row.id)]) for row in rows]


def score(rows: Sequence[Row], outputs: Sequence[Output]) -> dict[str, Any]:
    texts = [output.text for output in outputs]
    by_row = metrics.rouge_by_row(rows, texts)
    return {
        "count": len(rows),
        **{name: float(values.mean()) for name, values in by_row.items()},
        "bleu2": metrics.bleu2(rows, texts),
        **metrics.form(rows, outputs),
        "unsupported_share": unsupported_share(rows, outputs),
        "intervals": {name: metrics.bootstrap_interval(by_row[name]) for name in ROUGES},
    }


def lead_scores(rows: Sequence[Row]) -> dict[str, Any]:
    name = baselines.fitting_lead(rows)
    by_row = metrics.rouge_by_row(rows, [output.text for output in baseline_outputs(name, rows)])
    return {"baseline": name, **{kind: float(by_row[kind].mean()) for kind in ROUGES}}


def with_averages(corpora: list[dict[str, Any]]) -> dict[str, Any]:
    """`corpora`, each with a `weight`, and their plain and weighted averages."""

    def average(weights: list[int] | None) -> dict[str, float]:
        return {k: float(np.average([c[k] for c in corpora], weights=weights)) for k in ROUGES}

    weights = [corpus["weight"] for corpus in corpora]
    return {"corpora": corpora, "average": average(None), "weighted_average": average(weights)}


def warn_of_overlap(run_dir: Path, name: str, rows: Sequence[Row]) -> None:
    """Warns if the run in `run_dir` trained on any of these articles."""
    hashes = np.array([article_hash(row.article) for row in rows], np.uint64)
    seen = np.zeros(len(rows), bool)
    for path in run_dir.glob("prepared/*/hashes"):
        seen |= np.isin(hashes, np.fromfile(path, "<u8"))
    if seen.any():
        log.warning(
            "warning: %d of %d test articles of %s are also in the training data",
            seen.sum(),
            len(rows),
            name,
        )
