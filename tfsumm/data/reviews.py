"""Merges editors' verdicts from a review page's files, and keeps rejected summaries out."""

import collections
import dataclasses
from collections.abc import Iterable, Iterator
from typing import Any

from tfsumm.data.markup import without_tags
from tfsumm.data.rows import Row, article_hash, warn_once


def current(rows: Iterable[Row]) -> Iterator[Row]:
    """Leaves out the verdicts that a later one supersedes. Reviewed rows come after all others."""
    reviewed = []
    for row in rows:
        if row.review_key:
            reviewed.append(row)
        else:
            yield row
    superseded = frozenset().union(*(row.supersedes for row in reviewed))
    for row in reviewed:
        # An older file has no revisions. Its key stands for its approvals, and its rejections hold.
        revision = row.revision or (row.review_key if row.supported else "")
        is_cleared = row.revision and row.supported is None
        if revision not in superseded and not is_cleared:
            yield dataclasses.replace(row, supersedes=(row.supersedes | {revision}) - {""})


def merged(rows: Iterable[Row]) -> Iterator[Row]:
    """Yields each reviewed row once, however many files have it. Other rows pass unchanged.

    Each reviewed row comes with the revisions that a new verdict on it would supersede.
    """
    reviewed: dict[str, list[Row]] = collections.defaultdict(list)
    for row in current(rows):
        if row.review_key:
            reviewed[row.review_key].append(row)
        else:
            yield row
    distinct: dict[tuple[Any, ...], Row] = {}
    disputed = 0
    for lines in reviewed.values():
        sound = {row.summary for row in lines if row.supported}
        # One editor may reject what another also corrects. Any other difference is a dispute.
        if len(sound) > 1 or any(row.supported is False and row.summary in sound for row in lines):
            disputed += 1
            continue
        for row in lines:
            first = distinct.setdefault(
                key := (row.id, row.article, row.summary, row.supported), row
            )
            distinct[key] = dataclasses.replace(first, supersedes=first.supersedes | row.supersedes)
    yield from distinct.values()
    if disputed:
        warn_once(f"left out {disputed} row(s) on which editors disagree; a review page shows them")


def pair_hash(article: str, summary: str) -> int:
    """Hashes a pair, ignoring spacing, letter case and sentence tags."""
    return article_hash("\0".join(without_tags(t.replace("\0", " ")) for t in (article, summary)))


def rejections(rows: Iterable[Row]) -> set[int]:
    return {pair_hash(row.article, row.summary) for row in current(rows) if row.supported is False}


def without_rejected(row: Row, rejected: set[int]) -> Row:
    """Returns `row` without the summaries that it rejects, or whose `pair_hash` any other row
    rejects.
    """
    if not row.references or not (rejected or row.supported is False):
        return row
    kept = tuple(
        reference
        for reference in row.references
        if pair_hash(row.article, reference) not in rejected
    )
    if kept and row.supported is not False:
        return dataclasses.replace(row, references=kept)
    return dataclasses.replace(row, references=(), supported=False, rejected=row.summary)
