"""Scores a model, a file of predictions or a baseline on corpora."""

import dataclasses
import hashlib
import itertools
import logging
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tfsumm.checking.checker import Checker
from tfsumm.data.corpus import Corpus
from tfsumm.data.rows import Row, with_prompt
from tfsumm.data.splits import Seen, Use, hashes_of
from tfsumm.decoding.summarizer import Decoded, Summarizer
from tfsumm.decoding.writers import Writer
from tfsumm.errors import UserError
from tfsumm.evaluation import baselines, metrics
from tfsumm.evaluation.metrics import REPORTED, ROUGES, Output
from tfsumm.evaluation.unsupported_words import number_precision, unsupported_share
from tfsumm.model.roles import Weights
from tfsumm.progress import progress
from tfsumm.storage.style import Style

log = logging.getLogger(__name__)

_RECENT = 8  # validations


def scorable_rows(corpus: Corpus, split: str, cells: bool = False) -> list[Row]:
    everything = list(corpus.rows(split, cells=cells))
    rows = [row for row in everything if row.references]
    if not rows:
        raise UserError(f"{corpus.location} has no rows with a summary to score against")
    if rejected := sum(row.supported is False for row in everything):
        log.info("%s: skipped %d rows that an editor rejected", corpus.name, rejected)
    if skipped := len(everything) - len(rows) - rejected:
        log.info("%s: skipped %d rows with no summary", corpus.name, skipped)
    return rows


def unmet_rows(seen: Seen, name: str, rows: Sequence[Row], split: str, advice: str) -> list[Row]:
    """Returns the `rows` of corpus `name` that the model has not trained on.

    `advice` is added to any error.
    """
    uses = seen.uses_of(hashes_of(rows))
    # Unlike a later run's validation, a score of a split that was asked for by name spoils no test.
    met = {"train": [], "validation": [Use.TRAINED]}.get(split, [Use.TRAINED, Use.VALIDATED])
    is_met, trained = np.isin(uses, met), (uses == Use.TRAINED).sum()
    counts = f"{trained} were trained on, and {is_met.sum() - trained} chose a checkpoint"
    if is_met.all():
        raise UserError(f"The model has met all {len(rows)} rows of {name}: {counts}; {advice}")
    if is_met.any():
        message = "warning: %d of %d %s articles of %s are not scored: %s"
        log.warning(message, is_met.sum(), len(rows), split, name, counts)
    return list(itertools.compress(rows, ~is_met))


def training_size(corpus: Corpus, count: int) -> int:
    """Returns a corpus's weight in the weighted average: its training rows, or else the `count`
    scored.
    """
    return sum(1 for _ in corpus.rows("train")) if corpus.has("train") else count


def model_outputs(summarizer: Writer, rows: Sequence[Row], style: str) -> list[Output]:
    with progress(None, "summarizing", total=len(rows)) as bar:
        return [
            Output(
                d.text,
                d.cut,
                d.p_gen,
                d.unsupported,
                d.read_share,
                d.risk,
                d.checked,
                None,
                d.sources,
            )
            for d in summarizer.summarize(rows, style, on_batch=bar.update)
        ]


def baseline_outputs(name: str, rows: Sequence[Row]) -> list[Output]:
    summarize = baselines.baseline(name)
    return [Output(summarize(row.article)) for row in rows]


def with_verdicts(checker: Checker, rows: Sequence[Row], outputs: Sequence[Output]) -> list[Output]:
    verdicts = checker.check(zip(map(with_prompt, rows), (o.text for o in outputs), strict=True))
    pairs = zip(outputs, progress(verdicts, "checking", total=len(rows)), strict=True)
    return [dataclasses.replace(output, checked=row_references) for output, row_references in pairs]


def score(rows: Sequence[Row], outputs: Sequence[Output]) -> dict[str, Any]:
    texts = [output.text for output in outputs]
    by_row = metrics.rouge_by_row(rows, texts)
    verdicts = [output.checked.is_supported for output in outputs if output.checked]
    return {
        "count": len(rows),
        "signature": metrics.signature(),
        **{name: float(values.mean()) for name, values in by_row.items()},
        "bleu2": metrics.bleu2(rows, texts),
        **metrics.form(rows, outputs),
        "unsupported_share": unsupported_share(rows, outputs),
        "number_precision": number_precision(rows, texts),
        "reference_number_precision": number_precision(rows, [row.summary for row in rows]),
        **({"supported_share": float(np.mean(verdicts))} if len(verdicts) == len(rows) else {}),
        "intervals": {name: metrics.bootstrap_interval(by_row[name]) for name in ROUGES},
    }


def lead_scores(rows: Sequence[Row]) -> dict[str, Any]:
    name = baselines.fitting_lead(rows)
    by_row = metrics.rouge_by_row(rows, [output.text for output in baseline_outputs(name, rows)])
    return {"baseline": name, **{kind: float(by_row[kind].mean()) for kind in ROUGES}}


def with_averages(corpora: list[dict[str, Any]]) -> dict[str, Any]:
    """Returns `corpora`, each with a `weight`, and their plain and weighted averages."""

    def average(weights: list[int] | None) -> dict[str, float]:
        return {k: float(np.average([c[k] for c in corpora], weights=weights)) for k in ROUGES}

    weights = [corpus["weight"] for corpus in corpora]
    return {"corpora": corpora, "average": average(None), "weighted_average": average(weights)}


class Validation(NamedTuple):
    measures: dict[str, float]
    summaries: list[Decoded]


def validate(
    summarizer: Summarizer, rows: Sequence[Row], style: str, settings: Style | None = None
) -> Validation:
    with progress(None, "validating", total=len(rows)) as bar:
        summaries = list(summarizer.summarize(rows, style, settings, bar.update))
    texts = [summary.text for summary in summaries]
    by_row = metrics.rouge_by_row(rows, texts, REPORTED)
    measures = {kind: float(by_row[kind].mean()) for kind in REPORTED}
    measures["length_ratio"] = metrics.length_ratio(rows, texts)
    measures["cut_share"] = float(np.mean([summary.cut for summary in summaries]))
    return Validation(measures, summaries)


class RecentValidations:
    """A cache of a run's last few validations, so that the best step is not validated twice."""

    def __init__(self) -> None:
        self._cache: dict[tuple[Any, ...], Validation] = {}

    def of(
        self,
        summarizer: Summarizer,
        weights: Weights,
        rows: Sequence[Row],
        style: str,
        settings: Style,
    ) -> Validation:
        """Validates, or returns the cached result.

        `weights` are those that `summarizer` has now.
        """
        digest = hashlib.sha256()
        for name in sorted(weights):
            digest.update(weights[name].tobytes())
        key = (summarizer.graph, digest.digest(), tuple(rows), style, settings)
        if key not in self._cache:
            self._cache = dict(list(self._cache.items())[-_RECENT:])
            self._cache[key] = validate(summarizer, rows, style, settings)
        return self._cache[key]


def selection_score(measures: dict[str, float], select_by: str = "rouge") -> float:
    """Returns the score by which checkpoints are compared. Higher is better."""
    if select_by == "loss":
        return -measures["loss"]
    return float(np.mean([measures[kind] for kind in REPORTED]))
