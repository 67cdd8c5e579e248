"""Decoding the rows of concurrent requests together."""

import asyncio
import contextlib
import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from tfsumm.errors import ServerError
from tfsumm.serving.batching_parameters import BatchingParameters, read_batching_parameters
from tfsumm.serving.scheduling import Scheduler, Waiting, units
from tfsumm.serving.settings import ServeOptions
from tfsumm.serving.versions import Columns, Version

_STALE_SECONDS = 10  # after this long with no batch, a request is tried whatever the timings say


class _Request(NamedTuple):
    version: Version
    signature: str
    inputs: Columns
    outputs: list[Any]  # for each row, once it is known
    result: asyncio.Future


class Batcher:
    """One batch runs at a time. The rows that arrive meanwhile make the next."""

    def __init__(self, options: ServeOptions) -> None:
        path = options.batching_parameters_file
        parameters = read_batching_parameters(path) if path else BatchingParameters()
        self.capacity = parameters.max_batch_size * parameters.max_enqueued_batches
        self._scheduler = Scheduler(parameters.max_batch_size if options.enable_batching else 1)
        self._timeout = parameters.batch_timeout_micros / 1e6
        self._requests: dict[Waiting, _Request] = {}
        self._arrived, self._free_at, self._is_closed = asyncio.Event(), 0.0, False

    def check_count(self, count: int) -> None:
        if not 0 < count <= self.capacity:
            raise ServerError(
                "INVALID_ARGUMENT", f"A request takes 1 to {self.capacity} rows, not {count}"
            )

    async def submit(
        self, version: Version, signature: str, inputs: Columns, timeout: float | None
    ) -> Columns:
        count, loop, scheduler = len(inputs["article"]), asyncio.get_running_loop(), self._scheduler
        self.check_count(count)
        if self._is_closed:
            raise ServerError("UNAVAILABLE", "The server is stopping")
        if scheduler.rows + count > self.capacity:
            raise ServerError("UNAVAILABLE", "The batch queue is full; try again shortly")
        now, costs = loop.time(), list(map(units, inputs["article"]))
        waiting = Waiting(
            (version.serial, signature), costs, math.inf if timeout is None else now + timeout
        )
        is_stale = not self._requests and now > self._free_at + _STALE_SECONDS
        if not (scheduler.has_time_for(waiting, now, max(now, self._free_at)) or is_stale):
            message = "It would not be done by its deadline; try again, or send fewer rows"
            raise ServerError("UNAVAILABLE", message)
        request = _Request(version, signature, inputs, [None] * count, loop.create_future())
        self._requests[waiting] = request
        scheduler.queue.append(waiting)
        self._arrived.set()
        try:
            return _stack(await asyncio.wait_for(request.result, timeout))
        except TimeoutError:
            raise ServerError("DEADLINE_EXCEEDED", "The deadline has passed") from None
        finally:  # also if its caller has left
            del self._requests[waiting]
            if waiting in scheduler.queue:
                scheduler.queue.remove(waiting)

    def close(self) -> None:
        """Answers every request that is not done yet as unavailable."""
        self._is_closed = True
        _fail(self._requests.values(), ServerError("UNAVAILABLE", "The server is stopping"))

    async def run(self) -> None:
        loop, scheduler = asyncio.get_running_loop(), self._scheduler
        while True:
            await self._fill()
            if not scheduler.queue:  # its caller has left meanwhile
                continue
            began = loop.time()
            batch = scheduler.next_batch(began)
            timing, size = scheduler.timings[batch[0][0].kind], sum(w.costs[n] for w, n in batch)
            self._free_at = began + timing.seconds(size)
            if await _decode([(self._requests[waiting], place) for waiting, place in batch]):
                timing.note(size, loop.time() - began)
            self._free_at = loop.time()

    async def _fill(self) -> None:
        """Waits for a row, then for more until none has come for the timeout or a batch is full."""
        scheduler = self._scheduler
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
    """Each row is a request and a place in it. Returns whether the model ran."""
    first = batch[0][0]
    inputs = {
        name: np.array([request.inputs[name][place] for request, place in batch], values.dtype)
        for name, values in first.inputs.items()
    }
    try:
        outputs = await asyncio.to_thread(first.version.run, first.signature, inputs)
    except Exception as error:  # its callers hear of it, and the server goes on
        _fail(
            (request for request, _ in batch), ServerError("INTERNAL", str(error).splitlines()[0])
        )
        return False
    for index, (request, place) in enumerate(batch):
        request.outputs[place] = {
            name: values[index : index + 1] for name, values in outputs.items()
        }
        if place + 1 == len(request.outputs) and not request.result.done():
            request.result.set_result(request.outputs)
    return True


def _stack(rows: list[Columns]) -> Columns:
    """Joins rows that may come from different batches, padded to their own longest summary."""
    steps = max(1, *(int(row["length"].max()) for row in rows)) if "length" in rows[0] else 0

    def fitted(values: np.ndarray) -> np.ndarray:
        if values.ndim < 3:
            return values
        result = np.full(
            (*values.shape[:2], steps), b"" if values.dtype == object else 0, values.dtype
        )
        result[..., : values.shape[2]] = values[..., :steps]
        return result

    return {name: np.concatenate([fitted(row[name]) for row in rows]) for name in rows[0]}
