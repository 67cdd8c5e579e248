import dataclasses
import itertools
from types import SimpleNamespace

import numpy as np
import pytest
import tensorflow as tf

from tests import support
from tests.support import WORDS, random_articles
from tfsumm.decoding.search.beam import beam_search
from tfsumm.decoding.search.hypotheses import Limits
from tfsumm.decoding.search.rollouts import mix_in_samples, roll_out
from tfsumm.decoding.summarizer import Summarizer, SummarizerPool
from tfsumm.errors import UserError
from tfsumm.options.model import DecodeOptions
from tfsumm.text.vocabulary import START, STOP


def repeats(words, n):
    grams = list(zip(*(words[i:] for i in range(n)), strict=False))
    return len(grams) != len(set(grams))


@pytest.mark.parametrize("block_ngram", [0, 2])
def test_a_wide_beam_equals_exhaustive_search(block_ngram):
    pool, article = SummarizerPool(), "a x b x"
    for seed in range(6):
        least, penalty = seed % 3 + 1, [0.0, 1.0, 2.0][seed // 2]
        decode = DecodeOptions(beam_size=99, block_ngram=block_ngram)
        summarizer = pool.get(support.random_model(["a", "b", "c"], seed, 0.8, decode))
        texts = [
            " ".join(words)
            for length in range(least, 4)
            for words in itertools.product("abcx", repeat=length)
            if not (block_ngram and repeats(words, block_ngram))
        ]
        scored = summarizer.score([(article, text) for text in texts], "target")
        scores = [sum(each.log_probs) / len(each.log_probs) ** penalty for each in scored]
        (found,) = summarizer.summarize(
            [article], "target", support.style("plain", least, 4, penalty)
        )
        assert found.text == texts[np.argmax(scores)]
        assert found.score == pytest.approx(max(scores), abs=1e-4)


@pytest.mark.usefixtures("may_stutter")
def test_stopping_early_gives_a_summary_that_the_whole_search_passed_on_its_way():
    model, articles = support.random_model(WORDS, 3), random_articles(2, 20)
    model.weights["output/bias"][STOP] = 4

    def search(**options):
        summarizer = Summarizer(dataclasses.replace(model, decode=DecodeOptions(**options)))
        return list(summarizer.summarize(articles, "target", support.style("plain", 1, 12, 2.0)))

    pairs = [p for p in zip(search(stop_after=2), search(), strict=True) if not p[0].cut]
    assert all(a.score <= b.score and len(a.tokens) <= len(b.tokens) for a, b in pairs)
    assert any(len(a.tokens) < len(b.tokens) for a, b in pairs)


def test_unlikely_endings_do_not_stop_the_search_before_the_likeliest_summary_ends():
    class Teller:
        """It may stop after any word, and means to after its twelfth."""

        def start(self, encoded, hypotheses):
            return tf.zeros([hypotheses], tf.int32)

        def select(self, state, rows, articles=None):
            return tf.gather(state, rows)

        def step(self, encoded, state, previous):
            self.stop = tf.where(state < 12, 0.3, 0.999)[None, :, None]
            self.pointing = None
            return state + 1, self

        def best(self, count, banned):
            probs = tf.concat([0.99 - 0.99 * self.stop, self.stop, 0.01 - 0.01 * self.stop], 2)
            return probs, tf.broadcast_to(tf.constant([5, STOP, 6], tf.int64), tf.shape(probs))

    tokenizer, limits = (
        SimpleNamespace(never_written=[0]),
        Limits(*map(tf.constant, ([0], [20], [1.0]))),
    )
    options = DecodeOptions(beam_size=2, stop_after=2, block_ngram=0)
    assert beam_search(Teller(), tokenizer, (), limits, options).lengths[0, 0] == 12


@pytest.fixture(scope="module")
def summarizer():
    trained = support.random_model(WORDS, 3)
    trained.weights["output/bias"][:4] = [9, 9, 9, 5]  # it would love to write UNK, PAD and START
    return Summarizer(trained)


@pytest.mark.usefixtures("may_stutter")
def test_a_beam_scores_as_teacher_forcing_does(summarizer):
    articles = random_articles(0, 12)
    found = list(summarizer.summarize(articles))
    scored = summarizer.score([(a, f.text) for a, f in zip(articles, found, strict=True)], "target")
    assert [f.score for f in found] == pytest.approx(
        [np.mean(s.log_probs) for s in scored], abs=1e-4
    )


@pytest.mark.usefixtures("may_stutter")
def test_limits_and_bans_hold(summarizer):
    for found in summarizer.summarize(
        random_articles(1, 20), "source", support.style("plain", 7, 10, 1.0)
    ):
        assert 7 <= len(found.tokens) <= 10
        assert found.cut == (len(found.tokens) == 10)
        assert not repeats(found.tokens, 3)
        assert "[" not in found.text


def encoded_for(summarizer, article, shortlist=0):
    articles, _ = summarizer.graph.tokenizer.articles(tf.constant([article]))
    bound = summarizer.graph.network.bind_style("source", shortlist)
    return articles.ids.numpy()[0], bound, bound.encode(articles)


@pytest.mark.parametrize("shortlist", [0, 250])
def test_best_words_are_those_of_the_whole_distribution(shortlist):
    for seed, article in enumerate(random_articles(4, 5)):
        summarizer = Summarizer(support.random_model(WORDS, seed, 0.9))
        ids, bound, encoded = encoded_for(summarizer, article)
        _, exact = bound.step(encoded, bound.start(encoded, 1), tf.constant([[START]]))
        generated, p_gen = exact.vocabulary.numpy().ravel(), float(exact.p_gen[0, 0])
        if shortlist:
            every = np.arange(len(generated))
            generated = generated * ((every < shortlist) | np.isin(every, ids))
        whole = p_gen * generated / generated.sum()
        np.add.at(whole, ids, (1 - p_gen) * exact.attention.numpy().ravel())

        _, bound, encoded = encoded_for(summarizer, article, shortlist)
        _, following = bound.step(encoded, bound.start(encoded, 1), tf.constant([[START]]))
        probs, best = following.best(6)
        assert best.numpy().ravel().tolist() == np.argsort(-whole)[:6].tolist()
        np.testing.assert_allclose(probs.numpy().ravel(), np.sort(whole)[::-1][:6], rtol=1e-4)


def test_the_greedy_rollout_takes_the_best_word_at_every_step():
    trained = support.random_model(["a", "b", "c"], 2, 0.8)
    trained.weights["output/bias"][STOP] = -20
    summarizer = Summarizer(trained)
    ids, bound, encoded = encoded_for(summarizer, "a Zork b Zork")
    found = roll_out(bound, encoded, tf.random.stateless_uniform([1, 2, 6, 3], [1, 2]))
    greedy = found.ids.numpy()[0, 0].tolist()
    for t, word in enumerate(greedy):
        choices = tf.constant([[[*greedy[:t], last] for last in range(ids.max() + 1)]])
        log_probs = bound.score(encoded, choices, tf.ones(choices.shape)).log_probs
        assert np.argmax(log_probs[0, :, t]) == word
    assert len(greedy) == 6 and len({tuple(row) for row in found.ids.numpy()[0]}) == 3


def test_scheduled_sampling_draws_from_the_model_given_the_mixed_words_at_its_rate(summarizer):
    _, bound, encoded = encoded_for(summarizer, "w7 Zork w900 Zork")
    gold, draws = [20, 21, 22, 23], tf.random.stateless_uniform([1, 4, 3], [3, 4])
    uniform = tf.concat([draws, [[[0.9], [0.1], [0.6], [0.3]]]], axis=2)
    for rate, replaced in ((0.0, []), (0.5, [1, 3]), (1.0, [0, 1, 2, 3])):
        state, expected = bound.start(encoded, 1), [START]
        for t, word in enumerate(gold):
            state, following = bound.step(encoded, state, tf.constant([expected[-1:]]))
            sample = int(following.sample(draws[:, t : t + 1])[0, 0])
            expected.append(sample if t in replaced else word)
        mixed = mix_in_samples(bound, encoded, tf.constant([gold]), uniform, rate)
        assert mixed.numpy()[0].tolist() == expected[1:]


def test_without_the_pointer_nothing_is_copied():
    trained = support.random_model(["a", "b"], pointer_gen=False)
    styles = {"source": trained.styles["source"].replace(min_length=3)}
    (found,) = Summarizer(dataclasses.replace(trained, styles=styles)).summarize(["x y z"])
    assert found.tokens and set(found.tokens) <= {"a", "b"}


def test_a_trained_model_copies_unseen_names_whole_in_each_style(model):
    article = "It was cold. The owl called {} went to the market on Friday."
    names = ["McXylo", "Şebnem", "Григорий"]
    titles = model.summarize([article.format(name) for name in names], "source")
    assert [title.text for title in titles] == [f"{name} Visits the Market" for name in names]
    assert model.summarize([article.format("Şebnem")])[0].text == "OWL ŞEBNEM CALLED ON FRIDAY"


def test_n_best_above_the_beam_is_refused():
    with pytest.raises(UserError, match="--n_best=5 is more than --beam_size=4"):
        DecodeOptions(n_best=5)
