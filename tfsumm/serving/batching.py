"""Decodes the rows of concurrent requests together."""

import asyncio
import contextlib
import math
import time
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from tfsumm.decoding.outputs import NO_SOURCES
from tfsumm.errors import ServerError
from tfsumm.serving.batching_parameters import BatchingParameters, read_batching_parameters
from tfsumm.serving.scheduling import SCANNED_BYTES_A_UNIT, Scheduler, Waiting, units
from tfsumm.serving.settings import ServeOptions
from tfsumm.serving.versions import Columns, Version

_STOPPING = "The server is stopping"
_LULL_SECONDS, _MOST_LULL_WAIT = 0.1, 3.0
_STALE_SECONDS = 10  # after this long with no batch, a request is tried whatever the timings say


class _Request(NamedTuple):
    version: Version
    signature: str
    inputs: Columns
    outputs: list[Any]  # for each row, once it is known
    result: asyncio.Future


class Batcher:
    """Batches the rows of concurrent requests.

    Scanning a huge article takes seconds, so such requests have their own lane.
    """

    def __init__(self, options: ServeOptions) -> None:
        path = options.batching_parameters_file
        parameters = read_batching_parameters(path) if path else BatchingParameters()
        self.capacity = parameters.max_batch_size * parameters.max_enqueued_batches
        rows = parameters.max_batch_size if options.enable_batching else 1
        self._lanes = [_Lane(rows, parameters.batch_timeout_micros / 1e6) for _ in range(2)]
        self._is_closed, self._last_refusal = False, 0.0

    def check_count(self, count: int) -> None:
        if not 0 < count <= self.capacity:
            raise ServerError(
                "INVALID_ARGUMENT", f"A request takes 1 to {self.capacity} rows, not {count}"
            )

    async def submit(
        self, version: Version, signature: str, inputs: Columns, timeout: float | None
    ) -> Columns:
        articles = inputs["article"]
        self.check_count(len(articles))
        if self._is_closed:
            self._last_refusal = time.monotonic()
            raise ServerError("UNAVAILABLE", _STOPPING)
        if sum(lane.scheduler.rows for lane in self._lanes) + len(articles) > self.capacity:
            raise ServerError("UNAVAILABLE", "The batch queue is full; try again shortly")
        lane = self._lanes[max(map(len, articles)) > SCANNED_BYTES_A_UNIT]
        return await lane.submit(version, signature, inputs, timeout)

    async def run(self) -> None:
        await asyncio.gather(*(lane.run() for lane in self._lanes))

    async def drain(self, seconds: float) -> None:
        """Refuses new requests, and waits that long for the others. Those left are unavailable.

        gRPC cancels a call that it has received and not yet handed over when it stops, and clients
        do not retry that. So this also waits a little for a lull in the calls.
        """
        self._is_closed, began = True, time.monotonic()
        self._last_refusal = began
        while (now := time.monotonic()) < began + seconds and (
            any(lane.requests for lane in self._lanes)
            or now < min(self._last_refusal + _LULL_SECONDS, began + _MOST_LULL_WAIT)
        ):
            await asyncio.sleep(0.02)
        for lane in self._lanes:
            _fail(lane.requests.values(), ServerError("UNAVAILABLE", _STOPPING))


