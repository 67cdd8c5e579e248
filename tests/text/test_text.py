"""Text to tokens to ids, and back to text."""

import random
import unicodedata

import pytest
import tensorflow as tf

from tests import support
from tfsumm.model.pointer_generator.tokenizer import WordTokenizer
from tfsumm.options.model import ModelOptions
from tfsumm.text.casing import CASINGS, usual_casing
from tfsumm.text.rendering import render
from tfsumm.text.sentence_splitter import split_sentences
from tfsumm.text.vocabulary import STOP, UNK, Vocabulary, read_vocab_file
from tfsumm.text.word_splitter import WordSplitter


def tokens_of(text, mode="words"):
    return [
        word.decode()
        for word in WordSplitter(mode).split(tf.constant([text]), 100).words.to_list()[0]
    ]


@pytest.mark.parametrize(
    ("text", "mode", "expected"),
    [
        ("Mr. Li’s U.S. firm paid $1,000.50.", "words", "mr. li 's u.s. firm paid $ 1,000.50 ."),
        ("“Cross-domain” tf.data (new)", "words", '" cross - domain " tf.data ( new )'),
        ("Cafe\u0301 ПРИВЕТ 你好", "words", "café привет 你 好"),
        ("İzmir ﬁrm ฝนตั", "words", "izmir firm ฝ น ตั"),
        ("the u.s. did n't -lrb- go", "whitespace", "the u.s. did n't -lrb- go"),
    ],
)
def test_tokens(text, mode, expected):
    assert tokens_of(text, mode) == expected.split()


@pytest.mark.parametrize("mode", ["words", "whitespace"])
def test_tokens_cover_any_text_in_order_and_alike_in_any_batch(mode):
    dice = random.Random(1)
    pieces = [*"aZ9.,'’-\"é\u0301жİß你あ😀_ \n\t", "Mr.", "U.S.", "  ", "n't", "..."]
    texts = ["".join(dice.choices(pieces, k=dice.randrange(40))) for _ in range(300)]
    tokens = WordSplitter(mode).split(tf.constant(texts), 200)
    rows = zip(
        texts, *(part.to_list() for part in (tokens.surface, tokens.start, tokens.end)), strict=True
    )
    for text, surface, starts, ends in rows:
        assert b"".join(surface).decode() == "".join(text.split())
        assert [text.encode()[a:b] for a, b in zip(starts, ends, strict=True)] == surface
    limited = WordSplitter(mode).split(tf.constant(texts[::-1]), 5).words.to_list()[::-1]
    assert limited == [words[:5] for words in tokens.words.to_list()]


def test_canonically_equal_text_gives_the_same_words():
    text = "Ångström señor Việt"
    assert tokens_of(unicodedata.normalize("NFD", text)) == tokens_of(text)


def encode(articles, summaries, words=("a", "b", "."), **options):
    encoder = WordTokenizer(Vocabulary.of(words), ModelOptions(**options))
    encoded, tokens = encoder.articles(tf.constant(articles))
    return encoded, tokens, encoder.summaries(tf.constant(summaries), encoded, tokens, None)


def test_unknown_words_are_numbered_per_article_after_truncation():
    articles, _, summaries = encode(
        ["X a y x late", "y"], ["y late a", "x y y y y"], max_enc_steps=4, max_dec_steps=4
    )
    assert articles.ids.numpy().tolist() == [[7, 4, 8, 7], [7, 1, 1, 1]]
    # The second summary is truncated, and so has no STOP.
    assert summaries.ids.numpy().tolist() == [[8, UNK, 4, STOP], [UNK, 7, 7, 7]]


def test_a_line_break_ends_a_summary_sentence():
    assert encode(["a"], ["a\nb.\na"])[2].ids.numpy().tolist() == [[4, 6, 5, 6, 4, STOP]]


