"""What `evaluate` does."""

import dataclasses
import logging
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from tfsumm import files
from tfsumm.checking.opening import name_for, open_checker
from tfsumm.data.corpus import Corpus
from tfsumm.data.fields import filled_prompt
from tfsumm.data.rows import Row
from tfsumm.evaluation import metrics, paired, review, scoring
from tfsumm.evaluation.metrics import Output
from tfsumm.evaluation.predictions import open_predictions, predicted_outputs
from tfsumm.evaluation.settings import EvaluateOptions
from tfsumm.options.reading import ReadOptions
from tfsumm.storage import opening, seen

log = logging.getLogger(__name__)

_ADVICE = "score other rows, or pass --split=validation or --split=train to score these"


class _System:
    """A model, a file of predictions or a baseline. `number` is a corpus's place in --data."""

    def __init__(
        self, options: EvaluateOptions, given: Mapping[str, Any], corpora: Sequence[Corpus]
    ) -> None:
        self._options = options
        self.styles: list[Any] = [None] * len(corpora)
        trained = opening.load_model(options.model).with_overrides(given) if options.model else None
        self._checker = open_checker(name_for(given, options.model), trained)
        if trained:
            from tfsumm.decoding.summarizer import Summarizer

            named = options.style or ("",)
            self.styles = [trained.style_named(named[n % len(named)]) for n in range(len(corpora))]
            self._summarizer = Summarizer(trained, checker=self._checker)
            self.met = seen.read(options.model)
            if not self.met.complete:
                log.warning(
                    "warning: cannot rule out overlap with the training data: an export has no "
                    "record of its rows. Score the run folder that it came from"
                )
        elif options.predictions:
            self._predicted = predicted_outputs(options, corpora, ReadOptions.pick(given))

    def may_score(self, name: str, rows: list[Row]) -> list[Row]:
        if not self._options.model:
            return rows
        return scoring.unmet_rows(self.met, name, rows, self._options.split, _ADVICE)

    def outputs(self, number: int, every: list[Row], rows: list[Row]) -> list[Output]:
        """Those of `rows`, which are among `every` scorable row of the corpus."""
        if self._options.model:
            prompt = self._summarizer.trained.styles[self.styles[number]].prompt
            asked = [_with_prompt(row, prompt) for row in rows]
            return scoring.model_outputs(self._summarizer, asked, self.styles[number])
        if self._options.predictions:
            by_row = dict(zip(map(id, every), self._predicted[number], strict=True))
            found = [by_row[id(row)] for row in rows]
        else:
            found = scoring.baseline_outputs(self._options.baseline, rows)
        return scoring.with_verdicts(self._checker, rows, found) if self._checker else found


def _with_prompt(row: Row, template: str) -> Row:
    prompt = filled_prompt(template, row.cells, f"id {row.id}") if row.article.strip() else ""
    return dataclasses.replace(row, prompt=prompt)


def _other(options: EvaluateOptions) -> EvaluateOptions:
    """The options that would score --against alone."""
    name, path = options.against, Path(options.against).expanduser()
    kind = "predictions" if path.is_file() and path.suffix != ".npz" else "model"
    if re.fullmatch(r"(lead|first)\d+", name) and not path.exists():
        kind = "baseline"
    systems: dict[str, Any] = {"model": "", "predictions": "", "baseline": "", kind: name}
    return dataclasses.replace(options, against="", **systems)


def _files_of(options: EvaluateOptions) -> list[Path]:
    predictions = open_predictions(options).paths() if options.predictions else []
    return [*predictions, *opening.model_files(options.model)]


def evaluate(given: Mapping[str, Any]) -> dict[str, Any]:
    options, read = EvaluateOptions.pick(given), ReadOptions.pick(given)
    corpora, page = [Corpus(spec, read) for spec in options.data], Path(options.report).expanduser()
    sides = [options, _other(options)] if options.against else [options]
    quoted = [path for corpus in corpora for path in corpus.paths()]
    if options.report:
        files.refuse_overwriting(
            "report", page, [*quoted, *(p for s in sides for p in _files_of(s))]
        )
        quoted += _files_of(options) if options.predictions else []
    # Each model fills its own prompt from a row's cells.
    has_model = any(side.model for side in sides)
    rows_by_corpus = [scoring.scorable_rows(each, options.split, has_model) for each in corpora]
    ours, *others = (_System(side, given, corpora) for side in sides)

    results, reviewed = [], []
    for number, (corpus, every) in enumerate(zip(corpora, rows_by_corpus, strict=True)):
        rows = every
        for system in (ours, *others):
            rows = system.may_score(corpus.name, rows)
        outputs, weight = (
            ours.outputs(number, every, rows),
            scoring.training_size(corpus, len(rows)),
        )
        result = {"name": corpus.name, "style": ours.styles[number], "weight": weight}
        result |= scoring.score(rows, outputs)
        if options.model:
            result |= {"lead": scoring.lead_scores(rows), "overlap_ruled_out": ours.met.complete}
        for other in others:
            both = (outputs, other.outputs(number, every, rows))
            by_row = (metrics.rouge_by_row(rows, [each.text for each in own]) for own in both)
            result["difference"] = paired.differences(*by_row)
        results.append(result)
        reviewed.append(review.Reviewed(result, rows, outputs))
    if options.report:
        review.write(page, reviewed, files.audience(quoted, page))
    return scoring.with_averages(results)
