"""Turns a corpus's pairs into the examples that a style is trained on."""

import itertools
from collections.abc import Callable, Iterable
from pathlib import Path

from tfsumm.data.pipeline import prepared
from tfsumm.data.pipeline.prepared import PreparedExamples
from tfsumm.data.rows import Row
from tfsumm.model import networks
from tfsumm.model.model_config import ModelConfig
from tfsumm.storage.style import Style
from tfsumm.training.setup import alignment, sentence_scorer


def sample_of(rows: Iterable[Row]) -> list[Row]:
    """Returns as many of the first rows as are needed to learn a style's habits."""
    return list(itertools.islice(rows, sentence_scorer.MOST_PAIRS))


def prepare_examples(
    pairs: Callable[[], Iterable[Row]],
    model_config: ModelConfig,
    style: Style,
    folder: Path,
    keeps_texts: bool = False,
    adds_symbols: bool = True,
) -> PreparedExamples:
    """Encodes `pairs()` as `style` reads them, into a `folder` that is named for their role."""
    rows = (
        sentence_scorer.as_read(pairs(), model_config, style) if style.reading.selects else pairs()
    )
    if style.reading.by_passages:
        rows = alignment.Aligner(style, sample_of(pairs())).examples(rows, folder.name)
    reading = (style.reading.in_windows, style.reading.reads_aliases, style.format.symbols)
    tokenizer, by_passages = networks.tokenizer_for(model_config), style.reading.by_passages
    prepared.prepare(rows, tokenizer, folder, *reading, keeps_texts, by_passages, adds_symbols)
    return PreparedExamples(folder)