@pytest.mark.parametrize(
    ("article", "summary", "casing", "expected"),
    [
        (
            "We present KinGDOM for cross-domain sentiment analysis.",
            "kingdom : a framework for cross - domain sentiment analysis",
            "title",
            "KinGDOM: A Framework for Cross-Domain Sentiment Analysis",
        ),
        (
            "We tune mBERT’s end-to-end use",
            "mbert 's end - to - end use",
            "title",
            "mBERT’s End-to-End Use",
        ),
        (
            "Prices rose in Paris (by 5%).",
            "in paris prices rose ( by 5 % ) . a rise .",
            "sentence",
            "In Paris prices rose (by 5%).\nA rise.",
        ),
        (
            'He said "no way." Then J. Li left',
            'he said " no way . " j . li left',
            "sentence",
            'He said "no way."\nJ. Li left',
        ),
        ("Müller's U.S. firm", "müller 's u.s. firm", "capitals", "MÜLLER'S U.S. FIRM"),
        (
            'he said , " go - ahead , now " .',
            'he said , " go - ahead .',
            "plain",
            "he said, go-ahead.",
        ),
        ("a u-turn , on may 3 - 24 hours on .", "may 3 - 24 hours", "plain", "may 3 - 24 hours"),
        ("Use `max_size` - or not", "` max_size ` - or not", "sentence", "`max_size` - or not"),
        ("今天北京下雨。明天晴", "北 京 下 雨 。 明 天 晴", "plain", "北京下雨。\n明天晴"),
    ],
)
def test_summaries_are_written_as_a_person_would(article, summary, casing, expected):
    words = [":", "a", "framework", "prices", "rise", "."]
    articles, tokens, summaries = encode([article], [summary], words)
    ids, spellings = summaries.ids[:, None], tf.constant(Vocabulary.of(words).spellings)
    arguments = (
        articles,
        tokens,
        spellings,
        len(spellings),
        tf.constant([CASINGS.index(casing)]),
        "words",
    )
    text, *_ = render(ids, summaries.lengths[:, None] - 1, tf.zeros_like(ids), *arguments)
    assert text.numpy()[0, 0].decode() == expected


def copied(texts, vocabulary=()):
    """Each text, written out by a model that copies it token by token."""
    tokenizer = WordTokenizer(Vocabulary.of(vocabulary), ModelOptions())
    articles, tokens = tokenizer.articles(tf.constant(texts))
    ids, sentence = articles.ids[:, None], tf.fill([len(texts)], CASINGS.index("sentence"))
    peaks = tf.broadcast_to(tf.range(ids.shape[2]), ids.shape)
    written = tokenizer.write(ids, articles.lengths[:, None], peaks, articles, tokens, sentence)
    return [text.decode() for text in written.text.numpy()[:, 0]]


def test_copied_lines_come_back_unchanged():
    lines = (support.ROOT / "tests" / "cases" / "copied_text.txt").read_text().splitlines()
    assert copied(lines) == lines


@pytest.mark.parametrize("vocabulary", [(), ("the", "no", "way", "us", ".", '"', "nov")])
def test_any_copied_sentence_comes_back_unchanged(vocabulary):
    dice = random.Random(2)
    phrases = """us|US|the|way|"No way"|“so”|„nein“|(a, b)|[1]|27"|2)|.25|$.99|.NET
        |p < .05|Nov. 10
        |a/b|x - y|x-y|3. Mai|it's|dogs'|a.org/b?c=1&d|5 %|7%|U.S.|e.g. so|C++|#1
        |Mr. Li|été|北京|ฝนตก|a ; b|a: B|1,000.5|=|«oui»|a...b"""
    phrases = [phrase.strip() for phrase in phrases.split("|")]
    texts = [f"It {' '.join(dice.sample(phrases, dice.randint(1, 8)))} ends." for _ in range(300)]
    assert copied(texts, vocabulary) == texts


@pytest.mark.parametrize(
    ("summary", "habit"),
    [
        ("A Study of the Long Way Home", "title"),
        ("A study of Paris in the spring.", "sentence"),
        ("FIRM BUYS 2 RIVALS", "capitals"),
        ("police find the van .", "plain"),
    ],
)
def test_casing_habit(summary, habit):
    assert usual_casing([summary, summary, "An odd one out"]) == habit


def test_sentences():
    text = 'Dr. Li met J. Kay in the U.S. on Monday. "Why?" she\nasked. It cost 3.5 million . done'
    expected = [
        "Dr. Li met J. Kay in the U.S. on Monday.",
        '"Why?"',
        "she asked.",
        "It cost 3.5 million .",
        "done",
    ]
    assert split_sentences(text) == expected


def test_vocab_file_gives_the_originals_ids(tmp_path):
    (tmp_path / "vocab").write_text("the 9\n0800 555 111 356\nof 7\nto 5\n")
    assert read_vocab_file(str(tmp_path / "vocab"), 6).words == (
        "[UNK]",
        "[PAD]",
        "[START]",
        "[STOP]",
        "the",
        "of",
    )
