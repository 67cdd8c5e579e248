"""Scoring a model, a file of predictions or a baseline on corpora."""

import collections
import itertools
import logging
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tfsumm.config import ReadOptions
from tfsumm.data.corpus import Corpus
from tfsumm.data.rows import Row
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
        Output(d.text, d.cut, d.p_gen, d.unsupported, d.read_share, d.risk)
        for d in progress(decoded, "summarizing", total=len(rows))
    ]


def baseline_outputs(name: str, rows: Sequence[Row]) -> list[Output]:
    summarize = baselines.baseline(name)
    return [Output(summarize(row.article)) for row in rows]


def predicted_outputs(
    path: str, corpora: Sequence[Corpus], split: str, read: ReadOptions
) -> list[list[Output]]:
    """The summaries at `path` for each corpus's scorable rows: joined by id, or else in order."""
    source = Corpus(path, ReadOptions(encoding=read.encoding, summary_list="sentences"))
    predictions = list(source.rows("test", needs=("summary",)))
    by_corpus = [list(corpus.rows(split)) for corpus in corpora]
    rows = list(itertools.chain(*by_corpus))
    ids, their_ids = ([str(row.id) for row in each] for each in (rows, predictions))
    scorable = [row for row in rows if row.references]
    numbered = not all(corpus.has_ids for corpus in corpora)
    if not source.has_ids or ids == their_ids:
        if len(predictions) not in (len(rows), len(scorable)):
            raise UserError(
                f"{path} has no ids, and {len(predictions)} summaries for {len(rows)} rows; "
                "give one for each row, in order, or give both files an `id`"
            )
        owners = rows if len(predictions) == len(rows) else scorable
        found = [p for row, p in zip(owners, predictions, strict=True) if row.references]
    else:
        counts = collections.Counter(str(row.id) for row in scorable)
        if shared := [key for key, count in counts.items() if count > 1]:
            raise UserError(
                f"Several rows of --data have id {shared[0]!r}, so {path} cannot be joined by id; "
                "score one corpus at a time, or give a summary for each row, in order"
            )
        by_id = dict(zip(their_ids, predictions, strict=True))
        if len(by_id) < len(predictions):
            twice = collections.Counter(their_ids).most_common(1)[0][0]
            raise UserError(f"{path}: id {twice!r} has two predictions")
        if missing := [row.id for row in scorable if str(row.id) not in by_id]:
            raise UserError(
                f"{path}: no prediction for {len(missing)} rows, such as id {missing[0]!r}"
            )
        if numbered and by_id.keys() - set(ids):
            raise UserError(
                f"{path} has {len(predictions)} summaries, and --data has {len(rows)} rows with no "
                "ids; give one for each row"
            )
        found = [by_id[str(row.id)] for row in scorable]
    outputs = (Output(prediction.summary) for prediction in found)
    return [[next(outputs) for row in own if row.references] for own in by_corpus]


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
