"""Runs Hua and Wang's (2017) analyses of corpora, and of what a model transfers.

Shares are 0 to 1.
"""

import bisect
import collections
import re
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tfsumm.data.corpus import Corpus, draw
from tfsumm.data.rows import Row
from tfsumm.errors import UserError
from tfsumm.evaluation.metrics import words
from tfsumm.experiments.analysis_options import AnalyzeOptions
from tfsumm.experiments.tagging import CATEGORIES, Tagger, Word
from tfsumm.options.reading import ReadOptions
from tfsumm.progress import progress
from tfsumm.storage.opening import load_model

if TYPE_CHECKING:
    from tfsumm.decoding.summarizer import Decoded, Summarizer, SummarizerPool

COMMON_WORDS = 2000
_TAGGED_CHARACTERS = 100_000


def analyze(
    options: AnalyzeOptions,
    read: ReadOptions,
    training_summaries: Iterable[str] | None,
    pool: "SummarizerPool | None" = None,
) -> dict[str, Any]:
    tagger = Tagger(options.spacy_model, options.lexicon, read.encoding)
    if options.model:
        from tfsumm.decoding.summarizer import SummarizerPool

        summarizer = (pool or SummarizerPool()).get(load_model(options.model))
        known = (
            summarizer.graph.tokenizer.listed if training_summaries is None else training_summaries
        )
        seen = {word for summary in known for word in words(summary)}

    results, common = [], []
    for index, location in enumerate(options.data):
        corpus = Corpus(location, read)
        if options.model:
            named = options.style[index % len(options.style)] if options.style else ""
            style = summarizer.trained.style_named(named)
            corpus.prompt = summarizer.trained.styles[style].reading.prompt
        rows = draw(corpus.pairs(options.split), options.max_rows, 0)
        if not rows:
            raise UserError(f"{location} has no rows with both an article and a summary")
        references = list(tagger.tag(row.summary[:_TAGGED_CHARACTERS] for row in rows))
        result = {"name": corpus.name, **describe_corpus(rows, references)}
        texts = (f"{row.article} {row.summary}" for row in rows)
        counts = collections.Counter(word for text in texts for word in words(text))
        common.append({word for word, _ in counts.most_common(COMMON_WORDS)})
        if options.model:
            with progress(None, "summarizing", total=len(rows)) as bar:
                outputs = list(summarizer.summarize(rows, style, on_batch=bar.update))
            articles = tagger.tag(row.article[:_TAGGED_CHARACTERS] for row in rows)
            result["model"] = {
                "style": style,
                "seen_means": "in the vocabulary"
                if training_summaries is None
                else "in a training summary",
                "reference_words": split_reference_words(rows, [o.text for o in outputs], seen),
                "attention": describe_peaks(
                    rows, outputs, progress(articles, "tagging", total=len(rows))
                ),
                "samples": _samples(summarizer, style, rows[: options.samples], outputs),
            }
        results.append(result)
    for result, ours in zip(results, common, strict=True):
        result["vocabulary_overlap"] = [len(ours & theirs) / max(len(ours), 1) for theirs in common]
    return {"corpora": results}


def describe_corpus(rows: Sequence[Row], references: Sequence[list[Word]]) -> dict[str, Any]:
    """Computes the paper's Figures 2 and 3."""
    everything, reused, lengths = [], [], []
    for row, reference in zip(rows, references, strict=True):
        article = words(row.article)
        lengths.append(len(article))
        present = set(article)
        everything += reference
        reused += [word for word in reference if word.text in present]
    total, again = _label_counts(everything), _label_counts(reused)
    return {
        "count": len(rows),
        "article_words": float(np.mean(lengths)),
        "summary_words": len(everything) / len(rows),
        "word_reuse": len(reused) / max(len(everything), 1),
        **_label_shares(everything),
        "reuse_by_part_of_speech": {
            tag: again["part_of_speech"][tag] / count
            for tag, count in total["part_of_speech"].items()
        },
    }


def split_reference_words(
    rows: Sequence[Row], summaries: Sequence[str], seen: set[str]
) -> dict[str, float]:
    """Computes the paper's Table 2: where each reference word could come from, and whether it was
    written.
    """
    positions = ("seen, in input", "seen, not in input", "unseen")
    kinds = [f"{position}, {fate}" for position in positions for fate in ("generated", "missed")]
    counts = dict.fromkeys(kinds, 0)
    for row, summary in zip(rows, summaries, strict=True):
        article, written = set(words(row.article)), set(words(summary))
        for word in words(row.summary):
            origin = "seen, in input" if word in article else "seen, not in input"
            fate = "generated" if word in written else "missed"
            counts[f"{origin if word in seen else 'unseen'}, {fate}"] += 1
    return {kind: count / max(sum(counts.values()), 1) for kind, count in counts.items()}


def describe_peaks(
    rows: Sequence[Row], outputs: Sequence["Decoded"], articles: Iterable[list[Word]]
) -> dict[str, Any]:
    """Computes the paper's Table 3: the article word that each output token attended to most."""
    peaks: list[Word] = []
    worthy = 0
    for row, output, article in zip(rows, outputs, articles, strict=True):
        reference, ends = set(words(row.summary)), [word.end for word in article]
        for start, end in output.spans:
            index = bisect.bisect_right(ends, start)
            on_word = index < len(article) and article[index].start < end
            peaks.append(article[index] if on_word else Word("", start, end, {}))
            worthy += peaks[-1].text in reference
    return {"summary_worthy": worthy / max(len(peaks), 1), **_label_shares(peaks)}


def _label_counts(words: Sequence[Word]) -> dict[str, collections.Counter[str]]:
    return {c: collections.Counter(w.labels[c] for w in words if c in w.labels) for c in CATEGORIES}


def _label_shares(words: Sequence[Word]) -> dict[str, dict[str, float]]:
    return {
        category: {label: count / len(words) for label, count in counts.most_common()}
        for category, counts in _label_counts(words).items()
    }


def _samples(
    summarizer: "Summarizer", style: str, rows: Sequence[Row], outputs: Sequence["Decoded"]
) -> list[dict[str, Any]]:
    """Returns each article as segments with the attention that they got, and its summary as marked
    tokens.
    """
    pairs = [(row, out.spelled) for row, out in zip(rows, outputs, strict=False)]
    vocabulary = set(summarizer.graph.tokenizer.listed)
    samples = []
    for row, output, scored in zip(rows, outputs, summarizer.score(pairs, style), strict=False):
        received = np.minimum(scored.attention[: len(output.tokens)].sum(axis=0), 1)
        segments, position = [], 0
        for (start, end), amount in zip(scored.spans, received.tolist(), strict=True):
            start = max(start, position)
            before, text = row.article[position:start], row.article[start:end]
            segments.append({"before": before, "text": text, "attention": amount})
            position = end
        tokens, summary_position = [], 0
        for token, p_gen, (start, end) in zip(
            output.tokens, output.p_gen, output.spans, strict=True
        ):
            pointed_at = row.article[start:end].lower() == token.lower()
            copied = token.lower() not in vocabulary or (pointed_at and p_gen < 0.5)
            # A token is as the network wrote it, and the text may be in another case.
            match = re.compile(re.escape(token), re.I).search(output.text, summary_position)
            if not match:
                continue
            before = output.text[summary_position : match.start()]
            tokens.append({"before": before, "text": match[0], "p_gen": p_gen, "copied": copied})
            summary_position = match.end()
        unread = bool(row.article[position:].strip())
        shown = {"article": segments, "goes_on": unread, "summary": tokens}
        samples.append({"id": row.id, **shown, "reference": row.summary})
    return samples
