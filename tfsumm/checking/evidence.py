"""Finds each claim's evidence in the whole of its document, by the words they share.

It runs in graph.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import tensorflow as tf

from tfsumm.checking import amounts as amount_rules
from tfsumm.checking import claims as claim_rules
from tfsumm.model.compute import wide
from tfsumm.text import amounts, excerpts, speakers, spelling
from tfsumm.text.casing import CASINGS
from tfsumm.text.encoding import following, previous
from tfsumm.text.number_words import with_digits
from tfsumm.text.sentence_splitter import in_parts, split
from tfsumm.text.stems import stems_of
from tfsumm.text.tracing import traced
from tfsumm.text.word_splitter import valid_start

EVIDENCE_BYTES = 1000  # about 170 words
_LONGEST_SENTENCE, _MOST_SENTENCES = 300, 100
# A sentence's share of its neighbour's score. An answer needs its question, and "he" a name.
_NEIGHBOUR = 0.3
_OPENING = 0.3  # the first sentence's share of the best score; it says what the text is about
_ASKING = '\nBased on the paragraph above can we conclude that "'


class Cases(NamedTuple):
    """The claims of a batch of summaries, in order, with their evidence.

    Each field is [claims, ...].
    """

    owners: tf.Tensor  # each one's summary
    lead_ins: tf.Tensor
    sentences: tf.Tensor
    evidence: tf.Tensor
    questions: tf.Tensor  # what the checker's network reads
    swapped_questions: tf.Tensor  # the same, with the speakers exchanged where a claim names any
    # [claims, 2]: the share of its pairs of words that the document has, and whether it has a name
    # or a number that the document lacks.
    overlap: tf.Tensor
    has_wrong_amount: tf.Tensor

    @property
    def claims(self) -> tf.Tensor:
        return self.lead_ins + self.sentences


@functools.cache
def finder() -> Callable[[tf.Tensor, tf.Tensor], Cases]:
    """Returns a traced function from documents [batch] and their summaries [batch] to `Cases`."""
    return traced(_cases, *[tf.TensorSpec([None], tf.string)] * 2)


def question(evidence: Any, claim: Any) -> Any:
    """Words the question as Flan networks were asked about entailment (Chung et al. 2022)."""
    return evidence + _ASKING + claim + '"?\nOPTIONS:\n- Yes\n- No'


def evidence_in(questions: tf.Tensor) -> tf.Tensor:
    return tf.strings.regex_replace(questions, _ASKING + r"\C*", "")


def _cases(documents: tf.Tensor, summaries: tf.Tensor) -> Cases:
    def add_row(row: tf.Tensor, cases_so_far: Cases) -> tuple[tf.Tensor, Cases]:
        claims = claim_rules.of(summaries[row])
        document = valid_start(documents[row], excerpts.MOST_BYTES)
        row_cases = _with_evidence(tf.strings.regex_replace(document, "\r\n", "\n"), claims, row)
        return row + 1, Cases(
            *(tf.concat(pair, 0) for pair in zip(cases_so_far, row_cases, strict=True))
        )

    texts = tf.zeros([0], tf.string)
    none = Cases(
        tf.zeros([0], tf.int32), texts, texts, texts, texts, texts, tf.zeros([0, 2]), texts != ""
    )
    shapes = Cases(*(tf.TensorShape([None, *part.shape[1:]]) for part in none))
    return tf.while_loop(
        lambda row, _: row < tf.size(summaries),
        add_row,
        (0, none),
        (tf.TensorShape([]), shapes),
        parallel_iterations=1,
    )[1]


def _with_evidence(document: tf.Tensor, claims: claim_rules.Claims, row: tf.Tensor) -> Cases:
    whole = claims.lead_in + claims.sentence
    evidence, share = _retrieved(whole, in_parts(split(document), _LONGEST_SENTENCE))
    lead_in, sentence = (claim_rules.in_plain_case(claim, evidence) for claim in claims)
    # A label's own number, as in "Step 1:", is no amount.
    unnumbered = tf.strings.regex_replace(lead_in, r"(\pL) #?\d\d?:", r"\1:") + sentence
    # A network cannot convert units, and would doubt "$1.2 billion" for "$1,200 million".
    is_wrong, converted = tf.map_fn(
        lambda row_part: (
            amount_rules.are_wrong(row_part[0], row_part[2]),
            amounts.in_units_of(*row_part[1:]),
        ),
        (unnumbered, lead_in + sentence, evidence),
        fn_output_signature=(tf.bool, tf.string),
    )
    # Only names are looked for here. A label's capitals mark none, and amounts have their own rule.
    words = tf.concat([amounts.without(amounts.in_digits(sentence)), [""]], 0)
    lacking = spelling.unsupported(words[None], document[None], [CASINGS.index("sentence")])
    overlap = tf.stack([share, tf.cast(lacking[0, :-1] != "", tf.float32)], axis=1)
    # A network hardly tells "fifty seven" from 51, and it does tell 57.
    has_digit = tf.strings.regex_full_match(whole, r".*\d.*")
    read = tf.where(has_digit, with_digits(evidence), evidence)
    swapped = speakers.exchanged(converted, speakers.in_order(document))
    questions = question(read, converted), question(read, swapped)
    return Cases(tf.fill([tf.size(whole)], row), *claims, evidence, *questions, overlap, is_wrong)


def _grams(texts: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns the stems and stem bigrams of `texts`, and the index of the text that each is in."""
    words = stems_of(texts)
    stems, owners = words.values, words.value_rowids()
    firsts = tf.where(owners[:-1] == owners[1:])[:, 0]
    pairs = tf.gather(stems, firsts) + " " + tf.gather(stems, firsts + 1)
    return tf.concat([stems, pairs], 0), tf.concat([owners, tf.gather(owners, firsts)], 0)


