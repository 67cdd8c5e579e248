"""Defines the work that `summarize` and `check` do on each batch.

Each class is a `workers.Worker`.
"""

import dataclasses
import functools
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from tfsumm.chat import traffic
from tfsumm.checking.checker import ROWS_TOGETHER
from tfsumm.checking.opening import checker_for, name_for
from tfsumm.data import workers
from tfsumm.data.rows import Row, with_prompt
from tfsumm.decoding.summarizer import Summarizer
from tfsumm.decoding.writers import WithFallback, Writer, open_writer
from tfsumm.errors import UserError
from tfsumm.jobs.output import CHECKED_COLUMNS
from tfsumm.jobs.settings import SummarizeOptions
from tfsumm.options import prompts
from tfsumm.storage import opening
from tfsumm.storage.style import Style

FOR_THE_JOB = ("sentences", "was_handed_on")
REFERENCE_COLUMNS = {"reference_token_log_probs": str, "reference_coverage_loss": float}
_COLUMNS = {"model_summary": str, "model_score": float, "unsupported": str, "cut": bool}
_COLUMNS |= {"read_share": float, "risk": float}


class Summarizing:
    def __init__(self, given: Mapping[str, Any]) -> None:
        self._given, self._options = dict(given), SummarizeOptions.pick(given)
        options, self.style, self.prompt = self._options, self._options.style, ""
        self.writer: Writer | None = None  # None if a server writes
        self.summarizer: Summarizer | None = None  # the trained model that writes first, if any
        if options.server:
            from tfsumm.serving.client import Connection

            address = (options.server, options.model_name)
            self._connection = Connection(*address, options.timeout, options.batch_size)
            self._served_model = self._connection.model()
            is_checked, self.batch_size = self._connection.checks, self._connection.batch_rows
            self.prompt_fields = self._connection.field_inputs
        else:
            self.writer = writer = open_writer(options.model, given, options.style)
            first = writer.first if isinstance(writer, WithFallback) else writer
            self.summarizer = first if isinstance(first, Summarizer) else None
            self.style = writer.style_named(options.style)
            self._given["checker"] = name_for(given, options.model)
            for name in filter(given.get, ("model", "fallback")):
                self._given[name] = opening.from_anywhere(given[name])
            is_checked, self.prompt = writer.checker is not None, writer.prompt_of(self.style)
            self.prompt_fields = prompts.field_names(self.prompt)
            usual = workers.batch_size(writer.batch_size, self.parameter_count())
            self.batch_size = options.batch_size or usual
        self.recipients = self.writer.recipients if self.writer else ()
        traffic.refuse_cluster(self.recipients, options.ray_address)
        if options.score_references and self.settings and self.settings.reading.by_passages:
            raise UserError("--score_references cannot apply to a style that writes by passages")
        # With no checker these columns are left out, as an empty `doubtful` would look like a pass.
        self.columns = _COLUMNS | (CHECKED_COLUMNS if is_checked else {})
        self.columns |= {"written_by": str} if options.fallback else {}

    @property
    def settings(self) -> Style | None:
        return self.summarizer.trained.styles[self.style] if self.summarizer else None

    def identity(self) -> dict[str, Any]:
        writer, options = self.writer, self._options
        return {
            "--style": self.style,  # first, as the model that runs differs with it
            "the model, or a flag of its search,": writer.fingerprint()
            if writer
            else self._served_model,
            "--checker": writer.checker.fingerprint() if writer and writer.checker else None,
            "--support_threshold": writer and writer.checker and writer.checker.threshold,
            "--score_references": options.score_references,
            "--report": bool(options.report),
        }

    def work(self, rows: list[Row]) -> list[dict[str, Any]]:
        """Summarizes a batch.

        The keys in `FOR_THE_JOB` are for the job's own use, and are not written out.
        """
        writer, summarizer, results = self.writer, self.summarizer, []
        batch: Any
        for batch in (writer or self._connection).summarize(rows, self.style):
            result = {
                "summary": batch.text,
                "score": None if math.isnan(batch.score) else batch.score,
            }
            result |= {key: getattr(batch, key) for key in [*self.columns, "sources"][2:]}
            if batch.doubtful:  # with no checker too, if the summary is empty
                result |= {"support": batch.support, "doubtful": batch.doubtful}
            if self._options.report and writer and batch.checked:
                result["sentences"] = list(map(dataclasses.asdict, batch.checked.sentences))
            results.append(
                result | ({"was_handed_on": batch.was_handed_on} if self._options.fallback else {})
            )
        if not writer and self._connection.model() != self._served_model:
            raise UserError(
                "The server's model has changed during the job. What the first model wrote is kept"
            )
        if summarizer and self._options.score_references:
            scores = summarizer.score(((row, row.summary) for row in rows), self.style)
            for result, row_scores in zip(results, scores, strict=True):
                result |= zip(
                    REFERENCE_COLUMNS, (row_scores.log_probs, row_scores.coverage_loss), strict=True
                )
        return results

    def would_give(self, rows: list[Row], results: list[dict[str, Any]]) -> bool:
        """Asks a server again, as TF-Serving tells only the number of its model's version."""
        scores = [result["score"] for result in results]
        again = [] if self.writer else [result["score"] for result in self.work(rows)]
        return bool(self.writer or np.allclose(again, scores, atol=1e-3))

    def parameter_count(self) -> int:
        assert self.writer
        return self.writer.parameter_count()

    def opener(self) -> Callable[[], "Summarizing"]:
        return functools.partial(Summarizing, self._given)


class Checking:
    def __init__(self, name: str, threshold: float) -> None:
        given = {"checker": name, "support_threshold": threshold}
        if name == "none" or not (checker := checker_for(given)):
            raise UserError("--checker=none: check needs a checker")
        self._checker, self.recipients = checker, checker.recipients
        self.batch_size = workers.batch_size(ROWS_TOGETHER, self.parameter_count())

    def identity(self) -> dict[str, Any]:
        checker = self._checker
        return {"--checker": checker.fingerprint(), "--support_threshold": checker.threshold}

    def work(self, rows: list[Row]) -> list[dict[str, Any]]:
        texts = [row.summary for row in rows]
        verdicts = self._checker.check(zip(map(with_prompt, rows), texts, strict=True))
        return [
            {
                "summary": text,
                **{key: getattr(verdict, key) for key in ("support", "doubtful", "evidence")},
                "sentences": list(map(dataclasses.asdict, verdict.sentences)),
            }
            for text, verdict in zip(texts, verdicts, strict=True)
        ]

    def would_give(self, rows: list[Row], results: list[dict[str, Any]]) -> bool:
        return True  # `identity` has all that they depend on

    def parameter_count(self) -> int:
        return self._checker.parameter_count()

    def opener(self) -> Callable[[], "Checking"]:
        return functools.partial(Checking, self._checker.name, self._checker.threshold)
