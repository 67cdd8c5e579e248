"""Joins the rows of a table in which each row is one turn, under --speaker_field."""

import collections
import dataclasses
from collections.abc import Iterable, Iterator
from pathlib import Path

from tfsumm.data import conversations
from tfsumm.data.fields import folded
from tfsumm.data.rows import Row, make_row
from tfsumm.errors import UserError

_GROUP_NAMES = [
    f"{kind}{end}"
    for kind in ("conversation", "dialogue", "dialog", "chat", "call", "meeting", "thread")
    for end in ("_id", " id", "id")
]


def joined(turns: Iterable[Row], speaker_field: str, path: Path) -> Iterator[Row]:
    """Groups by a field such as `conversation_id`, or by an `id` that repeats, or not at all."""
    rows = list(turns)
    cells = [{folded(name): value for name, value in row.cells} for row in rows]
    if not any(folded(speaker_field) in values for values in cells):
        raise UserError(f"{path}: --speaker_field={speaker_field} names no field")
    keys = [next((v[name] for name in _GROUP_NAMES if name in v), None) for v in cells]
    if not any(keys) and len(ids := [row.id for row in rows]) > len(set(ids)):
        keys = list(ids)
    groups, key = collections.defaultdict(list), path.name
    for row, values, stated in zip(rows, cells, keys, strict=True):
        key = key if stated in (None, "") else stated  # a sheet may name it on its first row alone
        groups[key].append(
            (row, {"speaker": values.get(folded(speaker_field)), "text": row.article})
        )
    for key, group in groups.items():
        summaries = dict.fromkeys(row.references for row, _ in group if row.references)
        if len(summaries) > 1:
            raise UserError(
                f"{path}: the turns of {key} have different summaries; "
                "tell conversations apart with a field named conversation_id"
            )
        article = conversations.from_turns([turn for _, turn in group], str(path))
        row = make_row(str(path), key, article, next(iter(summaries), ()))
        verdicts = {turn.supported for turn, _ in group}
        yield dataclasses.replace(row, supported=False if False in verdicts else None)
