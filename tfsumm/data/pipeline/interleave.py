"""Builds the training input: a tf.data pipeline for each corpus, interleaved and sharded among
replicas.

A stretch of steps has its rows ordered and read beforehand, so no Python runs for a batch.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tfsumm.data.pipeline.order import BatchOrder
from tfsumm.data.pipeline.settings import as_written, without_autotuning
from tfsumm.text.encoding import Articles, Summaries
from tfsumm.text.vocabulary import PAD

STRETCH_ROWS = 2**15  # rows that are put in order, read and held at a time


class Batch(NamedTuple):
    """One replica's part of a global batch."""

    articles: Articles
    summaries: Summaries
    corpus: tf.Tensor  # [batch]; which of the order's corpora the row is from
    weight: tf.Tensor  # [batch]; 1 / the global batch size, or 0 for a row that only fills
    row: tf.Tensor  # [batch]; place in the global batch, which seeds the row's randomness


def shards(order: BatchOrder, steps: range, indices: Sequence[int], count: int) -> tf.data.Dataset:
    """Splits the batch of each of `steps` into `count` shards, and yields those at `indices`.

    None is empty.
    """
    size = -(-order.batch_size // count)
    rows = np.ravel(np.arange(size) * count + np.array(indices)[:, None]).astype(np.int32)
    weights = np.where(rows < order.batch_size, 1 / order.batch_size, 0).astype(np.float32)
    rows %= order.batch_size
    corpus, numbers = order.locate(order.examples_in(steps)[:, rows].ravel())
    pipelines = [
        corpus_order.read(numbers[corpus == index])
        for index, corpus_order in enumerate(order.corpora)
    ]
    choices = tf.data.Dataset.from_tensor_slices(corpus)
    examples = pipelines[0]
    if len(pipelines) > 1:
        examples = tf.data.Dataset.choose_from_datasets(pipelines, choices, False)
    slots = tf.data.Dataset.from_tensor_slices((weights, rows)).repeat()
    padding = ((Articles(PAD, 0, 0), Summaries(PAD, False, 0)), np.int64(0), (0.0, 0))

    def as_batch(example: Any, corpus: tf.Tensor, slot: Any) -> Batch:
        (ids, tags, lengths), summaries = example
        widen = [[0, 0], [0, -tf.shape(ids)[1] % order.width_step]]
        articles = Articles(tf.pad(ids, widen, constant_values=PAD), tf.pad(tags, widen), lengths)
        return Batch(articles, summaries, corpus, *slot)

    return (
        tf.data.Dataset.zip(examples, choices, slots)
        .padded_batch(size, padding_values=padding, drop_remainder=True)
        .map(as_written(as_batch))
    )


def interleaved(
    orders: Sequence[BatchOrder], steps: range, replicas: range, replica_count: int, parts: int
) -> tf.data.Dataset:
    """Interleaves the corpora.

    For each step, replica and accumulation part, there is a batch of each of `orders`.
    """

    def part(index: int) -> tuple[tf.data.Dataset, ...]:
        indices = [replica * parts + index for replica in replicas]
        return tuple(shards(order, steps, indices, replica_count * parts) for order in orders)

    # `repeat` marks it as endless, which spares each step a check for a last batch.
    endless = tf.data.Dataset.zip(tuple(map(part, range(parts)))).repeat()
    return without_autotuning(endless.prefetch(2 * len(replicas)))


def distribute(
    orders: Sequence[BatchOrder], steps: range, strategy: tf.distribute.Strategy, parts: int
) -> tf.distribute.DistributedIterator:
    """Distributes the input of `steps`. A worker reads only the rows of its own replicas."""
    count = strategy.num_replicas_in_sync

    def make_dataset(context: tf.distribute.InputContext) -> tf.data.Dataset:
        local = count // context.num_input_pipelines
        first = context.input_pipeline_id * local
        return interleaved(orders, steps, range(first, first + local), count, parts)

    options = None
    if isinstance(strategy, tf.distribute.MirroredStrategy):  # several workers lack this mode
        # The default puts a second pipeline after ours, with an autotuner that cannot be stopped.
        options = tf.distribute.InputOptions(
            experimental_fetch_to_device=False,
            experimental_replication_mode=tf.distribute.InputReplicationMode.PER_REPLICA,
        )
    return iter(strategy.distribute_datasets_from_function(make_dataset, options))
