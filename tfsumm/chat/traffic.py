"""Tells the user what is sent to which model, and caches the answers until the job has ended."""

import collections
import contextlib
import logging
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from tfsumm import files
from tfsumm.chat.endpoint import CHARACTERS_A_TOKEN, Endpoint
from tfsumm.chat.replies import Answer
from tfsumm.data.journal import Journal
from tfsumm.data.rows import Row, with_prompt
from tfsumm.errors import UserError

log = logging.getLogger(__name__)

_MEND = (
    "Give the server a larger context (OLLAMA_CONTEXT_LENGTH, or llama-server's --ctx-size), or "
    "give summarize and evaluate a --max_enc_steps that fits it"
)
_FAULTS = {
    "refused": "were refused",
    "unrelated": "got an answer that does not draw on the document, as a refusal would not",
    "failed": "failed on the server, which answered others",
    "empty": "got an empty answer",
    "cut": "got an answer that was cut off; raise --max_dec_steps",
    "too long": f"were too long for the server. {_MEND}",
    "shortened": f"were shortened by the server, which did not say so. {_MEND}",
}


class Recipient(NamedTuple):
    endpoint: Endpoint
    added_characters: int  # what a request has beside its document
    gets_all: bool = True  # a fallback gets only the doubted rows


def fault_count(recipients: Sequence[Recipient]) -> int:
    """Counts the requests that have failed so far. What they spoiled must not be kept."""
    return sum(len(recipient.endpoint.faults) for recipient in recipients)


def addresses(recipients: Sequence[Recipient]) -> str | None:
    """Returns a digest of where documents go, so that no job mixes two servers' answers."""
    return " ".join(recipient.endpoint.address_digest for recipient in recipients) or None


def refuse_cluster(recipients: Sequence[Recipient], ray_address: str) -> None:
    if recipients and ray_address:
        raise UserError(f"--ray_address cannot apply with {recipients[0].endpoint.name}")


@contextlib.contextmanager
def sending(
    recipients: Sequence[Recipient],
    rows: Iterable[Row],
    beside: Path | None = None,
    allowed: int = files.EVERYONE,
) -> Iterator[None]:
    """Wraps all work on `rows`, which it reads only if there are `recipients`.

    If the work stops, the answers so far are in a file `beside` that path, and it resumes there.
    """
    if not recipients:
        yield
        return
    sizes = [len(with_prompt(row)) for row in rows if row.article.strip()]
    for endpoint, added, gets_all in recipients:
        tokens = (sum(sizes) + added * len(sizes)) // CHARACTERS_A_TOKEN
        amount = f"{'' if gets_all else 'up to '}{len(sizes):,} documents, about {tokens:,} tokens"
        log.warning("Sending %s, to %s at %s", amount, endpoint.name, endpoint.host)
        endpoint.documents, endpoint.examples, endpoint.tokens, endpoint.faults = (
            set(),
            set(),
            0,
            [],
        )
    with contextlib.ExitStack() as stack:
        for recipient in recipients:
            stack.callback(_report, recipient.endpoint)
        if beside:
            path = beside.with_name(f".{beside.name.lstrip('.')}.answers")
            journal = stack.enter_context(Journal(path, allowed))
            kept = {key: Answer(*answer) for key, *answer in journal.entries()}
            for recipient in recipients:
                stack.enter_context(recipient.endpoint.keeping(journal, kept))
            stack.callback(_remove_if_empty, path)
        yield
        if beside:
            journal.clear()


def _remove_if_empty(path: Path) -> None:
    if not path.stat().st_size:
        path.unlink()


def _report(endpoint: Endpoint) -> None:
    examples = f" and {len(endpoint.examples):,} examples" * bool(endpoint.examples)
    amount = f"{len(endpoint.documents):,} documents{examples}, {endpoint.tokens:,} tokens"
    log.warning("Sent %s, to %s at %s", amount, endpoint.name, endpoint.host)
    for fault, count in collections.Counter(endpoint.faults).items():
        log.warning("warning: %d of the requests to %s %s", count, endpoint.name, _FAULTS[fault])
