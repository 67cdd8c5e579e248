"""Editors' verdicts: merging the files from a review page, and keeping rejected summaries out."""

import collections
import dataclasses
from collections.abc import Iterable, Iterator

from tfsumm.data.markup import without_tags
from tfsumm.data.rows import Row, article_hash, warn_once


def merged(rows: Iterable[Row]) -> Iterator[Row]:
    """A reviewed row counts once, in however many files it stands. Other rows pass as they are."""
    reviewed: dict[str, dict[tuple[str, bool | None], Row]] = collections.defaultdict(dict)
    for row in rows:
        if row.review_key:
            reviewed[row.review_key].setdefault((row.summary, row.supported), row)
        else:
            yield row
    disputed = 0
    for lines in reviewed.values():
        sound = {summary for summary, supported in lines if supported}
        # One editor may reject what another also corrects. Any other difference is a dispute.
        if len(sound) > 1 or any((summary, False) in lines for summary in sound):
            disputed += 1
        else:
            yield from lines.values()
    if disputed:
        warn_once(f"left out {disputed} row(s) on which editors disagree; a review page shows them")


def pair_hash(article: str, summary: str) -> int:
    """It ignores spacing, letter case and sentence tags."""
    return article_hash(f"{without_tags(article)}\0{without_tags(summary)}")


def rejections(rows: Iterable[Row]) -> set[int]:
    return {pair_hash(row.article, row.summary) for row in rows if row.supported is False}


def without_rejected(row: Row, rejected: set[int]) -> Row:
    """`row` without the summaries that it rejects, or whose `pair_hash` any other row rejects."""
    if not row.references or not (rejected or row.supported is False):
        return row
    kept = tuple(each for each in row.references if pair_hash(row.article, each) not in rejected)
    if kept and row.supported is not False:
        return dataclasses.replace(row, references=kept)
    return dataclasses.replace(row, references=(), supported=False, rejected=row.summary)
