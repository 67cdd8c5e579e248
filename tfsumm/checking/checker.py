"""What any checker does, and its verdicts."""

import abc
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import tensorflow as tf

from tfsumm.chat.traffic import Recipient
from tfsumm.checking.evidence import Cases
from tfsumm.data.rows import chunks
from tfsumm.model.pretrained.checkpoint import Pretrained
from tfsumm.text.encoding import padded

THRESHOLD = 0.5  # a claim with less support is doubtful
ROWS_TOGETHER = 8
EMPTY_SUMMARY = "(the summary is empty)"  # stands in `doubtful`, where no sentence can


class Verdicts(NamedTuple):
    support: tf.Tensor  # [batch]; that of the weakest claim, or 0 if there is no claim
    doubtful: tf.Tensor  # [batch]; the claims under the threshold, one a line
    sentences: tf.Tensor  # [batch, most claims]; padded with ""
    supports: tf.Tensor  # the same; padded with 1
    evidence: tf.Tensor  # the same; padded with ""
    lead_ins: tf.Tensor  # the same


@dataclass(frozen=True)
class Sentence:
    text: str
    support: float
    evidence: str
    lead_in: str = ""  # the heading or lead-in that it was checked with, as in "Patient denies: "


@dataclass(frozen=True)
class Checked:
    support: float
    sentences: list[Sentence]

    @property
    def doubtful(self) -> list[str]:
        return [s.lead_in + s.text for s in self.sentences if s.support < THRESHOLD]

    @property
    def evidence(self) -> list[str]:
        """That of each doubtful sentence."""
        return [each.evidence for each in self.sentences if each.support < THRESHOLD]

    @property
    def is_supported(self) -> bool:
        return self.support >= THRESHOLD


def empty_verdict(article: str, summary: str) -> Checked | None:
    """An empty summary of a document that has text is doubtful, even with no checker."""
    is_missing = article.strip() and not summary.strip()
    return Checked(0.0, [Sentence(EMPTY_SUMMARY, 0.0, "")]) if is_missing else None


def as_verdicts(documents: tf.Tensor, cases: Cases, supports: tf.Tensor) -> Verdicts:
    """Aggregates the claims' `supports` [claims] into one verdict for each of `documents`."""
    supports = tf.where(cases.has_wrong_amount, 0.0, supports)
    rows = tf.RaggedTensor.from_value_rowids(
        supports, cases.owners, tf.size(documents), validate=False
    )
    texts = (cases.sentences, cases.evidence, cases.lead_ins)
    sentences, evidence, lead_ins = (padded(rows, each, "") for each in texts)
    is_empty = (sentences[:, :1] == "") & (tf.range(tf.shape(sentences)[1]) == 0)
    has_text = ~tf.strings.regex_full_match(documents, r"[\s\p{Z}]*")
    sentences = tf.where(is_empty & has_text[:, None], EMPTY_SUMMARY, sentences)
    supports = tf.where(is_empty, 0.0, padded(rows, supports, 1.0))
    lines = tf.where(supports < THRESHOLD, lead_ins + sentences + "\n", "")
    doubtful = tf.strings.strip(tf.strings.reduce_join(lines, axis=1))
    return Verdicts(
        tf.reduce_min(supports, axis=1), doubtful, sentences, supports, evidence, lead_ins
    )


def as_checked(verdicts: Verdicts) -> list[Checked]:
    found = []
    for support, _, *columns in zip(*(part.numpy().tolist() for part in verdicts), strict=True):
        every = zip(*columns, strict=True)
        sentences = [Sentence(t.decode(), s, e.decode(), a.decode()) for t, s, e, a in every if t]
        found.append(Checked(support, sentences))
    return found


class Checker(abc.ABC):
    name: str
    checkpoint: Pretrained | None = None  # a model from the same one shares its weights
    recipients: Sequence[Recipient] = ()  # the chat models that see its documents

    @abc.abstractmethod
    def verdicts(self, documents: tf.Tensor, summaries: tf.Tensor) -> Verdicts:
        """Scores each of `summaries` [batch] against its one of `documents` [batch]."""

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
            yield from as_checked(self.verdicts(documents, summaries))
