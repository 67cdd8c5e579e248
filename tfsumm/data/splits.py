"""Decides which articles a model may be trained on, validated on and tested on.

An article is known by its hash. What a model has done with one is passed on to every model that
starts from it, and to every student that it teaches.
"""

import enum
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from tfsumm.data.corpus import Corpus
from tfsumm.data.rows import Row, article_hash, warn_once
from tfsumm.errors import UserError

_MOST_HELD_OUT = 1000
_NO_RECORD = "an export has no record of its rows. Use the run folder that it came from"
_OTHER_READING = "an earlier tfsumm trained this model, and it read such documents otherwise"


class Use(enum.IntEnum):
    """What has been done with an article. Where two apply, the higher one holds."""

    NEW = 0
    SET_ASIDE = 1  # it is in a validation split, and has not chosen a checkpoint
    RESERVED = 2  # it is in a test split
    VALIDATED = 3
    TRAINED = 4


ALLOWED = {
    "train": (Use.NEW, Use.TRAINED),
    "validation": (Use.NEW, Use.SET_ASIDE, Use.VALIDATED),
    "test": (Use.NEW, Use.SET_ASIDE, Use.RESERVED),
}


def hashes_of(rows: Iterable[Row]) -> np.ndarray:
    return np.fromiter((article_hash(row.article) for row in rows), np.uint64)


@dataclass(frozen=True, eq=False)
class Seen:
    """The articles that a model has met, or that were kept from it."""

    hashes: np.ndarray = field(default_factory=lambda: np.zeros(0, np.uint64))  # sorted
    uses: np.ndarray = field(default_factory=lambda: np.zeros(0, np.uint8))
    complete: bool = True  # false once an export that is away from its run has had a part in it
    # That of the oldest run that has had a part in it: see `Corpus.reader_version`.
    reader_version: int = 5

    def uses_of(self, hashes: np.ndarray) -> np.ndarray:
        if not self.hashes.size:
            return np.zeros(len(hashes), np.uint8)
        indices = np.minimum(np.searchsorted(self.hashes, hashes), self.hashes.size - 1)
        return np.where(self.hashes[indices] == hashes, self.uses[indices], Use.NEW)

    def having(self, hashes: np.ndarray, *uses: Use) -> np.ndarray:
        """Returns the `hashes` that have one of the `uses`."""
        return hashes[np.isin(self.uses_of(hashes), uses)]

    def allows(self, split: str, row: Row) -> bool:
        return self.uses_of(hashes_of([row]))[0] in ALLOWED[split]

    def marking(self, hashes: np.ndarray, use: Use) -> "Seen":
        return self.merged(Seen(hashes.astype(np.uint64), np.full(len(hashes), use, np.uint8)))

    def merged(self, other: "Seen") -> "Seen":
        hashes, indices = np.unique(
            np.concatenate([self.hashes, other.hashes]), return_inverse=True
        )
        uses = np.zeros(len(hashes), np.uint8)
        np.maximum.at(uses, indices, np.concatenate([self.uses, other.uses]))
        complete = self.complete and other.complete
        return Seen(hashes, uses, complete, min(self.reader_version, other.reader_version))

    def rules_out_overlap(self, corpus: Corpus) -> bool:
        """Returns whether it can tell which rows of `corpus` the model has seen, and warns if it
        cannot.
        """
        causes = [_NO_RECORD] * (not self.complete)
        causes += [_OTHER_READING] * (corpus.reader_version > self.reader_version)
        for cause in causes:
            warn_once(f"cannot rule out overlap with the training data: {cause}")
        return not causes


class Splits(NamedTuple):
    """A corpus's articles, as sorted and distinct hashes. A split that it lacks is None."""

    train: np.ndarray
    validation: np.ndarray | None = None
    test: np.ndarray | None = None


class Assignment(NamedTuple):
    """What a run may use of one corpus."""

    train: np.ndarray
    validation: np.ndarray
    validation_is_drawn: bool  # out of the training rows, for want of any other


def assign(
    known: Seen, corpora: Mapping[str, Splits], holds_test: bool
) -> tuple[dict[str, Assignment], Seen]:
    """Divides each named corpus, given what the starting model and the teacher have `known`.

    Also returns `known` with the validation and test rows marked, so that no other input of the run
    can train on them. With `holds_test`, a corpus that has no test split is given one.
    """
    seen = known
    draws = {name: _draws(name, splits, holds_test) for name, splits in corpora.items()}
    for drawn in draws.values():
        seen = seen.marking(seen.having(drawn.test, Use.NEW), Use.RESERVED)
    # Where a corpus's own splits overlap, the row trains, and is left out of the other split.
    offered = np.concatenate([seen.having(c.train, *ALLOWED["train"]) for c in corpora.values()])
    for splits in corpora.values():
        if splits.test is not None:
            seen = seen.marking(np.setdiff1d(splits.test, offered), Use.RESERVED)

    validations = {}
    for name, splits in corpora.items():
        given_validation = splits.train[:0] if splits.validation is None else splits.validation
        given_validation = seen.having(
            np.setdiff1d(given_validation, offered), *ALLOWED["validation"]
        )
        chosen = (
            given_validation
            if given_validation.size
            else _drawn_validation(name, seen, splits.train, draws[name])
        )
        validations[name], seen = (
            (chosen, not given_validation.size),
            seen.marking(chosen, Use.SET_ASIDE),
        )

    assignments = {}
    for name, splits in corpora.items():
        if not (train := seen.having(splits.train, *ALLOWED["train"])).size:
            raise UserError(
                f"{name} has no row left to train on: each is kept for validation or for testing, "
                "by this run or by the model that it starts from"
            )
        assignments[name] = Assignment(train, *validations[name])
    return assignments, seen


class _Draws(NamedTuple):
    validation: np.ndarray
    test: np.ndarray
    size: int  # of each


def _draws(name: str, splits: Splits, holds_test: bool) -> _Draws:
    """Holds out the articles with the lowest hashes, so that the choice depends on the articles
    alone.
    """
    wanted = [splits.validation is None, holds_test and splits.test is None]
    size = len(splits.train)
    if size <= sum(wanted):
        raise UserError(
            f"{name} has {size} different articles with a summary; "
            f"it needs at least {sum(wanted) + 1}"
        )
    # A fifth of a small corpus, a tenth of a larger one, and never more than the limit.
    count = min(max(1, min(size // 5, 50), size // 10), _MOST_HELD_OUT)
    first, second = np.cumsum(wanted) * count
    return _Draws(splits.train[:first], splits.train[first:second], count)


def _drawn_validation(name: str, seen: Seen, train: np.ndarray, draws: _Draws) -> np.ndarray:
    """Returns the rows that validated before, and those that the draw adds."""
    earlier = seen.having(train, Use.SET_ASIDE, Use.VALIDATED)
    chosen = np.union1d(earlier, seen.having(draws.validation, Use.NEW))
    if not chosen.size:
        chosen = seen.having(train, Use.NEW)[: draws.size]
    if not chosen.size:
        raise UserError(
            f"{name} has no row to validate on: the starting model or the teacher was trained on "
            "them all. Add new pairs, or a validation split"
        )
    return chosen
