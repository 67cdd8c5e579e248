"""Counts the summaries that have a name or a number that their article lacks."""

from collections.abc import Sequence

from tfsumm.checking.unsupported import unsupported_in
from tfsumm.data.rows import Row, with_prompt
from tfsumm.evaluation.metrics import Output
from tfsumm.text.casing import usual_casing


def unsupported_share(rows: Sequence[Row], outputs: Sequence[Output]) -> float | None:
    """Returns that share, or None if the summaries' casing does not tell names from other words."""
    unsupported_by_row = [output.unsupported for output in outputs]
    if None in unsupported_by_row:
        texts = [output.text for output in outputs]
        if usual_casing(texts) in ("capitals", "title", "lower"):
            return None
        unsupported_by_row = list(unsupported_in([row.article for row in rows], texts))
    return sum(map(bool, unsupported_by_row)) / len(unsupported_by_row)


def number_precision(rows: Sequence[Row], texts: Sequence[str]) -> float | None:
    """Returns the share of all the amounts in `texts` that their documents have.

    None if they have none.
    """
    from tfsumm.text import amounts

    counts = map(amounts.counts, texts, map(with_prompt, rows))
    held, claimed = map(sum, zip(*counts, strict=True))
    return held / claimed if claimed else None
