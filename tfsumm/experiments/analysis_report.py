"""Writes an analysis as tables and as a page."""

import collections
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tfsumm import files
from tfsumm.evaluation import pages
from tfsumm.evaluation.tables import Section
from tfsumm.experiments.analysis import COMMON_WORDS
from tfsumm.experiments.tagging import CATEGORIES

_MOST_LABELS = 10


def as_text(results: dict[str, Any]) -> str:
    return "\n".join(section.as_markdown() for section in _sections(results["corpora"]))


def write_page(results: dict[str, Any], path: Path, allowed: int = files.EVERYONE) -> None:
    corpora = results["corpora"]
    contents = {"title": "tfsumm analysis", "sections": _sections(corpora), "corpora": corpora}
    pages.write_page(path, "analysis.html", allowed, **contents)


def _sections(corpora: list[dict[str, Any]]) -> Iterator[Section]:
    header = ["", *(corpus["name"] for corpus in corpora)]

    def shares(
        title: str, note: str, columns: list[dict[str, float]], ranked: bool = True
    ) -> Iterator[Section]:
        totals: collections.Counter[str] = collections.Counter()
        for column in columns:
            totals.update(column)
        commonest = [label for label, _ in totals.most_common(_MOST_LABELS)]
        labels = commonest if ranked else list(totals)
        if rows := [
            [label, *(f"{column.get(label, 0):.1%}" for column in columns)] for label in labels
        ]:
            yield Section(title, note, header, rows)

    rows = [
        ["rows", *(corpus["count"] for corpus in corpora)],
        ["words in an article", *(f"{corpus['article_words']:.1f}" for corpus in corpora)],
        ["words in a reference", *(f"{corpus['summary_words']:.1f}" for corpus in corpora)],
        ["reference words reused from the article", *(f"{c['word_reuse']:.1%}" for c in corpora)],
    ]
    for index, other in enumerate(corpora):
        overlaps = (f"{corpus['vocabulary_overlap'][index]:.1%}" for corpus in corpora)
        rows.append([f"vocabulary shared with {other['name']}", *overlaps])
    yield Section("Corpora", f"A vocabulary is the {COMMON_WORDS:,} commonest words.", header, rows)
    for category in CATEGORIES:
        title = f"References by {category.replace('_', ' ')}"
        yield from shares(title, "Share of reference words.", [c[category] for c in corpora])
    common = list(corpora[0]["part_of_speech"])[:_MOST_LABELS]
    reuse = [{tag: c["reuse_by_part_of_speech"].get(tag, 0) for tag in common} for c in corpora]
    note = "Share that also stands in the article."
    yield from shares("Reuse by part of speech", note, reuse, False)

    if models := [corpus["model"] for corpus in corpora if "model" in corpus]:
        note = f"Share of reference words. Seen means {models[0]['seen_means']}."
        by_fate = [model["reference_words"] for model in models]
        yield from shares("What the model writes and misses", note, by_fate, False)
        note = "Share of output tokens whose attention peaks on such a word."
        label = "words that the reference uses"
        worthy = [{label: model["attention"]["summary_worthy"]} for model in models]
        yield from shares("Attention on summary-worthy words", note, worthy)
        for category in CATEGORIES:
            title = f"Attention by {category.replace('_', ' ')}"
            yield from shares(title, note, [model["attention"][category] for model in models])
