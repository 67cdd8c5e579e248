"""Asking a chat model whether a document supports each sentence."""

import collections
import hashlib

import tensorflow as tf

from tfsumm.chat import prompts
from tfsumm.chat.endpoint import Endpoint, Question
from tfsumm.chat.traffic import Recipient
from tfsumm.checking import evidence
from tfsumm.checking.checker import Answers, Checker, Verdicts, as_verdicts
from tfsumm.data.rows import article_hash, chunks
from tfsumm.text.encoding import padded

_WHOLE_BYTES = 10_000  # of a longer document, only the sentences' evidence is sent
_SENTENCES_TOGETHER = 8
_MOST_TOKENS = 1024  # a model may think before it answers


class ChatChecker(Checker):
    """Its support is 1 or 0. It runs in Python alone, so no export can have it."""

    def __init__(self, name: str) -> None:
        self._endpoint = Endpoint(name)
        self.name = self._endpoint.name
        self.recipients = (Recipient(self._endpoint, 2 * len(prompts.CHECKING)),)

    def fingerprint(self) -> str:
        return self.name

    def verdicts(
        self, documents: tf.Tensor, summaries: tf.Tensor, known: Answers
    ) -> tuple[Verdicts, Answers]:
        cases, texts = evidence.finder()(documents, summaries), documents.numpy()
        said = dict(zip(*(part.numpy().tolist() for part in known), strict=True))
        keys, unasked = [], collections.defaultdict[bytes, dict[bytes, tuple[bytes, bytes]]](dict)
        columns = (
            cases.owners,
            cases.claims,
            cases.evidence,
            cases.is_copy,
            cases.has_wrong_amount,
        )
        for owner, claim, shown, is_copy, is_wrong in zip(
            *(c.numpy() for c in columns), strict=True
        ):
            keys.append(key := hashlib.sha256(texts[owner]).hexdigest().encode() + claim)
            if is_copy or is_wrong:
                said[key] = float(is_copy)
            elif key not in said:
                unasked[texts[owner]][key] = claim, shown
        groups = [
            (document, group)
            for document, own in unasked.items()
            for group in chunks(own.items(), _SENTENCES_TOGETHER)
        ]
        questions = [_question(document, [case for _, case in group]) for document, group in groups]
        for (_, group), answer in zip(groups, self._endpoint.answers(questions), strict=True):
            found = prompts.verdicts("" if answer.fault else answer.text, len(group))
            said |= {key: float(each) for (key, _), each in zip(group, found, strict=True)}

        supports = tf.constant([said[key] for key in keys], tf.float32)
        rows = tf.RaggedTensor.from_value_rowids(supports, cases.owners, len(texts), validate=False)
        claims, shown = (padded(rows, each, "") for each in (cases.claims, cases.evidence))
        known = Answers(
            tf.constant(list(said), tf.string), tf.constant(list(said.values()), tf.float32)
        )
        return as_verdicts(claims, shown, padded(rows, supports, 1.0)), known


def _question(document: bytes, cases: list[tuple[bytes, bytes]]) -> Question:
    """Each of `cases` is a claim and its evidence."""
    shown = document
    if len(document) > _WHOLE_BYTES:
        shown = b"\n...\n".join(dict.fromkeys(own for _, own in cases))
    messages = prompts.for_verdicts(shown.decode(), [claim.decode() for claim, _ in cases])
    return Question(messages, _MOST_TOKENS, article_hash(document.decode()))
