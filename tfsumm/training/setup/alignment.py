"""Cuts a pair into short examples: each passage, with the sentences that it supports."""

import collections
import dataclasses
import itertools
import logging
import math
import random
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tfsumm.data import named_rows
from tfsumm.data.rows import Row, article_hash, with_prompt
from tfsumm.decoding.reading import passages
from tfsumm.decoding.search.rollouts import as_named
from tfsumm.errors import UserError
from tfsumm.evaluation import metrics
from tfsumm.storage.style import Style
from tfsumm.text import amounts
from tfsumm.text.excerpts import SCORER_SIZE
from tfsumm.training.setup import reference_form

log = logging.getLogger(__name__)

_LONG_WORDS = 120  # from this median length on, references are long
_LEAST_PLACED = 0.5
_STEM, _SHORTEST_WORD = 6, 3
# A word that this share of references use where their documents do not is the style's, and no fact.
_HABIT_SHARE, _FEWEST_HABIT_ROWS, _HABIT_WEIGHT = 0.1, 3, 0.15
_COMMON_SHARE = 0.95  # a word that this share of documents have, such as "with", is no fact either
_LEAST_SUPPORT = 0.5  # the weighted share of a sentence's words that its passage must have
_DOUBT = 0.5  # weight that no passage has, so that a habit's words alone place no sentence
_ALSO = 0.85  # a second passage teaches it too, if it has this share of the best one's support
_MOST_SILENT = 0.25  # of a document's examples; more would teach the network to say nothing
_SHOWN = 3
_NAME = re.compile(r"(?<=[\w,] )[A-Z][a-z]{2,}")
_SIDES = {"left", "right"}  # like a name, one of these is wrong if it is guessed


class Alignment(NamedTuple):
    examples: list[Row]
    placed: int
    unplaced: list[str]


def are_long(rows: Sequence[Row]) -> bool:
    return np.median([len(metrics.words(row.summary)) for row in rows]) >= _LONG_WORDS