class _Lane:
    """A queue that runs one batch at a time. The rows that arrive meanwhile make the next batch."""

    def __init__(self, most_rows: int, timeout: float) -> None:
        self.scheduler, self._timeout = Scheduler(most_rows), timeout
        self.requests: dict[Waiting, _Request] = {}
        self._arrived, self._free_at = asyncio.Event(), 0.0

    async def submit(
        self, version: Version, signature: str, inputs: Columns, timeout: float | None
    ) -> Columns:
        count, loop, scheduler = len(inputs["article"]), asyncio.get_running_loop(), self.scheduler
        now, costs = (
            loop.time(),
            [units(article, version.bytes_read) for article in inputs["article"]],
        )
        deadline = math.inf if timeout is None else now + timeout
        waiting = Waiting((version.serial, signature), costs, deadline)
        is_stale = not self.requests and now > self._free_at + _STALE_SECONDS
        if not (scheduler.has_time_for(waiting, now, max(now, self._free_at)) or is_stale):
            message = "It would not be done by its deadline; try again, or send fewer rows"
            raise ServerError("UNAVAILABLE", message)
        request = _Request(version, signature, inputs, [None] * count, loop.create_future())
        self.requests[waiting] = request
        scheduler.queue.append(waiting)
        self._arrived.set()
        try:
            return _stack(await asyncio.wait_for(request.result, timeout))
        except TimeoutError:
            raise ServerError("DEADLINE_EXCEEDED", "The deadline has passed") from None
        finally:  # also if its caller has left
            del self.requests[waiting]
            if waiting in scheduler.queue:
                scheduler.queue.remove(waiting)

    async def run(self) -> None:
        loop, scheduler = asyncio.get_running_loop(), self.scheduler
        while True:
            await self._fill()
            if not scheduler.queue:  # its caller has left meanwhile
                continue
            began = loop.time()
            batch = scheduler.next_batch(began)
            timing, size = scheduler.timings[batch[0][0].kind], sum(w.costs[n] for w, n in batch)
            self._free_at = began + timing.seconds(size)
            if await _decode([(self.requests[waiting], index) for waiting, index in batch]):
                timing.note(size, loop.time() - began)
            self._free_at = loop.time()

    async def _fill(self) -> None:
        """Waits for a row, then for more until none has come for the timeout or a batch is full."""
        scheduler = self.scheduler
        with contextlib.suppress(TimeoutError):
            while scheduler.rows < scheduler.most_rows:
                self._arrived.clear()
                async with asyncio.timeout(self._timeout if scheduler.queue else None):
                    await self._arrived.wait()


def _fail(requests: Iterable[_Request], error: ServerError) -> None:
    for request in requests:
        if not request.result.done():
            request.result.set_exception(error)


async def _decode(batch: list[tuple[_Request, int]]) -> bool:
    """Runs a batch, each row of which is a request and an index into it.

    Returns whether the model ran.
    """
    first = batch[0][0]
    inputs = {
        name: np.array([request.inputs[name][index] for request, index in batch], values.dtype)
        for name, values in first.inputs.items()
    }
    try:
        outputs = await asyncio.to_thread(first.version.run, first.signature, inputs)
    except Exception as error:  # its callers hear of it, and the server goes on
        cause = ServerError("INTERNAL", str(error).splitlines()[0])
        _fail((request for request, _ in batch), cause)
        return False
    for row, (request, index) in enumerate(batch):
        row_outputs = {name: values[row : row + 1] for name, values in outputs.items()}
        request.outputs[index] = row_outputs
        if index + 1 == len(request.outputs) and not request.result.done():
            request.result.set_result(request.outputs)
    return True


def _stack(rows: list[Columns]) -> Columns:
    """Joins rows that may come from different batches, padded to their own longest summary."""
    steps = max(1, *(int(row["length"].max()) for row in rows)) if "length" in rows[0] else 0
    sentences = (
        max(1, *(int((row["starts"] >= 0).sum()) for row in rows)) if "starts" in rows[0] else 0
    )

    def fitted(name: str, values: np.ndarray) -> np.ndarray:
        if values.ndim < 3 and name not in NO_SOURCES:
            return values
        size, filler = (sentences, -1) if name in NO_SOURCES else (steps, 0)
        result = np.full(
            (*values.shape[:-1], size), b"" if values.dtype == object else filler, values.dtype
        )
        result[..., : values.shape[-1]] = values[..., :size]
        return result

    return {name: np.concatenate([fitted(name, row[name]) for row in rows]) for name in rows[0]}
