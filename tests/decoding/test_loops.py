"""A network that keeps looping is stopped, and not steered into another fact."""

import numpy as np
import pytest
import tensorflow as tf

from tests import support
from tfsumm.decoding.search import repeats
from tfsumm.decoding.search.beam import beam_search
from tfsumm.decoding.search.hypotheses import Limits
from tfsumm.decoding.search.whole_sentences import only_whole
from tfsumm.model import networks
from tfsumm.options.model import DecodeOptions
from tfsumm.text.layout import LONG_REPEAT_WORDS
from tfsumm.text.vocabulary import STOP

OPENING, FACT = "we met today .", "it is the left arm that hurts ."
RIVALS = {"left": "right", "arm": "leg", "hurts": "itches"}
FILLER = [f"w{a}{b}" for a in "abcdefgh" for b in "abcdefghij"]
WORDS = sorted({*OPENING.split(), *FACT.split(), *RIVALS.values(), *FILLER, "well"})


class Reciter:
    """It follows a script. Its second guess is a rival of the word, which is another fact."""

    pointing = None

    def __init__(self, script, rivals):
        self.ids = tf.constant(np.stack([script, rivals], 1), tf.int64)

    def start(self, encoded, hypotheses):
        return tf.zeros([hypotheses], tf.int32)

    def select(self, state, rows, articles=None):
        return tf.gather(state, rows)

    def step(self, encoded, state, previous):
        self.next = tf.gather(self.ids, tf.minimum(state, len(self.ids) - 1))[None]
        return state + 1, self

    def best(self, count, banned):
        return tf.broadcast_to([0.9, 0.1], tf.shape(self.next)), self.next


@pytest.fixture(scope="module")
def search():
    tokenizer = networks.tokenizer_for(support.random_model(WORDS, 0).model_config)

    def ids_of(words):
        return [int(tokenizer.articles(tf.constant([word]))[0].ids[0, 0]) for word in words]

    word_of = dict(zip(ids_of(WORDS), WORDS, strict=True))
    id_of = {word: each for each, word in word_of.items()}

    def searched(script, beam_size):
        words, article = script.split(), tokenizer.articles(tf.constant(["well"]))[0]
        network = Reciter(
            [id_of[word] for word in words] + [STOP],
            [id_of[RIVALS.get(word, "well")] for word in [*words, "."]],
        )
        allowed = repeats.AllowedRepeats.of(tokenizer, article, [LONG_REPEAT_WORDS])
        limits = Limits(*map(tf.constant, ([0], [len(words) + 9], [1.0])), allowed=allowed)
        options = DecodeOptions(beam_size=beam_size, block_ngram=3, stop_after=1)
        found = tf.function(lambda: beam_search(network, tokenizer, (), limits, options))()
        found = only_whole(tokenizer, found, article)
        ids = found.ids[0, 0, : found.lengths[0, 0]].numpy()
        return " ".join(word_of[each] for each in ids), bool(found.cut[0, 0])

    return searched


@pytest.mark.parametrize("beam_size", [1, 4])
def test_a_network_that_keeps_looping_ends_before_its_loop(search, beam_size):
    assert search(f"{OPENING} " + f"{FACT} " * 9, beam_size) == (f"{OPENING} {FACT}", True)


def test_one_repeat_does_not_end_a_summary(search):
    text, cut = search(f"{OPENING} {FACT} {FACT} waa wab .", 1)
    assert (text, cut) == (f"{OPENING} {FACT} waa wab .", False)


def test_repeats_that_are_far_apart_do_not_end_a_summary(search):
    other = "we met it today that is well ."
    script = (
        f"{FACT} {other} {FACT} {other} {' '.join(FILLER[:70])} . it is the left arm that . whj ."
    )
    text, cut = search(script, 1)
    assert text.endswith("whj .") and not cut


def test_a_loop_in_the_first_sentence_is_only_banned(search):
    text, cut = search("waa wab wac " * 2 + "wba wbb wbc " * 2 + "wca wcb wcc " * 2 + "whj .", 1)
    assert text.endswith("whj .") and not cut


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        (f"{OPENING} it is waa waa wab wab wac wac .", OPENING),
        ("it is waa wab waa wab wac wad wac wad whj .", "it is waa wab"),
        (f"{OPENING} it is waa waa that hurts .", None),
    ],
)
def test_a_summary_ends_before_word_after_word_is_said_twice(search, script, expected):
    assert search(script, 1) == (expected or script, bool(expected))
