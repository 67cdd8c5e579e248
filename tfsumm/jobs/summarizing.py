"""What `summarize` does."""

import functools
import itertools
import logging
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from tfsumm import files
from tfsumm.checking.opening import name_for, open_checker
from tfsumm.data.corpus import PAIRS, Corpus
from tfsumm.data.rows import Row
from tfsumm.decoding.batch_plan import planned
from tfsumm.decoding.summarizer import Summarizer
from tfsumm.evaluation.editor_page import EditorPage
from tfsumm.jobs import resuming
from tfsumm.jobs.output import CHECKED_COLUMNS, Output, Result
from tfsumm.jobs.settings import SummarizeOptions
from tfsumm.model.families import poor_language_fit
from tfsumm.progress import progress
from tfsumm.storage.opening import load_model

log = logging.getLogger(__name__)

_COLUMNS = {"model_summary": str, "model_score": float, "unsupported": str, "cut": bool}
_COLUMNS |= {"read_share": float, "risk": float}
_REFERENCE_COLUMNS = {"reference_token_log_probs": str, "reference_coverage_loss": float}
_LANGUAGE_SAMPLE, _SERVER_BATCH = 20, 32  # rows


class SummarizeJob:
    def __init__(self, given: Mapping[str, Any]) -> None:
        self._options = options = SummarizeOptions.pick(given)
        self._summarizer: Summarizer | None = None
        self._style, self._page = options.style, EditorPage() if options.report else None
        if options.server:
            from tfsumm.serving.client import Connection

            self._connection = Connection(options.server, options.model_name, options.timeout)
            is_checked = self._connection.checks
        else:
            model = load_model(options.model).with_overrides(given)
            self._style = model.style_named(options.style)
            checker = open_checker(name_for(given, options.model), model)
            self._summarizer = Summarizer(model, options.batch_size, checker=checker)
            is_checked = checker is not None
        # With no checker these columns are left out, as an empty `doubtful` would look like a pass.
        self._columns = _COLUMNS | (CHECKED_COLUMNS if is_checked else {})

    def one(self, row: Row) -> None:
        """Unless the output is a table, the summary is written as plain text."""
        output = Output(self._options.output, self._columns, [])
        self._warn_of_language([row])
        ((_, result),) = results = list(self._noted(zip([row], self._work([row]), strict=True)))
        if output.is_table:
            output.note(row)
            output.write(results)
        else:
            with output.opened() as file:
                file.write(result["summary"].encode() + b"\n")
        for sentence in result.get("doubtful") or ():
            log.warning("warning: the article may not support this: %s", sentence)
        self._write_page([])

    def corpus(self, corpus: Corpus) -> None:
        options, summarizer = self._options, self._summarizer
        columns = self._columns | (_REFERENCE_COLUMNS if options.score_references else {})
        output, batching = Output(options.output, columns, corpus.paths()), (_SERVER_BATCH, False)
        if summarizer:
            style = summarizer.trained.styles[self._style]
            corpus.prompt, batching = style.prompt, (summarizer.batch_size, style.windows)
        needs = PAIRS if options.score_references else ("article",)
        cells = output.is_table or bool(options.server or options.report)  # a server fills prompts
        rows = functools.partial(corpus.rows, options.split or "test", needs, cells)
        kept_by = output.file or (Path(options.report).expanduser() if options.report else None)
        with resuming.journal_beside(kept_by, corpus.paths()) as journal:
            count, digest = resuming.read_through(rows(), output, options.input)
            self._warn_of_language(list(itertools.islice(rows(), _LANGUAGE_SAMPLE)))
            identity = self._identity() | {"the input": digest}
            results = resuming.results(planned(rows(), *batching), self._work, journal, identity)
            output.write(progress(self._noted(results), "summarizing", total=count))
            self._write_page(corpus.paths())

    def _identity(self) -> dict[str, Any]:
        summarizer, options = self._summarizer, self._options
        checker = summarizer.checker if summarizer else None
        return {
            "the model, or a flag of its search,": summarizer.trained.fingerprint()
            if summarizer
            else self._connection.identity,
            "--checker": checker.trained.fingerprint() if checker else None,
            "--style": self._style,
            "--batch_size": summarizer.batch_size if summarizer else None,
            "--score_references": options.score_references,
            "--report": bool(options.report),
        }

    def _write_page(self, inputs: list[Path]) -> None:
        if self._page:
            path = Path(self._options.report).expanduser()
            self._page.write(path, files.audience(inputs, path))

    def _warn_of_language(self, rows: list[Row]) -> None:
        summarizer, articles = self._summarizer, [row.article for row in rows]
        if summarizer and not summarizer.graph.codec.fits_language(articles):
            log.warning("warning: %s", poor_language_fit(summarizer.trained.blueprint, "the input"))

    def _work(self, rows: list[Row]) -> list[dict[str, Any]]:
        summarizer, results = self._summarizer, []
        each: Any
        for each in (summarizer or self._connection).summarize(rows, self._style):
            results.append({"summary": each.text, "score": each.score})
            results[-1] |= {key: getattr(each, key) for key in list(self._columns)[2:]}
            if self._page and summarizer and each.checked:
                results[-1]["evidence"] = each.checked.evidence
        if summarizer and self._options.score_references:
            scores = summarizer.score(((row, row.summary) for row in rows), self._style)
            for result, own in zip(results, scores, strict=True):
                result |= zip(_REFERENCE_COLUMNS, (own.log_probs, own.coverage_loss), strict=True)
        return results

    def _noted(self, results: Iterable[Result]) -> Iterator[Result]:
        """`results`, which the page is shown too. What there is to say of them all comes last."""
        summarizer = self._summarizer
        count = too_long = doubted = 0
        for row, result in results:
            share = result["read_share"]
            if self._page:
                read = summarizer.read_spans(row, self._style, share) if summarizer else None
                self._page.add(row, result, read)
                result.pop("evidence", None)
            count += 1
            too_long += share is not None and share < 1
            doubted += bool(result.get("doubtful"))
            yield row, result
        if too_long:
            selects = summarizer and summarizer.trained.styles[self._style].selects
            part = "a part" if not summarizer else "the best sentences" if selects else "the start"
            message = "warning: %d of %d documents did not fit; only %s of each was read"
            log.warning(message, too_long, count, part)
        if summarizer and summarizer.checker:
            log.info(
                "%s doubts %d of %d summaries. Checking took %.0f seconds; --checker=none skips it",
                *(summarizer.checker.name, doubted, count, summarizer.checking_seconds),
            )
