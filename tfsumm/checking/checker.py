"""What any checker does, and its verdicts."""

import abc
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import tensorflow as tf

from tfsumm.chat.traffic import Recipient
from tfsumm.data.rows import chunks
from tfsumm.model.pretrained.checkpoint import Pretrained

THRESHOLD = 0.5  # a claim with less support is doubtful
ROWS_TOGETHER = 8


class Answers(NamedTuple):
    """What the checker has been asked already. Both are [questions]."""

    questions: tf.Tensor
    log_odds: tf.Tensor

    @classmethod
    def none(cls) -> "Answers":
        return cls(tf.zeros([0], tf.string), tf.zeros([0]))


class Verdicts(NamedTuple):
    support: tf.Tensor  # [batch]; that of the weakest claim, or 0 if there is no claim
    doubtful: tf.Tensor  # [batch]; the claims under the threshold, one a line
    claims: tf.Tensor  # [batch, most claims]; padded with ""
    evidence: tf.Tensor  # the same
    supports: tf.Tensor  # the same; padded with 1


@dataclass(frozen=True)
class Sentence:
    text: str
    support: float
    evidence: str


@dataclass(frozen=True)
class Checked:
    support: float
    sentences: list[Sentence]

    @property
    def doubtful(self) -> list[str]:
        return [each.text for each in self.sentences if each.support < THRESHOLD]

    @property
    def evidence(self) -> list[str]:
        """That of each doubtful sentence."""
        return [each.evidence for each in self.sentences if each.support < THRESHOLD]

    @property
    def is_supported(self) -> bool:
        return self.support >= THRESHOLD


def as_verdicts(claims: tf.Tensor, evidence: tf.Tensor, supports: tf.Tensor) -> Verdicts:
    """From those three fields."""
    has_any = tf.reduce_any(claims != "", axis=1)
    support = tf.where(has_any, tf.reduce_min(supports, axis=1), 0.0)
    lines = tf.strings.reduce_join(tf.where(supports < THRESHOLD, claims + "\n", ""), axis=1)
    return Verdicts(support, tf.strings.strip(lines), claims, evidence, supports)


def as_checked(verdicts: Verdicts) -> list[Checked]:
    support, _, *columns = (part.numpy().tolist() for part in verdicts)
    return [
        Checked(
            own, [Sentence(c.decode(), s, e.decode()) for c, e, s in zip(*parts, strict=True) if c]
        )
        for own, *parts in zip(support, *columns, strict=True)
    ]


class Checker(abc.ABC):
    name: str
    checkpoint: Pretrained | None = None  # a model from the same one shares its weights
    recipients: Sequence[Recipient] = ()  # the chat models that see its documents

    @abc.abstractmethod
    def verdicts(
        self, documents: tf.Tensor, summaries: tf.Tensor, known: Answers
    ) -> tuple[Verdicts, Answers]:
        """On `summaries` [batch]. The `Answers` are those that were `known`, and the new ones."""

    @abc.abstractmethod
    def fingerprint(self) -> str: ...

    def parameter_count(self) -> int:
        return 0

    def warn_of_language(self, documents: list[str]) -> None:  # noqa: B027
        """For a checker that was made for only some."""

    def check(self, pairs: Iterable[tuple[str, str]]) -> Iterator[Checked]:
        """A verdict on each (document, summary), in order."""
        for chunk in chunks(pairs, ROWS_TOGETHER):
            self.warn_of_language([document for document, _ in chunk])
            documents, summaries = map(tf.constant, zip(*chunk, strict=True))
            yield from as_checked(self.verdicts(documents, summaries, Answers.none())[0])
