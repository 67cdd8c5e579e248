"""Progress bars on standard error."""

import sys
from collections.abc import Iterable
from typing import Any

from tqdm import tqdm


def progress(items: Iterable[Any] | None, label: str, unit: str = "row", **options: Any) -> tqdm:
    """A bar that shows only for long work, and seldom redraws when it goes to a log file."""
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
