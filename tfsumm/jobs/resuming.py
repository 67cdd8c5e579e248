"""Keeps each batch's results beside a job's output, until that output is whole."""

import collections
import contextlib
import hashlib
import itertools
import json
import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from tqdm import tqdm

from tfsumm import files
from tfsumm.chat import traffic
from tfsumm.data import workers
from tfsumm.data.journal import Journal
from tfsumm.data.rows import Row
from tfsumm.decoding.batch_plan import Planned, in_order
from tfsumm.errors import UserError
from tfsumm.jobs.batch_work import Checking, Summarizing
from tfsumm.jobs.output import Output, Result

log = logging.getLogger(__name__)


def read_through(rows: Iterable[Row], output: Output, name: str) -> tuple[int, str]:
    """Counts and hashes the rows. A bad row stops the job here, before any work is done."""
    count, digest = 0, hashlib.sha256()
    for row in rows:
        count += 1
        output.note(row)
        digest.update(json.dumps([row.article, row.references, row.rejected, row.prompt]).encode())
        digest.update(files.encoded(repr(row.cells)))
    if not count:
        raise UserError(f"{name} has no rows")
    return count, digest.hexdigest()


@contextlib.contextmanager
def journal_beside(path: Path | None, inputs: list[Path]) -> Iterator[Journal | None]:
    """Opens the job's journal, which is removed once the job succeeds.

    With no `path`, nothing is kept.
    """
    if not path:
        yield None
        return
    destination = path.with_name(f".{path.name}.journal")
    allowed = files.permissions_to_quote(inputs, path)
    with Journal(destination, allowed, f"Another job is writing {path}") as journal:
        try:
            yield journal
        except BaseException:
            if len(list(itertools.islice(journal.entries(), 2))) < 2:  # it holds no result
                journal.path.unlink()
            raise
        journal.path.unlink()


def sending(
    recipients: Sequence[traffic.Recipient],
    rows: Iterable[Row],
    path: Path | None,
    inputs: list[Path],
) -> contextlib.AbstractContextManager[None]:
    """Caches a chat model's answers one by one, because each is paid for."""
    allowed = files.permissions_to_quote(inputs, path) if path else files.EVERYONE
    return traffic.sending(recipients, rows, path, allowed)


def results(
    batches: Callable[[int], Iterable[Planned]],
    worker: Summarizing | Checking,
    journal: Journal | None,
    digest: str,
    ray_address: str,
    bar: tqdm,
) -> Iterator[Result]:
    """Yields each row's result, in the input's order. `digest` is the hash of the input.

    `batches` plans batches of a given size. A job keeps the size that it began with, so its batches
    are the same in every run. The worker splits any that are larger than its own.
    """
    size, kept, recipients = worker.batch_size, iter(list[Any]()), worker.recipients
    if journal:
        identity = {"the input": digest, "a chat model's address": traffic.addresses(recipients)}
        size, kept = _kept(journal, worker.identity() | identity, size)
    left = iter(batches(size))

    def with_results() -> Iterator[tuple[list[Any], Planned]]:
        for number, (kept_result, batch) in enumerate(zip(kept, left, strict=False)):
            if journal and not number and not worker.would_give(batch[1], kept_result):
                raise _changed("the server's model", journal)
            yield kept_result or worker.work(batch[1]), batch
        sent: collections.deque[Planned] = collections.deque()

        def send(batch: Planned) -> list[Row]:
            sent.append(batch)
            return batch[1]

        faults = traffic.fault_count(recipients)
        for _, kept_result in workers.results(worker, map(send, left), ray_address):
            before, faults = faults, traffic.fault_count(recipients)
            if journal:  # a batch in which a request failed is left empty, to be done again
                journal.append(kept_result if faults == before else [])
            yield kept_result, sent.popleft()

    def numbered() -> Iterator[tuple[int, Result]]:
        with bar:
            for kept_result, (numbers, rows) in with_results():
                bar.update(len(rows))  # their turn in the output may come much later
                yield from zip(numbers, zip(rows, kept_result, strict=True), strict=True)

    return in_order(numbered())


def _kept(journal: Journal, identity: dict[str, Any], size: int) -> tuple[int, Iterator[Any]]:
    """Returns the size of the journal's batches, and their results."""
    entries = journal.entries()
    before, first = next(entries, dict[str, Any]()), next(entries, None)
    if first is None:
        journal.clear()
        journal.append(identity | {"--batch_size": size})
        return size, iter(())
    if changed := [name for name, value in identity.items() if before.get(name) != value]:
        raise _changed(changed[0], journal)
    log.info("Going on from what %s holds", journal.path)
    return before.get("--batch_size", size), itertools.chain([first], entries)


def _changed(what: str, journal: Journal) -> UserError:
    return UserError(
        f"An unfinished job has this output, and {what} has changed since. Undo that to go on "
        f"with it, or delete {journal.path} to start again"
    )
