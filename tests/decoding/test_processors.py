"""Each logits processor and stopping rule of beam search, by itself."""

import numpy as np
import tensorflow as tf

from tests import support
from tfsumm.decoding.search import processors, stopping
from tfsumm.decoding.search.hypotheses import VOID, Finished, Limits
from tfsumm.decoding.search.processors import NextTokens, Prefixes
from tfsumm.model import networks
from tfsumm.text.vocabulary import PAD, STOP, UNK

A, B, C, FULL_STOP = 4, 5, 6, 7


class Uniform:
    def probability(self, listed):
        return tf.constant([[0.2]])


def prefixes(*ids):
    return Prefixes(tf.constant([[ids]], tf.int64), tf.zeros([1, 1]), Uniform())


def tokens(probs, ids):
    return NextTokens(tf.constant([[probs]]), tf.constant([[ids]], tf.int64))


def test_stop_is_banned_only_while_a_summary_is_too_short():
    (banned,) = processors.MinimumLength(tf.constant([True, False])).banned(prefixes(A))
    assert banned.numpy().tolist() == [[STOP], [PAD]]


def test_an_articles_own_bans_join_the_usual_ones():
    banned = processors.BannedIds((UNK,), tf.constant([[B]], tf.int64)).banned(prefixes(A))
    assert tf.concat(banned, 1).numpy().tolist() == [[UNK, B]]


def test_only_the_token_that_completes_a_repeat_is_void():
    tokenizer = networks.tokenizer_for(support.random_model(["a", "b", "c", "."]).model_config)
    rule = processors.NoLoops(tokenizer, 2, ())
    result = rule.process(prefixes(A, B, A), tokens([0.5, 0.25], [B, C]))
    assert result.probs.numpy().tolist() == [[[0, 0.25]]]


def budget(max_chars, *written):
    widths = tf.constant([[0, 0, 0, 0, 5, 9, 3, 1]], tf.int64)
    limits = Limits((), (), (), tf.constant([max_chars]), widths)
    rule = processors.CharacterBudget(
        limits, prefixes(*written).ids, FULL_STOP, tf.constant([True])
    )
    return rule, rule.process(prefixes(*written), tokens([0.5, 0.25], [B, C]))


def test_near_its_end_the_budget_voids_a_long_word_and_reserves_the_endings():
    rule, result = budget(12, A, A)
    np.testing.assert_allclose(result.probs[0, 0], [0, 0.25, 0.2, 0.2])
    assert result.ids[0, 0, 2:].numpy().tolist() == [FULL_STOP, STOP]
    assert result.reserved[0, 0].numpy().tolist() == [False, False, True, True]
    assert not rule.too_short[0]


def test_far_from_its_end_or_with_no_limit_the_budget_changes_nothing():
    for rule, result in (budget(100, A, A), budget(0, A, A)):
        assert result.probs[0, 0].numpy().tolist() == [0.5, 0.25, 0, 0] and rule.too_short[0]


def test_search_ends_when_no_living_hypothesis_could_make_a_full_list():
    ranks = tf.constant([[-1, -2], [-1, -2], [-1, VOID]], tf.float64)
    living = tf.constant([[-6.0, -9.0], [-3.0, -9.0], [-60.0, -90.0]])
    done = stopping.cannot_improve(Finished(ranks, ()), living, tf.fill([3, 1], 2.0))
    assert done.numpy().tolist() == [True, False, False]


def test_endings_count_only_once_stop_has_ranked_first():
    endings = stopping.Endings(tf.constant([6, 6, 5]), tf.constant([1, 0, 1]))
    assert endings.are_enough(6).numpy().tolist() == [True, False, False]
    assert not endings.are_enough(0).numpy().any()
