"""Implements the `summarize` command."""

import collections
import functools
import itertools
import logging
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from tfsumm import files
from tfsumm.chat import traffic
from tfsumm.checking.checker import EMPTY_SUMMARY
from tfsumm.data.corpus import PAIRS, Corpus
from tfsumm.data.rows import Row
from tfsumm.decoding.batch_plan import planned
from tfsumm.evaluation.editor_page import EditorPage
from tfsumm.jobs import resuming
from tfsumm.jobs.batch_work import FOR_THE_JOB, REFERENCE_COLUMNS, Summarizing
from tfsumm.jobs.output import Output, Result
from tfsumm.jobs.settings import SummarizeOptions
from tfsumm.model.families import poor_language_fit
from tfsumm.progress import progress

log = logging.getLogger(__name__)

_LANGUAGE_SAMPLE = 20  # rows


class SummarizeJob:
    def __init__(self, given: Mapping[str, Any]) -> None:
        self._options = options = SummarizeOptions.pick(given)
        self._worker = Summarizing(given)
        self._page = EditorPage(self._worker.prompt_fields) if options.report else None
        self._summarizer, self._style = self._worker.summarizer, self._worker.style

    def one(self, row: Row) -> None:
        """Unless the output is a table, the summary is written as plain text."""
        output = Output(self._options.output, self._worker.columns, [])
        self._warn_of_language([row])
        with traffic.sending(self._worker.recipients, [row]):
            results = list(self._noted(zip([row], self._worker.work([row]), strict=True)))
        ((_, result),) = results
        if output.is_table:
            output.note(row)
            output.write(results)
        else:
            with output.opened() as file:
                file.write(result["summary"].encode() + b"\n")
        for sentence in (result["summary"] and result.get("doubtful")) or ():
            log.warning("warning: the article may not support this: %s", sentence)
        self._write_page([])

    def corpus(self, corpus: Corpus) -> None:
        options, worker = self._options, self._worker
        columns = worker.columns | (REFERENCE_COLUMNS if options.score_references else {})
        output, corpus.prompt = Output(options.output, columns, corpus.paths()), worker.prompt
        in_windows = bool(worker.settings and worker.settings.reading.in_windows)
        needs = PAIRS if options.score_references else ("article",)
        # A server and a fallback fill their own prompts.
        cells = output.is_table or bool(options.server or options.fallback or options.report)
        rows = functools.partial(corpus.rows, options.split or "test", needs, cells)
        kept_by = output.file or (Path(options.report).expanduser() if options.report else None)
        with resuming.journal_beside(kept_by, corpus.paths()) as journal:
            count, digest = resuming.read_through(rows(), output, options.input)
            self._warn_of_language(list(itertools.islice(rows(), _LANGUAGE_SAMPLE)))
            batches = functools.partial(planned, rows(), in_windows=in_windows)
            with resuming.sending(worker.recipients, rows(), kept_by, corpus.paths()):
                bar = progress(None, "summarizing", total=count)
                results = resuming.results(
                    batches, worker, journal, digest, options.ray_address, bar
                )
                output.write(self._noted(results))
                self._write_page(corpus.paths())

    def _write_page(self, inputs: list[Path]) -> None:
        if self._page:
            path = Path(self._options.report).expanduser()
            self._page.write(path, files.permissions_to_quote(inputs, path))

    def _warn_of_language(self, rows: list[Row]) -> None:
        summarizer, articles = self._summarizer, [row.article for row in rows]
        if summarizer and not summarizer.graph.tokenizer.fits_language(articles):
            log.warning(
                "warning: %s", poor_language_fit(summarizer.trained.model_config, "the input")
            )

    def _noted(self, results: Iterable[Result]) -> Iterator[Result]:
        """Yields `results`, adding each to the review page, and logs the totals at the end."""
        summarizer, writer, style = self._summarizer, self._worker.writer, self._worker.settings
        counts = collections.Counter[str]()
        for row, result in results:
            share, is_own = result["read_share"], result.get("written_by") != "fallback"
            if self._page:
                read = (
                    summarizer.read_spans(row, self._style, share)
                    if summarizer and is_own
                    else None
                )
                self._page.add(row, result, read)
            counts.update(
                rows=1,
                too_long=share is not None and share < 1,
                doubted=bool(result.get("doubtful")),
                empty=result.get("doubtful") == [EMPTY_SUMMARY],
                handed_on=result.get("was_handed_on", 0),
                replaced=not is_own,
            )
            yield row, {key: value for key, value in result.items() if key not in FOR_THE_JOB}
        count = counts["rows"]
        if counts["too_long"]:
            part = "a part" if not style or style.reading.by_passages else "the start"
            part = "the best sentences" if style and style.reading.selects else part
            message = "warning: %d of %d documents did not fit; only %s of each was read"
            log.warning(message, counts["too_long"], count, part)
        if counts["empty"]:
            message = "warning: %d of %d documents got an empty summary, which counts as doubtful"
            log.warning(message, counts["empty"], count)
        if writer and writer.checker:
            log.info("%s doubts %d of %d summaries", writer.checker.name, counts["doubted"], count)
        if summarizer and (seconds := summarizer.checking_seconds):  # a cluster's keep their own
            log.info("Checking took %.0f seconds; --checker=none skips it", seconds)
        if self._options.fallback:
            message = "%d of %d rows (%.0f%%) were handed on, and %d have the fallback's summary"
            handed = counts["handed_on"]
            log.info(message, handed, count, 100 * handed / count, counts["replaced"])
