"""Defines the interface of a checker, and its verdicts."""

import abc
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import tensorflow as tf

from tfsumm.chat.traffic import Recipient
from tfsumm.checking.evidence import Cases
from tfsumm.data.rows import chunks
from tfsumm.model.pretrained.checkpoint import Pretrained
from tfsumm.options.checking import USUAL_THRESHOLD
from tfsumm.text.encoding import padded

ROWS_TOGETHER = 8
EMPTY_SUMMARY = "(the summary is empty)"  # stands in `doubtful`, where no sentence can


class Verdicts(NamedTuple):
    support: tf.Tensor  # [batch]; that of the weakest claim, or 0 if there is no claim
    sentences: tf.Tensor  # [batch, most claims]; padded with ""
    supports: tf.Tensor  # the same; padded with 1
    evidence: tf.Tensor  # the same; padded with ""
    lead_ins: tf.Tensor  # the same

    def doubtful(self, threshold: float) -> tf.Tensor:
        """Returns each summary's claims that have less support than `threshold`, one a line, as
        [batch].
        """
        lines = tf.where(self.supports < threshold, self.lead_ins + self.sentences + "\n", "")
        return tf.strings.strip(tf.strings.reduce_join(lines, axis=1))


@dataclass(frozen=True)
class Sentence:
    text: str
    support: float
    evidence: str
    is_doubtful: bool
    lead_in: str = ""  # the heading or lead-in that it was checked with, as in "Patient denies: "


@dataclass(frozen=True)
class Checked:
    support: float
    sentences: list[Sentence]

    @property
    def doubtful(self) -> list[str]:
        return [s.lead_in + s.text for s in self.sentences if s.is_doubtful]

    @property
    def evidence(self) -> list[str]:
        """Returns the evidence for each doubtful sentence."""
        return [
            sentence_verdict.evidence
            for sentence_verdict in self.sentences
            if sentence_verdict.is_doubtful
        ]

    @property
    def is_supported(self) -> bool:
        return bool(self.sentences) and not self.doubtful


def empty_verdict(article: str, summary: str) -> Checked | None:
    """Returns a doubtful verdict for an empty summary of a document that has text, or else None."""
    is_missing = article.strip() and not summary.strip()
    return Checked(0.0, [Sentence(EMPTY_SUMMARY, 0.0, "", True)]) if is_missing else None


def as_verdicts(documents: tf.Tensor, cases: Cases, supports: tf.Tensor) -> Verdicts:
    """Aggregates the claims' `supports` [claims] into one verdict for each of `documents`."""
    supports = tf.where(cases.has_wrong_amount, 0.0, supports)
    rows = tf.RaggedTensor.from_value_rowids(
        supports, cases.owners, tf.size(documents), validate=False
    )
    texts = (cases.sentences, cases.evidence, cases.lead_ins)
    sentences, evidence, lead_ins = (padded(rows, sentence_text, "") for sentence_text in texts)
    is_empty = (sentences[:, :1] == "") & (tf.range(tf.shape(sentences)[1]) == 0)
    has_text = ~tf.strings.regex_full_match(documents, r"[\s\p{Z}]*")
    sentences = tf.where(is_empty & has_text[:, None], EMPTY_SUMMARY, sentences)
    supports = tf.where(is_empty, 0.0, padded(rows, supports, 1.0))
    return Verdicts(tf.reduce_min(supports, axis=1), sentences, supports, evidence, lead_ins)


def as_checked(verdicts: Verdicts, threshold: float) -> list[Checked]:
    """Converts a batch's tensors to one `Checked` for each summary."""
    # The comparison is TensorFlow's, in float32, so that an export decides the very same way.
    columns = (part.numpy().tolist() for part in (*verdicts, verdicts.supports < threshold))
    checked = []
    for weakest, *claims in zip(*columns, strict=True):
        sentences = [
            Sentence(text.decode(), support, evidence.decode(), is_doubtful, lead_in.decode())
            for text, support, evidence, lead_in, is_doubtful in zip(*claims, strict=True)
            if text
        ]
        checked.append(Checked(weakest, sentences))
    return checked


class Checker(abc.ABC):
    name: str
    threshold: float = USUAL_THRESHOLD  # a claim with less support is doubtful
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
        """Warns if the checker was not made for the documents' language."""

    def check(self, pairs: Iterable[tuple[str, str]]) -> Iterator[Checked]:
        """Yields a verdict on each (document, summary), in order."""
        for chunk in chunks(pairs, ROWS_TOGETHER):
            self.warn_of_language([document for document, _ in chunk])
            documents, summaries = map(tf.constant, zip(*chunk, strict=True))
            yield from as_checked(self.verdicts(documents, summaries), self.threshold)