def _retrieved(claims: tf.Tensor, sentences: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns each claim's evidence, and the share of its bigrams that `sentences` have.

    Both are [claims].

    It takes one claim at a time, so that memory does not grow with claims times sentences.
    """
    (ours, our_owners), (theirs, their_owners) = _grams(claims), _grams(sentences)
    distinct, count = tf.unique(ours).y, tf.size(sentences)
    size, numbers = tf.size(distinct), tf.unique(tf.concat([ours, theirs], 0)).idx
    our_grams, their_grams = numbers[: tf.size(ours)], numbers[tf.size(ours) :]
    # Each distinct (sentence, gram) of the document in which the gram is some claim's.
    used = tf.where(their_grams < size)[:, 0]
    keys = tf.unique(
        wide(tf.gather(their_owners, used)) * wide(size) + wide(tf.gather(their_grams, used))
    ).y
    holders, held = (tf.cast(x, tf.int32) for x in (keys // wide(size), keys % wide(size)))
    uses = tf.math.unsorted_segment_sum(tf.ones_like(held, tf.float32), held, size)
    is_pair = tf.cast(tf.strings.regex_full_match(distinct, ".* .*"), tf.float32)
    # A word counts for more, the fewer sentences have it.
    rarity = tf.math.log(tf.cast(count + 1, tf.float32) / (uses + 0.5)) * (1 - is_pair / 2)
    # A sentence from the middle of someone's turn is no evidence without their name.
    after_gap = "\n" + speakers.of_sentences(sentences)[1] + sentences

    def marked(grams: tf.Tensor, is_wanted: tf.Tensor) -> tf.Tensor:
        return tf.minimum(
            tf.math.unsorted_segment_sum(tf.cast(is_wanted, tf.float32), grams, size), 1.0
        )

    def relevance(weights: tf.Tensor) -> tf.Tensor:
        return tf.math.unsorted_segment_sum(tf.gather(weights, held), holders, count)

    def of_claim(claim: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        wanted = marked(our_grams, our_owners == claim)
        scores = relevance(wanted * rarity)
        best, highest = tf.math.top_k(scores).indices[0], tf.reduce_max(scores)
        # A claim may join two sentences, so what the best one lacks counts twice.
        missed = relevance(wanted * rarity * (1 - marked(held, holders == best)))
        scores += tf.where(tf.range(count) == best, highest, missed)
        scores += _NEIGHBOUR * tf.maximum(previous(scores), following(scores))
        scores += tf.where(tf.range(count) == 0, _OPENING * highest, 0.0)
        pairs = wanted * is_pair
        # One word alone tells nothing, so the share starts at a half.
        share = (tf.reduce_sum(pairs * tf.minimum(uses, 1.0)) + 0.5) / (tf.reduce_sum(pairs) + 1)
        return _best_sentences(sentences, after_gap, scores), share

    kinds = (tf.TensorSpec([], tf.string), tf.TensorSpec([]))
    return tf.map_fn(
        of_claim, tf.range(tf.size(claims)), fn_output_signature=kinds, parallel_iterations=1
    )


def _best_sentences(sentences: tf.Tensor, after_gap: tf.Tensor, relevance: tf.Tensor) -> tf.Tensor:
    """Returns the most relevant `sentences` that fit, in their own order."""
    ranked = tf.math.top_k(relevance, tf.minimum(tf.size(sentences), _MOST_SENTENCES)).indices
    sizes = tf.strings.length(tf.gather(sentences, ranked))
    chosen = tf.gather(ranked, tf.where(tf.cumsum(sizes) - sizes // 2 <= EVIDENCE_BYTES)[:, 0])
    chosen = -tf.math.top_k(-chosen, tf.size(chosen)).values
    parts = tf.where(
        chosen == previous(chosen) + 1,
        *(tf.gather(part, chosen) for part in (sentences, after_gap)),
    )
    return tf.strings.strip(
        tf.strings.regex_replace(tf.strings.reduce_join(parts), r"\s*\n\s*", "\n")
    )
