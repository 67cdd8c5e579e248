"""Decides which rows run next, and which requests can be answered in time.

It has no clock and no model.
"""

import collections
import math
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace

_READ_BYTES_A_UNIT = 2000
# The rest of an article is only scanned, for its best sentences and for the summary's names.
SCANNED_BYTES_A_UNIT = 200_000
_MEMORY = 0.9  # how much a batch's time still counts after the next one
_MARGIN = 1.25  # a batch's time depends on what it writes, which is not known beforehand
# A request waits for the batch that is running and then for its own, so each may take under half.
_DEADLINE_SHARE = 0.48
_PATIENCE_SECONDS = 60  # for this long, a deadline tells what the next callers will ask for


def units(article: bytes, bytes_read: int) -> float:
    """Returns a row's cost, as a multiple of an empty one's.

    The model reads `bytes_read` at most.
    """
    size = len(article)
    return 1 + min(size, bytes_read) / _READ_BYTES_A_UNIT + size / SCANNED_BYTES_A_UNIT


class Timing:
    """A linear model of a batch's seconds from its units, fitted to the latest batches."""

    def __init__(self) -> None:
        self._sums = [0.0] * 5  # of 1, x, y, x * x and x * y
        self._fixed = self._slope = 0.0

    def note(self, size: float, seconds: float) -> None:
        new = (1, size, seconds, size * size, size * seconds)
        count, *sums = self._sums = [_MEMORY * a + b for a, b in zip(self._sums, new, strict=True)]
        x, y, xx, xy = (total / count for total in sums)
        # Batches of one size show no slope, so it is drawn to where a batch costs one unit more.
        self._slope = min(max((xy - x * y + y / (x + 1)) / (xx - x * x + 1), 0.0), y / x)
        self._fixed = y - self._slope * x

    def seconds(self, size: float) -> float:
        """Predicts a batch's seconds, with a margin. It is 0 until a batch has been timed."""
        return _MARGIN * (self._fixed + self._slope * size)


@dataclass(eq=False)
class Waiting:
    """A request's rows that have not been started."""

    kind: Hashable  # only rows of one kind can share a batch
    costs: Sequence[float]
    deadline: float
    taken: int = 0


@dataclass
class Scheduler:
    """Requests take turns to give a batch one row, so a large one cannot hold up the others."""

    most_rows: int
    queue: list[Waiting] = field(default_factory=list)
    timings: dict[Hashable, Timing] = field(default_factory=lambda: collections.defaultdict(Timing))
    _shortest: tuple[float, float] = (math.inf, 0.0)  # the shortest timeout, and when it was seen

    @property
    def rows(self) -> int:
        return sum(len(waiting.costs) - waiting.taken for waiting in self.queue)

    def has_time_for(self, new: Waiting, now: float, free_at: float) -> bool:
        """Returns whether `new` would end in time, and make no other request late.

        The running batch ends at `free_at`.
        """
        timeout, (shortest, seen_at) = new.deadline - now, self._shortest
        # A deadline that small batches could not meet must not make everyone's batches small.
        is_possible = _DEADLINE_SHARE * timeout > self.timings[new.kind].seconds(sum(new.costs))
        if is_possible and (timeout <= shortest or now > seen_at + _PATIENCE_SECONDS):
            self._shortest = (timeout, now)
        every = [*self.queue, new]
        timed = (self.timings[w.kind].seconds(cost) for w in every for cost in w.costs[w.taken :])
        one_by_one = sum(timed)
        if free_at + one_by_one <= min(member.deadline for member in every):
            return True
        return self._late(every, free_at) <= self._late(self.queue, free_at)

    def next_batch(self, now: float) -> list[tuple[Waiting, int]]:
        """Takes rows from the queue, each as its request and its place there."""
        return self._take(self.queue, now)[0]

    def _take(self, queue: list[Waiting], now: float) -> tuple[list[tuple[Waiting, int]], float]:
        """Takes the next batch from `queue`, and returns it with the time at which it would end."""
        shortest, seen_at = self._shortest
        is_recent = now < seen_at + _PATIENCE_SECONDS
        limit = now + (_DEADLINE_SHARE * shortest if is_recent else math.inf)
        kind, size, batch = queue[0].kind, 0.0, list[tuple[Waiting, int]]()
        timing, turns = self.timings[kind], collections.deque(w for w in queue if w.kind == kind)
        most = self.most_rows if timing.seconds(1) else 1  # the first batch is there to be timed
        while turns and len(batch) < most:
            next_turn = turns.popleft()
            limit = min(limit, next_turn.deadline)
            if batch and now + timing.seconds(size + next_turn.costs[next_turn.taken]) > limit:
                break
            batch.append((next_turn, next_turn.taken))
            size, next_turn.taken = size + next_turn.costs[next_turn.taken], next_turn.taken + 1
            if next_turn.taken < len(next_turn.costs):
                turns.append(next_turn)
        served = dict.fromkeys(request for request, _ in batch)
        others = [request for request in queue if request not in served]
        queue[:] = others + [request for request in served if request.taken < len(request.costs)]
        return batch, now + timing.seconds(size)

    def _late(self, requests: Iterable[Waiting], start: float) -> set[Waiting]:
        """Returns the requests that would miss their deadlines, even if no other came."""
        originals = {replace(member): member for member in requests}
        queue, late = list(originals), set()
        while queue:
            batch, start = self._take(queue, start)
            late |= {originals[request] for request, _ in batch if start > request.deadline}
        return late
