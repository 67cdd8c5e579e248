"""What `evaluate` does."""

import dataclasses
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from tfsumm import files
from tfsumm.checking.opening import name_for, open_checker
from tfsumm.data.corpus import PAIRS, Corpus
from tfsumm.data.rows import Row
from tfsumm.decoding.summarizer import Summarizer
from tfsumm.evaluation import metrics, paired, scoring, tables
from tfsumm.evaluation.editor_page import EditorPage
from tfsumm.evaluation.metrics import Output
from tfsumm.evaluation.predictions import joined, open_predictions
from tfsumm.evaluation.settings import EvaluateOptions
from tfsumm.options import prompts
from tfsumm.options.reading import ReadOptions
from tfsumm.storage import opening, seen

_ADVICE = "score other rows, or pass --split=validation or --split=train to score these"


class _System:
    """A model, a file of predictions or a baseline. `number` is a corpus's place in --data."""

    def __init__(
        self,
        options: EvaluateOptions,
        given: Mapping[str, Any],
        corpora: Sequence[Corpus],
        may_lack_style: bool = False,
    ) -> None:
        self._options = options
        self.name = files.public_name(options.model or options.predictions or options.baseline)
        self.styles: list[Any] = [None] * len(corpora)
        self.prompt_fields: list[str] = []
        trained = opening.load_model(options.model).with_overrides(given) if options.model else None
        self._checker = open_checker(name_for(given, options.model), trained)
        if trained:
            named = [s if s in trained.styles or not may_lack_style else "" for s in options.style]
            named = named or [""]
            self.styles = [trained.style_named(named[n % len(named)]) for n in range(len(corpora))]
            self._summarizer = Summarizer(trained, checker=self._checker)
            templates = (trained.styles[name].prompt for name in self.styles)
            self.prompt_fields = [name for each in templates for name in prompts.field_names(each)]
            self.met = seen.read(options.model)
            self.rules_out_overlap = list(map(self.met.rules_out_overlap, corpora))
        elif options.predictions:
            self._predicted = joined(options, corpora, ReadOptions.pick(given), PAIRS)

    def may_score(self, name: str, rows: list[Row]) -> list[Row]:
        if not self._options.model:
            return rows
        return scoring.unmet_rows(self.met, name, rows, self._options.split, _ADVICE)

    def outputs(self, number: int, every: list[Row], rows: list[Row]) -> list[Output]:
        """Those of `rows`, which are among `every` scorable row of the corpus."""
        if self._options.model:
            return scoring.model_outputs(self._summarizer, rows, self.styles[number])
        if self._options.predictions:
            by_row = dict(zip(map(id, every), self._predicted[number], strict=True))
            found = [Output(by_row[id(row)].summary) for row in rows]
        else:
            found = scoring.baseline_outputs(self._options.baseline, rows)
        return scoring.with_verdicts(self._checker, rows, found) if self._checker else found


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
        models = [path for side in sides for path in _files_of(side)]
        files.refuse_overwriting("report", page, [*quoted, *models])
        quoted += _files_of(options) if options.predictions else []
    # Each model fills its own prompt from a row's cells.
    has_model = any(side.model for side in sides)
    rows_by_corpus = [scoring.scorable_rows(each, options.split, has_model) for each in corpora]
    # --style is ours, and a checkpoint that we are set against has only its own.
    ours = _System(options, given, corpora)
    others = [_System(side, given, corpora, bool(options.model)) for side in sides[1:]]

    results, review = [], EditorPage(ours.prompt_fields)
    for number, (corpus, every) in enumerate(zip(corpora, rows_by_corpus, strict=True)):
        rows = every
        for system in (ours, *others):
            rows = system.may_score(corpus.name, rows)
        outputs = ours.outputs(number, every, rows)
        weight = scoring.training_size(corpus, len(rows))
        result = {"name": corpus.name, "style": ours.styles[number], "weight": weight}
        result |= scoring.score(rows, outputs)
        if options.model:
            result["lead"] = scoring.lead_scores(rows)
            result["overlap_ruled_out"] = ours.rules_out_overlap[number]
        for other in others:
            both = (outputs, other.outputs(number, every, rows))
            by_row = (metrics.rouge_by_row(rows, [each.text for each in own]) for own in both)
            result["difference"] = paired.differences(*by_row)
            result["against"] = {"name": other.name, "style": other.styles[number]}
        results.append(result)
        if options.report:
            review.add_scored(corpus.name, rows, outputs)
    scores = {"system": ours.name} | scoring.with_averages(results)
    if options.report:
        allowed = files.permissions_to_quote(quoted, page)
        review.write(page, allowed, tables.evaluation_sections(scores))
    return scores
