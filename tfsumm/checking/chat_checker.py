"""Asks a chat model whether a document supports each sentence."""

import collections

import tensorflow as tf

from tfsumm.chat import prompts
from tfsumm.chat.endpoint import Endpoint, Question
from tfsumm.chat.traffic import Recipient
from tfsumm.checking import evidence
from tfsumm.checking.checker import Checker, Verdicts, as_verdicts
from tfsumm.data.rows import article_hash, chunks

_WHOLE_BYTES = 10_000  # of a longer document, only the sentences' evidence is sent
_SENTENCES_TOGETHER = 8
_MOST_TOKENS = 1024  # a model may think before it answers


class ChatChecker(Checker):
    """A checker that asks a chat model.

    Its support is 1 or 0. It runs in Python, so no export can include it.
    """

    def __init__(self, name: str) -> None:
        self._endpoint = Endpoint(name)
        self.name = self._endpoint.name
        self.recipients = (Recipient(self._endpoint, 2 * len(prompts.CHECKING)),)

    def fingerprint(self) -> str:
        return self.name

    def verdicts(self, documents: tf.Tensor, summaries: tf.Tensor) -> Verdicts:
        cases, texts = evidence.finder()(documents, summaries), documents.numpy()
        keys = list(zip(texts[cases.owners.numpy()], cases.claims.numpy(), strict=True))
        # By document, the evidence for each claim that the amount rule has not settled.
        unasked = collections.defaultdict[bytes, dict[bytes, bytes]](dict)
        every = zip(keys, cases.evidence.numpy(), cases.has_wrong_amount.numpy(), strict=True)
        for (document, claim), shown, is_wrong in every:
            if not is_wrong:
                unasked[document][claim] = shown
        groups = [
            (document, group)
            for document, shown in unasked.items()
            for group in chunks(shown.items(), _SENTENCES_TOGETHER)
        ]
        answers = self._endpoint.answers([_question(*group) for group in groups])
        said: dict[tuple[bytes, bytes], bool] = {}
        for (document, group), answer in zip(groups, answers, strict=True):
            group_verdicts = prompts.verdicts("" if answer.fault else answer.text, len(group))
            said |= {
                (document, claim): yes
                for (claim, _), yes in zip(group, group_verdicts, strict=True)
            }
        supports = tf.constant([float(said.get(key, 0)) for key in keys], tf.float32)
        return as_verdicts(documents, cases, supports)


def _question(document: bytes, cases: list[tuple[bytes, bytes]]) -> Question:
    """Builds one question about all of `cases`, each of which is a claim and its evidence."""
    shown = document
    if len(document) > _WHOLE_BYTES:
        shown = b"\n...\n".join(dict.fromkeys(case_claims for _, case_claims in cases))
    messages = prompts.for_verdicts(shown.decode(), [claim.decode() for claim, _ in cases])
    return Question(messages, _MOST_TOKENS, article_hash(document.decode()))