class Aligner:
    def __init__(self, style: Style, sample: Sequence[Row]) -> None:
        """The `sample` of pairs shows which words are only the style's habit."""
        self._style, self._sample = style, sample
        self._headings = reference_form.headings_of(style, sample)
        least = max(_HABIT_SHARE * len(sample), _FEWEST_HABIT_ROWS)
        said = [_stems(row.article) for row in sample]
        unsaid = (
            _stems(row.summary) - row_sentences
            for row, row_sentences in zip(sample, said, strict=True)
        )
        common = _in_at_least(max(_COMMON_SHARE * len(sample), _FEWEST_HABIT_ROWS), said)
        self._habits = _in_at_least(least, unsaid) | common
        names = (set(_NAME.findall(row.summary)) for row in sample)
        self._usual_capitals = _in_at_least(least, names)

    def aligns_most(self) -> bool:
        alignments = list(map(self.aligned, self._sample))
        placed, unplaced = (
            sum(a.placed for a in alignments),
            sum(len(a.unplaced) for a in alignments),
        )
        return placed >= _LEAST_PLACED * (placed + unplaced)

    def examples(self, rows: Iterable[Row], role: str = "") -> Iterator[Row]:
        """Yields the examples of all `rows`.

        With a `role`, it then logs what it could not align.
        """
        placed = unplaced = 0
        shown: list[str] = []
        for alignment in map(self.aligned, rows):
            placed, unplaced = placed + alignment.placed, unplaced + len(alignment.unplaced)
            shown += (
                [max(alignment.unplaced, key=len)]
                if alignment.unplaced and len(shown) < _SHOWN
                else []
            )
            yield from alignment.examples
        if role:
            message = "%s: %.0f%% of the summaries' %d sentences have a passage that supports them"
            message += ". The others are not taught, such as:" * bool(shown)
            total = placed + unplaced
            log.info(message, role, 100 * placed / max(total, 1), total)
            for sentence in shown:
                log.info("  %s", sentence)
            if not placed:
                raise UserError(
                    f"--long_documents=passages: no passage supports any of the {role}'s summaries"
                )

    def aligned(self, row: Row) -> Alignment:
        """Aligns one pair.

        Each example keeps the whole `article`, and has its passage as the `excerpt`.
        """
        style = self._style
        (named,) = as_named([row], style)
        scorer = tf.constant(style.reading.scorer or (0.0,) * SCORER_SIZE, tf.float32)
        sizes = map(tf.constant, (style.reading.passage_bytes, style.reading.most_passages))
        cut = passages.cutter()(tf.constant(named.article), scorer, *sizes)
        texts, sources = ([raw_text.decode() for raw_text in part.numpy()] for part in cut[:2])
        reference = self._without_unsaid_surnames(named)
        sentences = reference_form.sentences_of(reference, self._headings)
        prompt = named.prompt or ""
        indices = self._passage_indices(
            [s.text for s in sentences], [f"{prompt}\n{t}" for t in texts], sources
        )
        sentences_by_passage = [
            [s for s, at in zip(sentences, indices, strict=True) if n in at]
            for n in range(len(texts))
        ]
        silent = [
            n
            for n, passage_sentences in enumerate(sentences_by_passage)
            if not passage_sentences and texts[n]
        ]
        most = max(
            round(_MOST_SILENT / (1 - _MOST_SILENT) * sum(map(bool, sentences_by_passage))), 1
        )
        pseudo_labelled = random.Random(article_hash(named.article)).sample(
            silent, min(most, len(silent))
        )
        pairs = [
            (text, reference_form.as_target(passage_sentences, named.summary))
            for n, (text, passage_sentences) in enumerate(
                zip(texts, sentences_by_passage, strict=True)
            )
            if passage_sentences or n in pseudo_labelled
        ]
        unplaced = [
            sentence.text for sentence, at in zip(sentences, indices, strict=True) if not at
        ]
        flat = [*itertools.chain(*pairs), *unplaced]
        if named is not row and flat:
            flat = [t.decode() for t in named_rows.labelled(tf.constant([flat]), [row]).numpy()[0]]
        examples = [
            dataclasses.replace(row, excerpt=flat[2 * n], references=(flat[2 * n + 1],))
            for n in range(len(pairs))
        ]
        return Alignment(examples, len(sentences) - len(unplaced), flat[2 * len(pairs) :])

    def _without_unsaid_surnames(self, row: Row) -> str:
        """Removes surnames that the conversation never says.

        That one word would keep a key sentence from aligning.
        """
        said = set(metrics.words(with_prompt(row)))

        def as_said(name: re.Match[str]) -> str:
            is_unsaid = name[2].lower() not in said and name[2] not in self._usual_capitals
            return name[1] if name[1].lower() in said and is_unsaid else name[0]

        return re.sub(r"\b([A-Z][a-z]+) ([A-Z][a-z]{2,})\b(?= is | was )", as_said, row.summary)

    def _passage_indices(
        self, sentences: list[str], texts: list[str], sources: list[str]
    ) -> list[list[int]]:
        """Returns the passages that support each sentence.

        `texts` include the document's lead, and `sources` do not.
        """
        in_text, in_source = list(map(_stems, texts)), list(map(_stems, sources))
        counts = collections.Counter(itertools.chain(*in_source))
        chosen_indices = []
        for sentence in sentences:
            # A word counts for more, the fewer passages have it.
            weights = {
                stem: math.log(1 + len(texts) / max(counts[stem], 1))
                * (_HABIT_WEIGHT if stem in self._habits else 1)
                for stem in sorted(_stems(sentence))
            }
            total = sum(weights.values()) + _DOUBT
            with_lead, alone = (
                np.array(
                    [
                        sum(w for stem, w in weights.items() if stem in passage_words) / total
                        for passage_words in every
                    ]
                )
                for every in (in_text, in_source)
            )
            names = _stems(" ".join(set(_NAME.findall(sentence)) - self._usual_capitals))
            names |= _SIDES & weights.keys()
            candidates = np.flatnonzero(
                (with_lead >= _LEAST_SUPPORT) & (alone >= _ALSO * alone.max())
            )
            best_first = sorted(candidates.tolist(), key=lambda n: -alone[n])
            fit = (
                n for n in best_first if names <= in_text[n] and _has_amounts(sentence, texts[n])
            )
            chosen_indices.append(list(itertools.islice(fit, 2)))
        return chosen_indices


def _in_at_least(least: float, sets: Iterable[set[str]]) -> set[str]:
    counts = collections.Counter(itertools.chain(*sets))
    return {word for word, count in counts.items() if count >= least}


def _has_amounts(sentence: str, text: str) -> bool:
    held, claimed = amounts.counts(sentence, text)
    return held == claimed


def _stems(text: str) -> set[str]:
    """Amounts are compared by their value, and not here."""
    words = (stem for stem in metrics.stems(text) if not stem.isdigit())
    return {word_set[:_STEM] for word_set in words if len(word_set.encode()) >= _SHORTEST_WORD}
