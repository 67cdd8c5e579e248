"""Implements the `check` command."""

import contextlib
import dataclasses
import functools
import logging
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from tfsumm import files
from tfsumm.chat import traffic
from tfsumm.checking.opening import checkpoint_name
from tfsumm.data.corpus import PAIRS, Corpus
from tfsumm.data.rows import Row
from tfsumm.data.splits import Seen
from tfsumm.decoding.batch_plan import planned
from tfsumm.evaluation import agreement, predictions, tables
from tfsumm.evaluation.editor_page import EditorPage
from tfsumm.evaluation.settings import EvaluateOptions
from tfsumm.jobs import resuming
from tfsumm.jobs.batch_work import Checking
from tfsumm.jobs.output import CHECKED_COLUMNS, Output, Result
from tfsumm.jobs.settings import CheckOptions
from tfsumm.options import prompts
from tfsumm.options.checking import VerdictOptions
from tfsumm.options.reading import ReadOptions
from tfsumm.progress import progress
from tfsumm.storage import opening, seen

log = logging.getLogger(__name__)


class CheckJob:
    def __init__(self, given: Mapping[str, Any]) -> None:
        self._options = options = CheckOptions.pick(given)
        self._name = checkpoint_name(VerdictOptions.pick(given).checker or "default")
        self._threshold = VerdictOptions.pick(given).support_threshold
        self._read = ReadOptions.pick(given)
        self._corpus = Corpus(options.input, self._read, prompt=options.prompt)
        self._inputs, self._predicted = self._corpus.paths(), None
        if options.predictions:
            check_settings = {
                k: v for k, v in options.as_dict().items() if k.startswith(("predictions", "split"))
            }
            self._predicted = EvaluateOptions(data=(options.input,), **check_settings)
            self._inputs += predictions.open_predictions(self._predicted).paths()

    def reads(self) -> list[Path]:
        return [*self._inputs, *opening.model_files(self._name)]

    def run(self) -> dict[str, Any]:
        """Writes what was asked for, and returns the totals."""
        options = self._options
        columns = {"model_summary": str} if options.predictions else {}
        output = Output(options.output, columns | CHECKED_COLUMNS | {"evidence": str}, self._inputs)
        report = Path(options.report).expanduser() if options.report else None
        kept_by = output.file or report
        with contextlib.ExitStack() as stack:
            journal = stack.enter_context(resuming.journal_beside(kept_by, self._inputs))
            count, digest = resuming.read_through(self._rows(), output, options.input)
            worker = Checking(self._name, self._threshold)
            traffic.refuse_cluster(worker.recipients, options.ray_address)
            stack.enter_context(
                resuming.sending(worker.recipients, self._rows(), kept_by, self._inputs)
            )
            batches = functools.partial(planned, self._rows())
            bar = progress(None, "checking", total=count)
            results = resuming.results(batches, worker, journal, digest, options.ray_address, bar)
            tally = _Tally(seen.read(self._name), self._threshold)
            page = EditorPage(prompts.field_names(options.prompt))

            def noted() -> Iterator[Result]:
                for row, result in results:
                    tally.add(row, result["support"])
                    if report:
                        page.add(row, result, None)
                    yield row, result

            if options.output:
                output.write(noted())
            else:
                sum(1 for _ in noted())
            if report:
                page.write(report, files.permissions_to_quote(self._inputs, report))
        return tally.totals()

    @functools.cached_property
    def _predictions(self) -> list[Row]:
        assert self._predicted
        (predicted_rows,) = predictions.joined(
            self._predicted, [self._corpus], self._read, ("article",)
        )
        return list(predicted_rows)

    def _rows(self) -> Iterator[Row]:
        """Yields each article with the summary to check, and with any editor's verdict on that
        summary.
        """
        split = self._options.split
        if self._predicted:
            for row, prediction in zip(
                self._corpus.rows(split, ("article",), True), self._predictions, strict=True
            ):
                yield dataclasses.replace(
                    row, references=prediction.references, supported=prediction.supported
                )
            return
        corpus = predictions.to_judge(self._corpus, split, PAIRS, "summary_field")
        yield from corpus.rows(split, PAIRS, True)


class _Tally:
    def __init__(self, met: Seen, threshold: float) -> None:
        """`met` are the rows that the checker was trained on, where its agreement would be too
        good.
        """
        self._met, self._count, self._passed, self._left_out = met, 0, 0, 0
        self._threshold = threshold
        self._judged: list[tuple[float, bool]] = []

    def add(self, row: Row, support: float) -> None:
        self._count += 1
        self._passed += support >= self._threshold
        if row.supported is not None and self._met.allows("test", row):
            self._judged.append((support, row.supported))
        elif row.supported is not None:
            self._left_out += 1

    def totals(self) -> dict[str, Any]:
        if self._left_out:
            message = "warning: %d verdicts are not compared: the checker has met their articles"
            log.warning(message, self._left_out)
        totals = {"count": self._count, "supported_share": self._passed / self._count}
        totals["support_threshold"] = self._threshold
        if not self._judged:
            return totals
        support, verdicts = zip(*self._judged, strict=True)
        return totals | agreement.agreement(support, verdicts, self._threshold)


def as_text(totals: dict[str, Any]) -> str:
    lines = [f"{totals['supported_share']:.0%} of {totals['count']} summaries are supported"]
    if totals.get("auc") is not None:
        lines += [
            f"Against `supported`, the AUC is {totals['auc']:.2f}, and the balanced accuracy at "
            f"{totals['support_threshold']} is {totals['balanced_accuracy']:.2f}"
        ]
    if "thresholds" in totals:
        header = ["support of at least", "kept", "sound among those", "95% interval"]
        rows = [
            [
                t["threshold"],
                t["kept"],
                t["sound"],
                t["interval"] and "{:.2f} to {:.2f}".format(*t["interval"]),
            ]
            for t in totals["thresholds"]
        ]
        lines += ["", tables.table(header, rows), "", _advice(totals["suggested_threshold"])]
    return "\n".join(lines)


def _advice(suggested: dict[str, Any] | None) -> str:
    if not suggested:
        return (
            "This file shows no threshold at which 9 in 10 of the kept summaries were sound. "
            f"That needs at least {agreement.FEWEST_KEPT} kept summaries that have verdicts."
        )
    return (
        "--support_threshold={threshold} is the lowest at which 9 in 10 of the kept summaries were "
        "sound. It keeps {kept:.0%} of those that have verdicts.".format(**suggested)
    )
