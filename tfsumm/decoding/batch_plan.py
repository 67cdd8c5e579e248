"""Puts rows of like length into batches, and their results back in order."""

from collections.abc import Iterable, Iterator
from typing import TypeVar

from tfsumm.data.rows import Row, chunks

_SORTED_BATCHES = 16
_CHARACTERS_A_ROW, _MOST_CHARACTERS_READ = 2500, 20_000
Planned = tuple[list[int], list[Row]]  # a batch's rows, after their places in the input
T = TypeVar("T")


def planned(rows: Iterable[Row], size: int, in_windows: bool = False) -> Iterator[Planned]:
    for stretch in chunks(enumerate(rows), size * _SORTED_BATCHES):
        stretch.sort(key=lambda batch: len(batch[1].article))
        while stretch:
            count = size
            if in_windows:  # memory grows with the windows, and not with the rows
                longest = min(len(stretch[:count][-1][1].article), _MOST_CHARACTERS_READ)
                count = max(1, min(count, count * _CHARACTERS_A_ROW // max(longest, 1)))
            batch, stretch = stretch[:count], stretch[count:]
            yield [number for number, _ in batch], [row for _, row in batch]


def in_order(numbered: Iterable[tuple[int, T]]) -> Iterator[T]:
    waiting, due = {}, 0
    for number, result in numbered:
        waiting[number] = result
        while due in waiting:
            yield waiting.pop(due)
            due += 1
