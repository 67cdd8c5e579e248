"""Names and numbers that the article lacks, and a reward that does not pay for filler."""

import collections
import random

import numpy as np
import pytest
import tensorflow as tf
from num2words import num2words

from tests import support
from tfsumm import api
from tfsumm.checking.unsupported import unsupported_in
from tfsumm.decoding.graph import SummaryGraph
from tfsumm.decoding.ranking import scorers
from tfsumm.decoding.request import request_for
from tfsumm.decoding.search.candidates import Candidates
from tfsumm.decoding.search.hypotheses import Hypotheses
from tfsumm.decoding.search.repeats import said_again
from tfsumm.model import networks
from tfsumm.model.base.tokenizer import Words
from tfsumm.options.model import DecodeOptions
from tfsumm.training.rewards.rouge import common_words, rouge_rewards

ARTICLE = "The US firm Ørsted's two CNNs cost 1,200 dlrs, or 3.5 pct, in May. opec agreed."


@pytest.mark.parametrize(
    ("summary", "expected"),
    [
        ("Costs at Ørsted were 1200 dlrs for a U.S. CNN. Then OPEC agreed.", []),
        ("Costs at Ørst rose 3.6 pct in June, to 200.", ["Ørst", "3.6", "June", "200"]),
        ("IBM said I was wrong.", ["IBM"]),
        ("FIRM PAYS 1,300 DLRS", ["1,300"]),
        ("Firm Pays for New LSTMs", ["lSTMs"]),
        ("", []),
    ],
)
def test_unsupported_words(summary, expected):
    assert unsupported_in([ARTICLE], [summary]) == [expected]


def test_a_name_after_a_title_opens_no_sentence():
    summaries = ["Ms. Thomas came.", "Ms. Thompson came. Soon she left."]
    assert unsupported_in(["hi , ms. thompson ."] * 2, summaries) == [["Thomas"], []]


def test_a_number_in_words_supports_its_own_digits_and_no_others():
    numbers = [*range(130), *range(130, 999_999, 4999)]
    spoken = [(num2words(n).replace(",", ""), n) for n in numbers]
    spoken += [(num2words(n, to="year"), n) for n in range(1895, 2030, 3)]
    spoken += [(num2words(n, to="ordinal"), n) for n in range(1, 32)]
    spoken += [(num2words(n), n) for n in (0.5, 3.25, 98.6)]
    spoken += [("one twenty two", 122), ("two hundred and three hundred", 300)]
    articles = [f"Someone weighty often said: {words.capitalize()}." for words, _ in spoken]
    found = unsupported_in(articles, [f"It is {n} or {n + 1}." for _, n in spoken])
    assert found == [[str(n + 1)] for _, n in spoken]


def test_evaluate_counts_summaries_with_any(tmp_path):
    rows = [{"id": n, "article": ARTICLE, "summary": "x"} for n in range(4)]
    texts = ["It cost 1,200.", "It cost 5 in June.", "It was in May.", "No."]
    predictions = [{"id": n, "summary": text} for n, text in enumerate(texts)]
    data, ours = (
        support.write_rows(tmp_path / f"{n}.jsonl", r) for n, r in enumerate([rows, predictions])
    )
    assert api.evaluate(data, predictions=ours)["corpora"][0]["unsupported_share"] == 0.25


@pytest.mark.usefixtures("may_stutter")
def test_search_puts_supported_summaries_first_and_keeps_their_order():
    decode = DecodeOptions(prefer_supported=True)
    model = support.random_model(["a", "7", "b", "8"], 1, 0.3, decode)
    model.weights["output/bias"][[3, 5]] = 2, 3
    articles = tf.constant(["a b 8", "b a", "a a 7"])
    request = request_for(articles, [("source", support.style("plain", 1, 6, 1.0))], [0] * 3)
    found = {k: v.numpy() for k, v in SummaryGraph(model).summarize(request, 4, []).items()}
    for row, article in enumerate(articles.numpy()):
        lacks = [
            set(text.split()) & {b"7", b"8"} - set(article.split())
            for text in found["summary"][row]
        ]
        assert [set(words.split()) for words in found["unsupported"][row]] == lacks
        ranks = list(zip(found["cut"][row], map(bool, lacks), -found["score"][row], strict=True))
        assert ranks == sorted(ranks)
    assert np.any(found["score"][:, 0] < found["score"].max(axis=1))


def test_repeats_are_counted_beyond_those_of_the_article():
    dice, words = random.Random(0), ["no", "Smoke", "smoker", "fever", "Ørsted", "2009", "rash"]

    def text():
        return ", ".join(dice.choices(words, k=dice.randrange(9)))

    def stems(text):
        return collections.Counter(word.lower()[:5] for word in text.split(", ") if word[3:])

    articles, summaries = [text() for _ in range(20)], [[text(), text(), ""] for _ in range(20)]
    expected = [
        [sum(max(n - max(stems(a)[w], 1), 0) for w, n in stems(s).items()) for s in own]
        for a, own in zip(articles, summaries, strict=True)
    ]
    assert said_again(tf.constant(summaries), tf.constant(articles)).numpy().tolist() == expected
    assert np.max(expected) > 2


def test_fewer_repeats_come_first_but_never_before_a_supported_summary():
    steps, each = tf.zeros([1, 4, 1]), tf.zeros([1, 4])
    found = Hypotheses(steps, steps, steps, steps > 0, tf.ones([1, 4], tf.int32), each, each > 0)
    unsupported, repeats = tf.constant([["", "May", "", ""]]), tf.constant([[3, 0, 1, 1]])
    scores = scorers.Scores(unsupported, repeats, steps, each)
    chosen, _ = scorers.best(Candidates(found, tf.range(4)[None]), scores, 4, True)
    assert chosen.written.numpy().tolist() == [[2, 3, 0, 1]]


def test_padding_with_common_words_raises_rouge_and_lowers_the_reward():
    numbers = {
        w: n for n, w in enumerate(["owl", "hunts", "mice", "at", "night", "of", "the", "in"], 10)
    }

    def words(*texts):
        rows = [[numbers[w] for w in text.split()] for text in texts]
        keys = tf.ragged.constant([rows], ragged_rank=2).to_tensor(1)
        return Words(keys, keys != 1)

    reference = words("the owl of night hunts in mice")
    ours = words("owl hunts", "owl hunts at the in of", "the owl hunts", "of the owl hunts")
    common = tf.constant([numbers[w] for w in ("of", "the", "in")])
    plain = rouge_rewards(ours, reference, ["rouge1"])[0].numpy()[0]
    assert plain == pytest.approx([4 / 9, 10 / 13, 6 / 10, 8 / 11])
    paid = rouge_rewards(ours, reference, ["rouge1"], common)[0].numpy()[0]
    assert paid == pytest.approx([4 / 9, 4 / 13, 6 / 10, 6 / 11])


def test_common_words_are_those_in_over_a_share_of_the_references(setup):
    prepared = setup()[0]
    tokenizer, listed = (
        networks.tokenizer_for(prepared.start.model_config),
        prepared.start.vocabulary.words,
    )

    def common(share):
        return {
            listed[k] for k in common_words(prepared.examples["source"], tokenizer, share) if k >= 0
        }

    assert common(0.5) == {"visits", "the"} and common(0) == set()
    assert common(0.1) == {"visits", "the", "harbour", "orchard", "market", "bridge", "library"}
