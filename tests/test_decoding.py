import dataclasses
import itertools

import numpy as np
import pytest
import tensorflow as tf

from tests import support
from tfsumm.config import DecodeOptions
from tfsumm.data.casing import CASINGS
from tfsumm.data.vocabulary import START
from tfsumm.decoding.distribution import Predictor
from tfsumm.decoding.graph import Request, SummaryGraph
from tfsumm.decoding.rollouts import mix_in_samples, roll_out
from tfsumm.decoding.summarizer import Summarizer, SummarizerPool
from tfsumm.errors import UserError
from tfsumm.model.trained import Style

MANY_WORDS = [f"w{number}" for number in range(1500)]


def random_articles(seed, count):
    dice = np.random.default_rng(seed)
    pool = [*MANY_WORDS[::50], "Zork", "Blip", "Quux"]
    return [" ".join(dice.choice(pool, dice.integers(1, 25))) for _ in range(count)]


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
        (found,) = summarizer.summarize([article], "target", Style("plain", least, 4, penalty))
        assert found.text == texts[np.argmax(scores)]
        assert found.score == pytest.approx(max(scores), abs=1e-4)


@pytest.fixture(scope="module")
def summarizer():
    trained = support.random_model(MANY_WORDS, 3)
    trained.weights["output/bias"][:4] = [9, 9, 9, 5]  # it would love to write UNK, PAD and START
    return Summarizer(trained)


def test_a_beam_scores_as_teacher_forcing_does(summarizer):
    articles = random_articles(0, 12)
    found = list(summarizer.summarize(articles))
    scored = summarizer.score([(a, f.text) for a, f in zip(articles, found, strict=True)], "target")
    assert [f.score for f in found] == pytest.approx(
        [np.mean(s.log_probs) for s in scored], abs=1e-4
    )


def test_limits_and_bans_hold(summarizer):
    for found in summarizer.summarize(random_articles(1, 20), "source", Style("plain", 7, 10, 1.0)):
        assert 7 <= len(found.tokens) <= 10
        assert found.cut == (len(found.tokens) == 10)
        assert not repeats(found.tokens, 3)
        assert "[" not in found.text


def test_an_article_is_summarized_alike_alone_and_in_company(summarizer):
    articles = [*random_articles(2, 8), " ".join(f"unknown{n}" for n in range(300)), ""]
    together = list(summarizer.summarize(articles))
    for article, expected in zip(articles, together, strict=True):
        (alone,) = summarizer.summarize([article])
        assert (alone.text, alone.score) == (expected.text, pytest.approx(expected.score, abs=1e-5))
    assert together[-1].text == ""


def test_each_row_of_a_mixed_batch_runs_on_its_own_styles_weights():
    plain, pool = support.random_model(MANY_WORDS, 5), SummarizerPool()
    shifts = support.random_model(MANY_WORDS, 6).weights
    shifts = {name: shift for name, shift in shifts.items() if not name.startswith("style/")}
    both = plain.weights | {f"offset/{name}": shift for name, shift in shifts.items()}
    summed = plain.weights | {name: plain.weights[name] + shifts[name] for name in shifts}
    articles, styles = random_articles(3, 5), [1, 0, 0, 1, 0]
    limits = (tf.fill([5], value) for value in (CASINGS.index("plain"), 0, 12, 1.0))
    found = SummaryGraph(dataclasses.replace(plain, weights=both)).summarize(
        Request(tf.constant(articles), tf.constant(styles), *limits), 1
    )
    for row, (article, style) in enumerate(zip(articles, styles, strict=True)):
        alone = pool.get(dataclasses.replace(plain, weights=summed) if style else plain)
        (expected,) = alone.summarize([article], ["source", "target"][style])
        assert found["summary"][row, 0].numpy().decode() == expected.text
        assert float(found["score"][row, 0]) == pytest.approx(expected.score, abs=1e-4)


def first_step(summarizer, article, hypotheses, shortlist=0):
    """The predictor's view of the first step, and the whole distribution worked out in NumPy."""
    model = summarizer.graph.model
    articles, _ = summarizer.graph.text.articles(tf.constant([article]))
    encoded = model(articles, tf.constant([0]))
    _, step = model.step(
        model.step_weights(), encoded, encoded.start(hypotheses), tf.fill([hypotheses], START)
    )
    kernel, bias = model.vocabulary_layer()
    ids, p_gen = articles.ids.numpy()[0], float(tf.sigmoid(step.gate[0]))
    generated = np.exp((step.readout @ kernel + bias)[0].numpy())
    if shortlist:
        generated *= (np.arange(len(generated)) < shortlist) | np.isin(
            np.arange(len(generated)), ids
        )
    whole = np.pad(p_gen * generated / generated.sum(), (0, 5))
    np.add.at(whole, ids, (1 - p_gen) * step.attention[0].numpy())
    predictor = Predictor(model, shortlist)
    words = predictor.article_words(encoded)
    return predictor, words, predictor.distribution(step, words), whole


@pytest.mark.parametrize("shortlist", [0, 250])
def test_best_words_are_those_of_the_whole_distribution(shortlist):
    for seed, article in enumerate(random_articles(4, 5)):
        summarizer = Summarizer(support.random_model(MANY_WORDS, seed, 0.9))
        predictor, words, dist, whole = first_step(summarizer, article, 1, shortlist)
        probs, ids = predictor.best(dist, words, 6)
        assert ids.numpy().ravel().tolist() == np.argsort(-whole)[:6].tolist()
        np.testing.assert_allclose(probs.numpy().ravel(), np.sort(whole)[::-1][:6], rtol=1e-4)


def test_samples_follow_the_distribution(summarizer):
    predictor, words, dist, whole = first_step(summarizer, "w7 Zork w900 Zork", 5000)
    ids = predictor.sample(dist, words, tf.random.stateless_uniform([1, 5000, 3], [1, 2]))
    np.testing.assert_allclose(np.bincount(ids[0], minlength=len(whole)) / 5000, whole, atol=0.02)


def test_the_greedy_rollout_takes_the_best_word_and_scheduled_sampling_obeys_its_rate(summarizer):
    model, article = summarizer.graph.model, "w7 Zork w900 Zork"
    encoded = model(summarizer.graph.text.articles(tf.constant([article]))[0], tf.constant([0]))
    ids, _ = roll_out(model, encoded, tf.random.stateless_uniform([1, 2, 6, 3], [1, 2]))
    assert ids[0, 0, 0] == first_step(summarizer, article, 1)[3].argmax()
    gold, uniform = tf.constant([[20, 21, 22, 23]]), tf.random.stateless_uniform([1, 4, 4], [3, 4])
    assert np.all(mix_in_samples(model, encoded, gold, uniform, 0.0) == gold)
    assert np.all(mix_in_samples(model, encoded, gold, uniform, 1.0) != gold)


def test_without_the_pointer_nothing_is_copied():
    trained = support.random_model(["a", "b"], pointer_gen=False)
    styles = {"source": dataclasses.replace(trained.styles["source"], min_length=3)}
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
