"""Merging the files that editors download from a review page."""

import collections
from collections.abc import Iterable, Iterator

from tfsumm.data.rows import Row, warn_once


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
