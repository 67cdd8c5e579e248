"""Finding each claim's evidence in the whole of its document, by the words they share. In graph."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import tensorflow as tf

from tfsumm.checking import amounts as amount_rules
from tfsumm.checking import claims as claim_rules
from tfsumm.text import amounts, excerpts, speakers, spelling
from tfsumm.text.casing import CASINGS
from tfsumm.text.encoding import following, previous
from tfsumm.text.number_words import with_digits
from tfsumm.text.sentence_splitter import in_parts, split
from tfsumm.text.tokenizer import UNSPACED, split_by, valid_start
from tfsumm.text.tracing import traced

EVIDENCE_BYTES = 1000  # about 170 words
_LONGEST_SENTENCE, _MOST_SENTENCES = 300, 100
_STEM_CHARACTERS = 5
# A sentence's share of its neighbour's score. An answer needs its question, and "he" a name.
_NEIGHBOUR = 0.3
_OPENING = 0.3  # the first sentence's share of the best score; it says what the text is about
_ASKING = '\nBased on the paragraph above can we conclude that "'


class Cases(NamedTuple):
    """The claims of a batch of summaries, in order. Each starts [claims]."""

    owners: tf.Tensor  # each one's summary
    claims: tf.Tensor
    evidence: tf.Tensor
    questions: tf.Tensor  # what the checker's network reads
    twin_questions: tf.Tensor  # the same, with the speakers exchanged where a claim names any
    # [claims, 2]: the share of its pairs of words that the document has, and whether it has a name
    # or a number that the document lacks.
    overlap: tf.Tensor
    has_wrong_amount: tf.Tensor
    is_copy: tf.Tensor  # it is one of the document's own sentences, so no network need be asked


@functools.cache
def finder() -> Callable[[tf.Tensor, tf.Tensor], Cases]:
    """From documents [batch] and their summaries [batch]."""
    return traced(_cases, *[tf.TensorSpec([None], tf.string)] * 2)


def question(evidence: Any, claim: Any) -> Any:
    """Flan networks were trained on entailment in these words (Chung et al. 2022)."""
    return evidence + _ASKING + claim + '"?\nOPTIONS:\n- Yes\n- No'


def evidence_in(questions: tf.Tensor) -> tf.Tensor:
    return tf.strings.regex_replace(questions, _ASKING + r"\C*", "")


def _cases(documents: tf.Tensor, summaries: tf.Tensor) -> Cases:
    def add_row(row: tf.Tensor, found: Cases) -> tuple[tf.Tensor, Cases]:
        claims = claim_rules.of(summaries[row])
        own = _with_evidence(valid_start(documents[row], excerpts.MOST_BYTES), claims, row)
        return row + 1, Cases(*(tf.concat(pair, 0) for pair in zip(found, own, strict=True)))

    texts = tf.zeros([0], tf.string)
    none = Cases(
        tf.zeros([0], tf.int32), texts, texts, texts, texts, tf.zeros([0, 2]), *[texts != ""] * 2
    )
    shapes = Cases(*(tf.TensorShape([None, *part.shape[1:]]) for part in none))
    return tf.while_loop(
        lambda row, _: row < tf.size(summaries),
        add_row,
        (0, none),
        (tf.TensorShape([]), shapes),
        parallel_iterations=1,
    )[1]


def _with_evidence(document: tf.Tensor, claims: tf.Tensor, row: tf.Tensor) -> Cases:
    sentences = in_parts(split(document), _LONGEST_SENTENCE)
    wanted, held, is_pair = _shared_grams(claims, sentences)
    evidence = _best_sentences(sentences, _relevance(wanted, held, is_pair))
    plain = claim_rules.in_plain_case(claims, evidence)

    pairs = wanted * is_pair
    found = tf.reduce_sum(pairs * tf.reduce_max(held, axis=0), axis=1)
    share = (found + 0.5) / (tf.reduce_sum(pairs, axis=1) + 1)  # one word alone tells nothing
    casing = tf.constant([CASINGS.index("sentence")])
    # A network cannot convert units, and would doubt "$1.2 billion" for "$1,200 million".
    is_wrong, converted = tf.map_fn(
        lambda pair: (amount_rules.are_wrong(*pair), amounts.in_units_of(*pair)),
        (plain, evidence),
        fn_output_signature=(tf.bool, tf.string),
    )
    # An amount that is right may be written with other digits, as 1.2 billion is.
    unproven = tf.where(is_wrong, plain, amounts.without(plain))
    lacking = spelling.unsupported(tf.concat([unproven, [""]], 0)[None], document[None], casing)
    overlap = tf.stack([share, tf.cast(lacking[0, :-1] != "", tf.float32)], axis=1)
    owners = tf.fill([tf.size(claims)], row)
    # A network hardly tells "fifty seven" from 51, and it does tell 57.
    has_digit = tf.strings.regex_full_match(claims, r".*\d.*")
    read = tf.where(has_digit, with_digits(evidence), evidence)
    twins = speakers.exchanged(converted, speakers.in_order(document))
    questions = question(read, converted), question(read, twins)
    return Cases(
        owners, claims, evidence, *questions, overlap, is_wrong, _are_copies(claims, sentences)
    )


def _are_copies(claims: tf.Tensor, sentences: tf.Tensor) -> tf.Tensor:
    """[claims]. Out of a conversation, a sentence has lost who said it, and so is no copy."""
    on_one_line = tf.strings.strip(tf.strings.regex_replace(sentences, r"\s+", " "))
    has_speakers = tf.reduce_any(speakers.of_turns(sentences) != "")
    return tf.reduce_any(claims[:, None] == on_one_line, axis=1) & ~has_speakers


def _shared_grams(claims: tf.Tensor, sentences: tf.Tensor) -> tuple[tf.Tensor, ...]:
    """Of the claims' words and pairs of words, as 0 or 1: [claims, grams], [sentences, grams].

    The third result, [grams], marks the pairs.
    """
    (ours, our_owners), (theirs, their_owners) = _grams(claims), _grams(sentences)
    distinct = tf.unique(ours).y
    count, numbers = tf.size(distinct), tf.unique(tf.concat([ours, theirs], 0)).idx

    def table(owners: tf.Tensor, grams: tf.Tensor, rows: tf.Tensor) -> tf.Tensor:
        places = tf.stack([owners, tf.minimum(grams, count)], axis=1)
        counts = tf.scatter_nd(places, tf.ones_like(owners, tf.float32), [rows, count + 1])
        return tf.minimum(counts[:, :count], 1.0)

    wanted = table(our_owners, numbers[: tf.size(ours)], tf.size(claims))
    held = table(their_owners, numbers[tf.size(ours) :], tf.size(sentences))
    return wanted, held, tf.cast(tf.strings.regex_full_match(distinct, ".* .*"), tf.float32)


def _grams(texts: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """The stems of `texts` and their pairs, and which text each is in."""
    spaced = tf.strings.regex_replace(tf.strings.lower(texts, "utf-8"), f"[{UNSPACED}]", r" \0 ")
    words = split_by(spaced, r"[^\p{L}\p{M}\p{N}]+")[0]
    owners = words.value_rowids()
    stems = tf.strings.substr(words.values, 0, _STEM_CHARACTERS, unit="UTF8_CHAR")
    firsts = tf.where(owners[:-1] == owners[1:])[:, 0]
    pairs = tf.gather(stems, firsts) + " " + tf.gather(stems, firsts + 1)
    return tf.concat([stems, pairs], 0), tf.concat([owners, tf.gather(owners, firsts)], 0)


def _relevance(wanted: tf.Tensor, held: tf.Tensor, is_pair: tf.Tensor) -> tf.Tensor:
    """[claims, sentences]. A word counts for more, the fewer sentences have it."""
    count = tf.cast(tf.shape(held)[0], tf.float32)
    rarity = tf.math.log((count + 1) / (tf.reduce_sum(held, axis=0) + 0.5))
    weighted = wanted * rarity * (1 - is_pair / 2)
    scores = tf.matmul(weighted, held, transpose_b=True)
    # A claim may join two sentences, so what the best one lacks counts twice.
    best = tf.math.top_k(scores).indices[:, 0]
    missed = tf.matmul(weighted * (1 - tf.gather(held, best)), held, transpose_b=True)
    places, highest = tf.range(tf.shape(held)[0]), tf.reduce_max(scores, axis=1, keepdims=True)
    scores += tf.where(places == best[:, None], highest, missed)
    scores += _NEIGHBOUR * tf.maximum(previous(scores), following(scores))
    return scores + tf.where(places == 0, _OPENING * highest, 0.0)


def _best_sentences(sentences: tf.Tensor, relevance: tf.Tensor) -> tf.Tensor:
    """[claims]: the most relevant `sentences` that fit, in their own order."""
    count = tf.size(sentences)
    ranked = tf.math.top_k(relevance, tf.minimum(count, _MOST_SENTENCES)).indices
    sizes = tf.gather(tf.strings.length(sentences), ranked)
    fits = tf.cumsum(sizes, axis=1) - sizes // 2 <= EVIDENCE_BYTES
    chosen = -tf.math.top_k(-tf.where(fits, ranked, count), tf.shape(ranked)[1]).values
    # A sentence from the middle of someone's turn is no evidence without their name.
    after_gap = "\n" + speakers.of_sentences(sentences)[1] + sentences
    plain, after_gap = (tf.gather(tf.concat([s, [""]], 0), chosen) for s in (sentences, after_gap))
    joined = tf.strings.reduce_join(tf.where(chosen == previous(chosen) + 1, plain, after_gap), 1)
    return tf.strings.strip(tf.strings.regex_replace(joined, r"\s*\n\s*", "\n"))
