"""Asks a pre-trained network whether each claim's evidence supports it. It runs in graph."""

import dataclasses
from typing import Any

import tensorflow as tf

from tfsumm.checking import evidence
from tfsumm.checking.checker import Checker, Verdicts, as_verdicts
from tfsumm.data.rows import warn_once
from tfsumm.errors import UserError
from tfsumm.model import families, networks
from tfsumm.model.compute import GPU_SCALE, ComputeOptions, has_gpu, wide
from tfsumm.storage.trained import TrainedModel
from tfsumm.text import speaker_aliases
from tfsumm.text.casing import CASINGS
from tfsumm.text.encoding import Reading
from tfsumm.text.tracing import traced

PROMPT = "Text:"  # it takes the place of the checkpoint's own prefix, which asks for a summary
YES, NO = "Yes", "No"
# The log-odds of support, from the network's own and from `Cases.overlap`. benchmarks/support.py
# fitted these.
_NETWORK_WEIGHT, _OVERLAP_WEIGHTS, _BIAS = 0.59, (0.51, -1.15), -0.39
# A claim that names a speaker must beat its speaker-swapped version by this much in the network's
# log-odds. The network says Yes to both when it cannot tell who did what, and such claims are
# mostly false.
_LEAST_LEAD, _LEAD_WEIGHT = 0.25, 3.0
_MOST_TOKENS = 4000  # more than any question has, so its end is never cut off
# Questions that are read at once. Those that share their evidence need hardly any padding.
_QUESTIONS_TOGETHER, _MOST_WITH_ONE_EVIDENCE = 2, 8
_PROBE = evidence.question("The bridge opened on Monday.", "The bridge opened.")
_LEAST_ANSWERING = 0.2  # the probability of Yes or No, below which a network is no checker


def support_of(log_odds: tf.Tensor, cases: evidence.Cases) -> tf.Tensor:
    """Combines the network's log-odds with word overlap, which catches other faults.

    The result is [claims].
    """
    from_overlap = tf.reduce_sum(cases.overlap * tf.constant(_OVERLAP_WEIGHTS), axis=1)
    return tf.sigmoid(_NETWORK_WEIGHT * log_odds + from_overlap + _BIAS)


