"""Implements the `evaluate` command."""

import dataclasses
import itertools
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from tfsumm import files
from tfsumm.chat import traffic
from tfsumm.checking.opening import checker_for
from tfsumm.data.corpus import PAIRS, Corpus
from tfsumm.data.rows import Row
from tfsumm.decoding.writers import Writer, open_writer
from tfsumm.errors import UserError
from tfsumm.evaluation import metrics, paired, scoring, tables
from tfsumm.evaluation.editor_page import EditorPage
from tfsumm.evaluation.metrics import Output
from tfsumm.evaluation.predictions import joined, open_predictions
from tfsumm.evaluation.settings import EvaluateOptions
from tfsumm.options import chat, prompts
from tfsumm.options.reading import ReadOptions
from tfsumm.storage import opening, seen

_ADVICE = "score other rows, or pass --split=validation or --split=train to score these"


class _System:
    """A model, a file of predictions or a baseline. `number` is a corpus's index in --data."""

    def __init__(
        self,
        options: EvaluateOptions,
        given: Mapping[str, Any],
        corpora: Sequence[Corpus],
        scored: Sequence[Row],
        may_lack_style: bool = False,
    ) -> None:
        self._options = options
        self.name = files.public_name(options.model or options.predictions or options.baseline)
        self.styles: list[Any] = [None] * len(corpora)
        self.templates: list[str] = []
        self._checker = None if options.model else checker_for(given)
        if options.model:
            self._writer = writer = open_writer(options.model, given, never_shown=scored)
            named = [_style(writer, name, may_lack_style) for name in options.style or [""]]
            self.styles = [named[n % len(named)] for n in range(len(corpora))]
            self.templates = list(map(writer.prompt_of, self.styles))
            self.met = seen.read(options.model)
            self.rules_out_overlap = list(map(self.met.rules_out_overlap, corpora))
        elif options.predictions:
            self._predicted = joined(options, corpora, ReadOptions.pick(given), PAIRS)

    def may_score(self, name: str, rows: list[Row]) -> list[Row]:
        if not self._options.model:
            return rows
        return scoring.unmet_rows(self.met, name, rows, self._options.split, _ADVICE)

    def outputs(self, number: int, every: list[Row], rows: list[Row]) -> list[Output]:
        """Returns the outputs for `rows`, which are a subset of `every` scorable row
        of the corpus.
        """
        if self._options.model:
            with traffic.sending(self._writer.recipients, rows):
                return scoring.model_outputs(self._writer, rows, self.styles[number])
        if self._options.predictions:
            by_row = dict(zip(map(id, every), self._predicted[number], strict=True))
            row_predictions = (by_row[id(row)] for row in rows)
            row_outputs = [
                Output(prediction.summary, supported=prediction.supported)
                for prediction in row_predictions
            ]
        else:
            row_outputs = scoring.baseline_outputs(self._options.baseline, rows)
        if not self._checker:
            return row_outputs
        with traffic.sending(self._checker.recipients, rows):
            return scoring.with_verdicts(self._checker, rows, row_outputs)


def _style(writer: Writer, name: str, may_lack: bool) -> str:
    try:
        return writer.style_named(name)
    except UserError:
        if may_lack:
            return writer.style_named(None)
        raise


def _other(options: EvaluateOptions) -> EvaluateOptions:
    """Returns the options that would score --against alone."""
    name, path = options.against, Path(chat.without_address(options.against)).expanduser()
    kind = "predictions" if path.is_file() and path.suffix != ".npz" else "model"
    if re.fullmatch(r"(lead|first)\d+", name) and not path.exists():
        kind = "baseline"
    systems: dict[str, Any] = {"model": "", "predictions": "", "baseline": "", kind: name}
    return dataclasses.replace(options, against="", **systems)


def _files_of(options: EvaluateOptions) -> list[Path]:
    predictions = open_predictions(options).paths() if options.predictions else []
    return [*predictions, *opening.model_files(options.model)]


def evaluate(given: Mapping[str, Any]) -> dict[str, Any]:
    options = EvaluateOptions.pick(given)
    given = opening.with_trained_field(given, options.model, *options.style[:1])
    read = ReadOptions.pick(given)
    corpora, page = (
        [Corpus(location, read) for location in options.data],
        Path(options.report).expanduser(),
    )
    sides = [options, _other(options)] if options.against else [options]
    quoted = [path for corpus in corpora for path in corpus.paths()]
    if options.report:
        models = [path for side in sides for path in _files_of(side)]
        models += Corpus(given["examples"], read).paths() if given.get("examples") else []
        files.refuse_overwriting("report", page, [*quoted, *models])
        quoted += _files_of(options) if options.predictions else []
    # Each model fills its own prompt from a row's cells.
    has_cells = any(side.model for side in sides) or bool(options.report)
    rows_by_corpus = [
        scoring.scorable_rows(corpus_rows, options.split, has_cells) for corpus_rows in corpora
    ]
    # --style is ours, and a checkpoint that we are set against has only its own.
    chat.refuse_unused(given, *(side.model for side in sides))
    scored = list(itertools.chain(*rows_by_corpus))
    ours = _System(options, given, corpora, scored)
    if chat.is_chat(options.against) and ours.templates:  # it is asked what our model is asked
        given = {"prompt": ours.templates[0], **given}
    others = [_System(side, given, corpora, scored, bool(options.model)) for side in sides[1:]]

    fields = [
        name
        for template in [*ours.templates, given.get("prompt") or ""]
        for name in prompts.field_names(template)
    ]
    results, review = [], EditorPage(fields)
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
            by_row = (
                metrics.rouge_by_row(rows, [system_output.text for system_output in system_scores])
                for system_scores in both
            )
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
