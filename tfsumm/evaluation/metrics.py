"""Computes ROUGE, BLEU and measures of a summary's form."""

import functools
import importlib.metadata
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import regex

from tfsumm.data.rows import Row
from tfsumm.progress import progress

if TYPE_CHECKING:
    from tfsumm.checking.checker import Checked

ROUGES = ("rouge1", "rouge2", "rougeL", "rougeLsum")
REPORTED = ("rouge1", "rouge2", "rougeLsum")  # those that papers give, and that choose a step
UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
WORD = regex.compile(
    rf"(?V1)[{UNSPACED}&&\p{{L}}]\p{{M}}*|[[\p{{L}}\p{{Nd}}]--{UNSPACED}][[\p{{L}}\p{{M}}\p{{Nd}}]--{UNSPACED}]*"
)


@functools.cache
def _stemmer() -> Callable[[str], str]:
    from nltk.stem import porter  # it is slow to load, and summarizing does not need it

    return functools.lru_cache(maxsize=100_000)(porter.PorterStemmer().stem)


@functools.cache
def signature() -> str:
    """Describes all that a ROUGE figure depends on, besides the texts.

    Quote it beside the figure.
    """
    versions = (f"{name}:{importlib.metadata.version(name)}" for name in ("tfsumm", "rouge-score"))
    return "|".join([*versions, "stem:porter", "tok:unicode-words", "case:folded", "refs:best"])


def words(text: str) -> list[str]:
    """Splits text into words as rouge-score does for ASCII. Letters of other scripts count too."""
    return WORD.findall(_folded(text))


def _folded(text: str) -> str:
    """Lower-cases text.

    Turkish pairs dotted and dotless i with other capitals, so all four become one letter.
    """
    return unicodedata.normalize("NFC", text).replace("İ", "i").lower().replace("ı", "i")


def _by_line(text: str) -> str:
    """Puts each sentence on a line, as ROUGE-Lsum needs.

    A text that already has lines keeps them.
    """
    from tfsumm.text.sentence_splitter import split_sentences

    return text if "\n" in text else "\n".join(split_sentences(text))


def stems(text: str) -> list[str]:
    stem = _stemmer()
    return [stem(w) if len(w) > 3 and w.isascii() else w for w in words(text)]


class _StemmingTokenizer:
    tokenize = staticmethod(stems)


@dataclass(frozen=True)
class Output:
    """A system's summary. Only a model fills in the fields other than the text."""

    text: str
    cut: bool | None = None
    p_gen: Sequence[float] = ()
    unsupported: Sequence[str] | None = None
    read_share: float | None = None
    risk: float | None = None
    checked: "Checked | None" = None
    supported: bool | None = None  # a person's verdict, which a file of predictions may have
    sources: Sequence[Mapping[str, Any]] = ()


def rouge_by_row(
    rows: Sequence[Row], texts: Sequence[str], kinds: Sequence[str] = ROUGES
) -> dict[str, np.ndarray]:
    """Returns each row's stemmed F1 times 100 against its best reference, and its ROUGE-2 and
    ROUGE-L recall.
    """
    from rouge_score import rouge_scorer

    scorer = rouge_scorer.RougeScorer(list(kinds), tokenizer=_StemmingTokenizer())
    scores = [
        [scorer.score(_by_line(reference), _by_line(text)) for reference in row.references]
        for row, text in zip(progress(rows, "scoring"), texts, strict=True)
    ]

    def best(kind: str, measure: str) -> np.ndarray:
        return np.array([100 * max(getattr(s[kind], measure) for s in row) for row in scores])

    recalls = {f"{k}_recall": best(k, "recall") for k in ("rouge2", "rougeL") if k in kinds}
    return {kind: best(kind, "fmeasure") for kind in kinds} | recalls


def bleu2(rows: Sequence[Row], texts: Sequence[str]) -> float:
    """Corpus BLEU up to bigrams, on lower-cased text."""
    from sacrebleu.metrics import BLEU

    most = max(len(row.references) for row in rows)
    streams = [
        [_one_line(row.references[i]) if i < len(row.references) else None for row in rows]
        for i in range(most)
    ]
    bleu = BLEU(lowercase=True, max_ngram_order=2, force=True)
    return bleu.corpus_score([_one_line(text) for text in texts], streams).score  # type: ignore[arg-type]


def _one_line(text: str) -> str:
    """Prepares text for BLEU. As for ROUGE, each character of a script with no spaces is a word."""
    return " ".join(regex.sub(rf"{UNSPACED}\p{{M}}*", r" \g<0> ", _folded(text)).split())


def length_ratio(rows: Sequence[Row], texts: Sequence[str]) -> float:
    """Words written over the references' words, each row's references averaged."""
    wanted = sum(np.mean([len(words(r)) for r in row.references]) for row in rows)
    return float(sum(len(words(text)) for text in texts) / max(wanted, 1))


def form(rows: Sequence[Row], outputs: Sequence[Output]) -> dict[str, float | None]:
    """Returns what ROUGE does not see: length, repetition, copying and truncation.

    Shares are 0 to 1.
    """
    written = [words(output.text) for output in outputs]
    trigrams = [_ngrams(tokens, 3) for tokens in written]
    measures: dict[str, float | None] = {
        "length": float(np.mean([len(tokens) for tokens in written])),
        "length_ratio": length_ratio(rows, [output.text for output in outputs]),
        "repeated_trigrams": sum(len(t) - len(set(t)) for t in trigrams)
        / max(sum(map(len, trigrams)), 1),
    }
    novel, total = np.zeros(3), np.zeros(3)
    for row, tokens in zip(rows, written, strict=True):
        article = words(row.article)
        for n in range(3):
            present, grams = set(_ngrams(article, n + 1)), _ngrams(tokens, n + 1)
            novel[n] += sum(gram not in present for gram in grams)
            total[n] += len(grams)
    shares = (novel / np.maximum(total, 1)).tolist()
    measures |= zip(("novel_unigrams", "novel_bigrams", "novel_trigrams"), shares, strict=True)
    cuts = [output.cut for output in outputs if output.cut is not None]
    gates = [p for output in outputs for p in output.p_gen]
    measures["cut_share"] = float(np.mean(cuts)) if cuts else None
    measures["p_gen"] = float(np.mean(gates)) if gates else None
    return measures


def _ngrams(tokens: list[str], n: int) -> list[tuple[str, ...]]:
    return list(zip(*(tokens[offset:] for offset in range(n)), strict=False))


def bootstrap_interval(by_row: np.ndarray, resamples: int = 1000) -> list[float]:
    """Returns the 95% percentile interval of the mean."""
    random = np.random.default_rng(0)
    means = [random.choice(by_row, len(by_row)).mean() for _ in range(resamples)]
    return np.percentile(means, [2.5, 97.5]).tolist()