class NetworkChecker(Checker):
    def __init__(self, name: str, trained: TrainedModel) -> None:
        if not trained.family.reads_prompts:
            raise UserError(f"--checker={name}: {trained.family.title} cannot check summaries")
        self.name, self.trained, self._has_seen_language = name, trained, False
        self._reads_aliases = trained.styles[trained.style_named(None)].reading.reads_aliases
        most = min(_MOST_TOKENS, trained.family.most_tokens(trained.model_config))
        options = dataclasses.replace(trained.options, max_enc_steps=most)
        model_config = dataclasses.replace(trained.model_config, options=options)
        self.checkpoint = trained.pretrained
        self.tokenizer = networks.tokenizer_for(model_config)
        compute = ComputeOptions(forward_only=True, skips_adapters=not trained.weights)
        self.network = networks.network_for(model_config, trained.weights, compute)
        answers, casing = tf.constant([YES, NO]), tf.fill([2], CASINGS.index("sentence"))
        ids, _, lengths = self.tokenizer.summaries(
            answers, *self.tokenizer.articles(answers), casing
        )
        # Each answer's ids without STOP, and which of them are not padding: [2, steps].
        mask = tf.sequence_mask(lengths - 1, dtype=tf.float32)
        self._answers = ids[:, :-1].numpy(), mask.numpy()
        texts = tf.TensorSpec([None], tf.string)
        self._ask, self._find = traced(self._log_probs, texts), evidence.finder()
        self._traced_verdicts = traced(self._verdicts, texts, texts)
        if tf.reduce_sum(tf.exp(self._ask(tf.constant([_PROBE])))) < _LEAST_ANSWERING:
            raise UserError(
                f"--checker={name} does not answer Yes or No, so it cannot check summaries; "
                f"give one such as {families.BEST_CHECKER}"
            )

    def fingerprint(self) -> str:
        return self.trained.fingerprint()

    def parameter_count(self) -> int:
        return self.network.count_params()

    def verdicts(self, documents: tf.Tensor, summaries: tf.Tensor) -> Verdicts:
        return self._traced_verdicts(documents, summaries)

    def warn_of_language(self, documents: list[str]) -> None:
        if not self._has_seen_language and not self.tokenizer.fits_language(documents):
            warn_once(f"{self.name} was not made for this language; do not rely on its verdicts")
        self._has_seen_language = True

    def _verdicts(self, documents: tf.Tensor, summaries: tf.Tensor) -> Verdicts:
        if self._reads_aliases:
            labels = speaker_aliases.labels_of(documents, summaries)
            as_written = speaker_aliases.as_spelled_in(summaries, labels)
            documents, summaries = (
                speaker_aliases.named(x, labels)[0] for x in (documents, summaries)
            )
        cases = self._find(documents, summaries)
        # No question is asked twice. The empty one stands for those that the amount rule settled.
        both = tf.where(cases.has_wrong_amount, "", [cases.questions, cases.swapped_questions])
        questions, indices = tf.unique(tf.concat([[""], tf.reshape(both, [-1])], 0))
        answers = tf.concat([[0.0], self.log_odds(questions[1:])], 0)
        odds, swapped_odds = tf.split(tf.gather(answers, indices[1:]), 2)
        supports = support_of(odds, cases)
        over_swapped = tf.sigmoid(_LEAD_WEIGHT * (odds - swapped_odds - _LEAST_LEAD))
        has_swap = cases.swapped_questions != cases.questions
        supports = tf.where(has_swap, tf.minimum(supports, over_swapped), supports)
        if self._reads_aliases:
            ours, theirs = (tf.gather(variant, cases.owners) for variant in (as_written, labels))
            cases = cases._replace(
                lead_ins=speaker_aliases.labelled(cases.lead_ins, ours),
                sentences=speaker_aliases.labelled(cases.sentences, ours),
                evidence=speaker_aliases.labelled(cases.evidence, theirs),
            )
        return as_verdicts(documents, cases, supports)

    def log_odds(self, questions: tf.Tensor) -> tf.Tensor:
        """Returns the log-odds of Yes against No, [questions].

        Questions of similar length are batched.
        """
        count, texts = tf.size(questions), evidence.evidence_in(questions)
        keys = wide(tf.strings.length(texts)) * wide(count) + tf.unique(texts, tf.int64).idx
        keys, order = tf.math.top_k(keys, count)
        fewest = _QUESTIONS_TOGETHER * (GPU_SCALE if has_gpu() else 1)

        def ask_next(odds_so_far: tf.Tensor) -> Any:
            first = tf.size(odds_so_far)
            shares = keys[first : first + _MOST_WITH_ONE_EVIDENCE] == keys[first]
            size = tf.maximum(tf.reduce_sum(tf.cast(shares, tf.int32)), fewest)
            log_probs = self._ask(tf.gather(questions, order[first : first + size]))
            return (tf.concat([odds_so_far, log_probs[:, 0] - log_probs[:, 1]], 0),)

        (all_odds,) = tf.while_loop(
            lambda _odds: tf.size(_odds) < count,
            ask_next,
            (tf.zeros([0]),),
            (tf.TensorShape([None]),),
            parallel_iterations=1,
        )
        return tf.gather(all_odds, tf.math.invert_permutation(order))

    def _log_probs(self, questions: tf.Tensor) -> tf.Tensor:
        """Returns the log-probabilities that the answer starts with Yes and with No, [questions,
        2].
        """
        count = tf.size(questions)
        reading = Reading(tf.fill([count], len(PROMPT) + 1), tf.fill([count], False))
        articles, _ = self.tokenizer.articles(f"{PROMPT}\n" + questions, reading)
        ids, weights = (tf.repeat(part[None], count, 0) for part in self._answers)
        bound = self.network.bind_style(self.trained.network_name(self.trained.style_named(None)))
        return tf.reduce_sum(bound.score(bound.encode(articles), ids, weights).log_probs, axis=2)
