"""What `summarize` and `check` do with each batch of rows. Each class is a `workers.Worker`."""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from tfsumm.checking.checker import ROWS_TOGETHER
from tfsumm.checking.opening import name_for, open_checker
from tfsumm.data import workers
from tfsumm.data.rows import Row, with_prompt
from tfsumm.decoding.summarizer import Summarizer
from tfsumm.errors import UserError
from tfsumm.jobs.output import CHECKED_COLUMNS
from tfsumm.jobs.settings import SummarizeOptions
from tfsumm.options import prompts
from tfsumm.storage import opening

REFERENCE_COLUMNS = {"reference_token_log_probs": str, "reference_coverage_loss": float}
_COLUMNS = {"model_summary": str, "model_score": float, "unsupported": str, "cut": bool}
_COLUMNS |= {"read_share": float, "risk": float}


class Summarizing:
    def __init__(self, given: Mapping[str, Any]) -> None:
        self._given, self._options = dict(given), SummarizeOptions.pick(given)
        options, self.style = self._options, self._options.style
        self.summarizer: Summarizer | None = None
        if options.server:
            from tfsumm.serving.client import Connection

            address = (options.server, options.model_name)
            self._connection = Connection(*address, options.timeout, options.batch_size)
            self._served_model = self._connection.model()
            is_checked, self.batch_size = self._connection.checks, self._connection.batch_rows
            self.prompt_fields = self._connection.field_inputs
        else:
            model = opening.load_model(options.model).with_overrides(given)
            self.style = model.style_named(options.style)
            if options.score_references and model.styles[self.style].passage_bytes:
                raise UserError(
                    "--score_references cannot apply to a style that writes by passages"
                )
            self._given["model"] = opening.from_anywhere(options.model)
            self._given["checker"] = name_for(given, options.model)
            checker = open_checker(self._given["checker"], model)
            self.summarizer = Summarizer.of_style(model, self.style, options.batch_size, checker)
            is_checked = checker is not None
            self.prompt_fields = prompts.field_names(model.styles[self.style].prompt)
            usual = workers.batch_size(self.summarizer.batch_size, self.parameter_count())
            self.batch_size = options.batch_size or usual
        # With no checker these columns are left out, as an empty `doubtful` would look like a pass.
        self.columns = _COLUMNS | (CHECKED_COLUMNS if is_checked else {})

    def identity(self) -> dict[str, Any]:
        summarizer, options = self.summarizer, self._options
        checker = summarizer.checker if summarizer else None
        model = summarizer.trained.fingerprint() if summarizer else self._served_model
        return {
            "--style": self.style,  # first, as the model that runs differs with it
            "the model, or a flag of its search,": model,
            "--checker": checker.trained.fingerprint() if checker else None,
            "--score_references": options.score_references,
            "--report": bool(options.report),
        }

    def work(self, rows: list[Row]) -> list[dict[str, Any]]:
        summarizer, results = self.summarizer, []
        each: Any
        for each in (summarizer or self._connection).summarize(rows, self.style):
            results.append({"summary": each.text, "score": each.score})
            results[-1] |= {key: getattr(each, key) for key in [*self.columns, "sources"][2:]}
            if self._options.report and summarizer and each.checked:
                results[-1]["evidence"] = each.checked.evidence
        if not summarizer and self._connection.model() != self._served_model:
            raise UserError(
                "The server's model has changed during the job. What the first model wrote is kept"
            )
        if summarizer and self._options.score_references:
            scores = summarizer.score(((row, row.summary) for row in rows), self.style)
            for result, own in zip(results, scores, strict=True):
                result |= zip(REFERENCE_COLUMNS, (own.log_probs, own.coverage_loss), strict=True)
        return results

    def would_give(self, rows: list[Row], results: list[dict[str, Any]]) -> bool:
        """Asks a server again, as TF-Serving tells only the number of its model's version."""
        scores = [each["score"] for each in results]
        again = scores if self.summarizer else [each["score"] for each in self.work(rows)]
        return bool(np.allclose(again, scores, atol=1e-3))

    def parameter_count(self) -> int:
        assert self.summarizer
        return self.summarizer.parameter_count()

    def opener(self) -> Callable[[], "Summarizing"]:
        return functools.partial(Summarizing, self._given)


class Checking:
    def __init__(self, name: str) -> None:
        if not (checker := open_checker(name)):
            raise UserError("--checker=none: check needs a checker")
        self._checker = checker
        self.batch_size = workers.batch_size(ROWS_TOGETHER, self.parameter_count())

    def identity(self) -> dict[str, Any]:
        return {"--checker": self._checker.trained.fingerprint()}

    def work(self, rows: list[Row]) -> list[dict[str, Any]]:
        texts = [row.summary for row in rows]
        verdicts = self._checker.check(zip(map(with_prompt, rows), texts, strict=True))
        return [
            {
                "summary": text,
                **{key: getattr(each, key) for key in ("support", "doubtful", "evidence")},
                "sentences": list(map(dataclasses.asdict, each.sentences)),
            }
            for text, each in zip(texts, verdicts, strict=True)
        ]

    def would_give(self, rows: list[Row], results: list[dict[str, Any]]) -> bool:
        return True  # `identity` has all that they depend on

    def parameter_count(self) -> int:
        return self._checker.network.count_params()

    def opener(self) -> Callable[[], "Checking"]:
        return functools.partial(Checking, self._checker.name)
