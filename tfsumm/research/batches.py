"""Turns rows into the batches that `SummarizerNetwork` takes, and samples summaries for them."""

import dataclasses
from collections.abc import Sequence

import tensorflow as tf

from tfsumm.data.fields import with_own_prompt
from tfsumm.data.rows import Row
from tfsumm.decoding.search.rollouts import as_texts, read_rows, roll_out
from tfsumm.decoding.summarizer import Summarizer
from tfsumm.research.network import Batch, articles_of
from tfsumm.text.layout import as_learned
from tfsumm.training.setup.alignment import Aligner
from tfsumm.training.setup.sentence_scorer import as_read


def encoded(summarizer: Summarizer, rows: Sequence[Row]) -> Batch:
    """Tokenizes rows as training does, in the default style.

    Each value has batch as its first axis.
    """
    trained, tokenizer = summarizer.trained, summarizer.graph.tokenizer
    style = trained.styles[trained.style_named(None)]
    read = as_read(rows, trained.model_config, style) if style.reading.selects else rows
    rows = [with_own_prompt(row, style.reading.prompt) for row in read]
    if style.reading.by_passages:
        rows = list(Aligner(style, rows).examples(rows))
    # A batch keeps only the excerpt, so `sampled` must find the same speakers in that alone.
    rows = [dataclasses.replace(row, article=row.excerpt or row.article) for row in rows]
    articles, (ids, _, lengths) = read_rows(tokenizer, rows, style)
    texts = tf.constant([as_learned(row.summary, style.format.symbols) for row in rows])
    return {
        "article": tf.constant([row.article for row in rows]),
        "prompt": tf.constant([row.prompt for row in rows]),
        **{f"article_{part}": values for part, values in articles._asdict().items()},
        **{"summary": texts, "summary_ids": ids, "summary_lengths": lengths},
    }


def sampled(summarizer: Summarizer, batch: Batch, seed: int | None) -> Batch:
    """Returns `batch` with each summary replaced by a sample from the model."""
    trained, name = summarizer.trained, summarizer.trained.style_named(None)
    style, bound = (
        trained.styles[name],
        summarizer.graph.network.bind_style(trained.network_name(name)),
    )
    shape = [len(batch["article"]), 1, style.generation.max_length, 3]
    uniform = (
        tf.random.uniform(shape) if seed is None else tf.random.stateless_uniform(shape, [seed, 0])
    )
    ids, lengths = roll_out(bound, bound.encode(articles_of(batch)), uniform)
    ids, lengths = ids[:, 1, : tf.reduce_max(lengths[:, 1])], lengths[:, 1]
    pairs = zip(batch["article"].numpy(), batch["prompt"].numpy(), strict=True)
    rows = [Row(None, article.decode(), prompt=prompt.decode()) for article, prompt in pairs]
    texts = tf.constant(as_texts(summarizer.graph.tokenizer, rows, style, ids[:, None]))[:, 0]
    return {**batch, "summary": texts, "summary_ids": ids, "summary_lengths": lengths}
