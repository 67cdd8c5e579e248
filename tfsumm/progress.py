"""Shows progress bars and example rows while commands work."""

import sys
from collections.abc import Iterable, Mapping
from typing import Any

from tqdm import tqdm


def progress(items: Iterable[Any] | None, label: str, unit: str = "row", **options: Any) -> tqdm:
    """Returns a bar that shows only for long work, and seldom redraws when it goes
    to a log file.
    """
    terminal = sys.stderr.isatty()
    pause = 0.5 if terminal else 30.0
    return tqdm(
        items,
        desc="".join(filter(str.isprintable, label)),  # it may hold a file's name
        unit=unit,
        delay=2 if terminal else 10,
        mininterval=pause,
        maxinterval=max(pause, 10),
        dynamic_ncols=True,
        leave=False,
        **options,
    )


def example(heading: str, texts: Mapping[str, str], most: int = 300) -> str:
    """Lays out a row's labelled texts for a terminal, each cut to `most` characters."""
    lines = [heading]
    for label, text in texts.items():
        shown = " ".join(text[: 10 * most].split())
        lines.append(f"  {label + ':':13}{shown[:most]}" + " ..." * (len(shown) > most))
    return "\n".join(lines)
