"""Reads a file of predictions, and joins it to the rows that it is scored on."""

import collections
import dataclasses
import itertools
import re
from collections.abc import Sequence

from tfsumm.data import fields
from tfsumm.data.corpus import Corpus
from tfsumm.data.rows import Reading, Row
from tfsumm.errors import UserError
from tfsumm.evaluation.settings import EvaluateOptions
from tfsumm.options.reading import ReadOptions

_OURS = "model_summary"
_SEARCHED_ROWS = 1000  # for the names of the fields, as a JSON row may lack one


def joined(
    options: EvaluateOptions, corpora: Sequence[Corpus], read: ReadOptions, needs: tuple[str, ...]
) -> list[list[Row]]:
    """Matches each row of each corpus with its prediction, by id or else in order.

    If it `needs` summaries, the rows that have none are left out.
    """

    def is_wanted(row: Row) -> bool:
        return bool(row.references) or "summary" not in needs

    path, split = options.predictions, options.split
    source, predictions = _read(options, read)
    by_corpus = [list(corpus.rows(split, needs)) for corpus in corpora]
    rows = list(itertools.chain(*by_corpus))
    ids, their_ids = ([str(row.id) for row in records] for records in (rows, predictions))
    scorable = list(filter(is_wanted, rows))
    while not source.has_ids and len(predictions) > len(rows) and not predictions[-1].summary:
        predictions.pop()  # blank lines at the end of a text file
    numbered = not all(corpus.has_ids for corpus in corpora)
    if not source.has_ids or ids == their_ids:
        if len(predictions) not in (len(rows), len(scorable)):
            raise UserError(
                f"{path} has no ids, and {len(predictions)} summaries for {len(rows)} rows; "
                "give one for each row, in order, or give both files an `id`"
            )
        owners = rows if len(predictions) == len(rows) else scorable
        corpus_predictions = [
            p for row, p in zip(owners, predictions, strict=True) if is_wanted(row)
        ]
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
        corpus_predictions = [by_id[str(row.id)] for row in scorable]
    _refuse_the_references(options, corpus_predictions, scorable)
    remaining = iter(corpus_predictions)
    return [[next(remaining) for row in corpus_rows if is_wanted(row)] for corpus_rows in by_corpus]


def open_predictions(options: EvaluateOptions) -> Corpus:
    field, encoding = options.predictions_field, options.predictions_encoding
    read = ReadOptions(encoding, summary_field=field, summary_list="sentences")
    return Corpus(options.predictions, read, "predictions")


def to_judge(corpus: Corpus, split: str, needs: tuple[str, ...], flag: str) -> Corpus:
    """Returns `corpus`, with the summaries that are to be judged.

    One field holds them in every row.

    A table that `summarize` wrote has the input's own summaries too, so ours come first.
    """
    if named := corpus.options.summary_field:
        return corpus.with_summaries_in(named)

    def names_beside(field: str) -> list[str]:
        rows = corpus.with_summaries_in(field).rows(split, needs, cells=True)
        top = itertools.islice(rows, _SEARCHED_ROWS)
        return list(dict.fromkeys(name for row in top for name, _ in row.cells))

    try:
        summary_columns = [
            n for n in names_beside(_OURS) if re.fullmatch(rf"(?i)\s*{_OURS}(_\d+)?\s*", n)
        ]
    except fields.MissingField:
        summary_columns = fields.candidates(names_beside(""), "summary", Reading(corpus.options))
    if len(set(map(fields.folded, summary_columns))) > 1:
        raise UserError(
            f"{corpus.location} has the columns {', '.join(summary_columns)}; choose with --{flag}"
        )
    return corpus.with_summaries_in(summary_columns[0] if summary_columns else "")


def _read(options: EvaluateOptions, read: ReadOptions) -> tuple[Corpus, list[Row]]:
    source = to_judge(open_predictions(options), "test", ("summary",), "predictions_field")
    rows = list(source.rows("test", ("summary",), cells=True))
    names = [name for row in rows[:1] for name, _ in row.cells]
    if read.id_field and (id_columns := fields.matching(names, [read.id_field])):
        source.has_ids = True
        rows = [
            dataclasses.replace(row, id=str(dict(row.cells).get(id_columns[0]))) for row in rows
        ]
    return source, rows


def _refuse_the_references(
    options: EvaluateOptions, predictions: list[Row], rows: list[Row]
) -> None:
    """Refuses a perfect score from a copy of the data that has its predictions in another field."""
    if options.predictions_field or [p.summary for p in predictions] != [
        row.summary for row in rows
    ]:
        return
    usual = set(itertools.chain(*fields.USUAL_NAMES.values(), [_OURS, "supersedes"]))
    cells = dict(predictions[0].cells)
    others = [
        name
        for name, value in cells.items()
        if isinstance(value, str) and " " in value.strip() and value != rows[0].article
        if fields.folded(name) not in usual
    ]
    if others and _OURS not in cells:
        raise UserError(
            f"The summaries of {options.predictions} are the references themselves; name the "
            f"predictions with --predictions_field, such as {others[0]!r}"
        )
