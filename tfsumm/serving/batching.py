"""Decoding the rows of concurrent requests together."""

import asyncio
import collections
import contextlib
from dataclasses import dataclass
from typing import Any

import numpy as np

from tfsumm.errors import ServerError
from tfsumm.serving.batching_parameters import BatchingParameters, read_batching_parameters
from tfsumm.serving.settings import ServeOptions
from tfsumm.serving.versions import Columns, Version


@dataclass(frozen=True)
class _Row:
    version: Version
    signature: str
    inputs: dict[str, Any]
    result: asyncio.Future


class Batcher:
    """One batch runs at a time. The rows that arrive meanwhile make the next."""

    def __init__(self, options: ServeOptions) -> None:
        path = options.batching_parameters_file
        parameters = read_batching_parameters(path) if path else BatchingParameters()
        self.capacity = parameters.max_batch_size * parameters.max_enqueued_batches
        self._size = parameters.max_batch_size if options.enable_batching else 1
        self._timeout = parameters.batch_timeout_micros / 1e6
        self._queue: collections.deque[_Row] = collections.deque()
        self._arrived = asyncio.Event()

    def check_count(self, count: int) -> None:
        if not 0 < count <= self.capacity:
            raise ServerError(
                "INVALID_ARGUMENT", f"A request takes 1 to {self.capacity} rows, not {count}"
            )

    async def submit(self, version: Version, signature: str, inputs: Columns) -> Columns:
        count = len(inputs["article"])
        self.check_count(count)
        if len(self._queue) + count > self.capacity:
            raise ServerError("UNAVAILABLE", "The batch queue is full; try again shortly")
        loop = asyncio.get_running_loop()
        rows = [
            _Row(version, signature, {k: v[i] for k, v in inputs.items()}, loop.create_future())
            for i in range(count)
        ]
        self._queue.extend(rows)
        self._arrived.set()
        return _stack(await asyncio.gather(*(row.result for row in rows)))

    async def run(self) -> None:
        while True:
            await self._fill()
            first = self._queue[0]
            batch: list[_Row] = []
            rest: collections.deque[_Row] = collections.deque()
            for row in (
                row for row in self._queue if not row.result.done()
            ):  # else its caller left
                fits = (row.version, row.signature) == (first.version, first.signature)
                (batch if fits and len(batch) < self._size else rest).append(row)
            self._queue = rest
            if batch:
                await _decode(batch)

    async def _fill(self) -> None:
        """Waits for a row, then for more until none has come for the timeout or a batch is full."""
        with contextlib.suppress(TimeoutError):
            while len(self._queue) < self._size:
                self._arrived.clear()
                async with asyncio.timeout(self._timeout if self._queue else None):
                    await self._arrived.wait()


async def _decode(batch: list[_Row]) -> None:
    first = batch[0]
    inputs = {
        name: np.array(
            [row.inputs[name] for row in batch], object if isinstance(value, bytes) else np.int32
        )
        for name, value in first.inputs.items()
    }
    try:
        outputs = await asyncio.to_thread(first.version.run, first.signature, inputs)
    except Exception as error:  # its callers hear of it, and the server goes on
        for row in (row for row in batch if not row.result.done()):
            row.result.set_exception(ServerError("INTERNAL", str(error).splitlines()[0]))
        return
    for index, row in enumerate(batch):
        if not row.result.done():
            row.result.set_result(
                {name: values[index : index + 1] for name, values in outputs.items()}
            )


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
