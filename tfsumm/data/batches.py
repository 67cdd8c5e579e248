"""Batches that depend on the seed, the phase and the step alone, and their shards."""

import functools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tfsumm.data.encoding import Articles, Summaries
from tfsumm.data.pipelines import without_autotuning
from tfsumm.data.prepared import PreparedExamples
from tfsumm.data.vocabulary import PAD

_POOL_BATCHES = 64  # batches whose examples are sorted by length together
_WIDTHS = 5  # padded article widths; XLA compiles attention once for each


class Batch(NamedTuple):
    """Part of a global batch."""

    articles: Articles
    summaries: Summaries
    style: tf.Tensor  # [batch]; 1 for a target row
    weight: tf.Tensor  # [batch]; 1 / the global batch size, or 0 for a row that only fills
    row: tf.Tensor  # [batch]; place in the global batch, which seeds the row's randomness


def batch_spec(rows: int) -> Batch:
    def spec(dtype: tf.DType, *rest: None) -> tf.TensorSpec:
        return tf.TensorSpec([rows, *rest], dtype)

    return Batch(
        Articles(spec(tf.int32, None), spec(tf.int32, None), spec(tf.int32)),
        Summaries(spec(tf.int32, None), spec(tf.bool, None), spec(tf.int32)),
        spec(tf.int32),
        spec(tf.float32),
        spec(tf.int32),
    )


class BatchStream:
    """An endless stream of length-bucketed batches over one corpus, or several merged."""

    def __init__(
        self,
        corpora: Sequence[tuple[PreparedExamples, int]],
        batch_size: int,
        seed: Sequence[int],
        max_enc_steps: int,
    ) -> None:
        """`corpora` pairs each corpus with its style."""
        self.batch_size, self._corpora, self._seed = batch_size, corpora, seed
        self._starts = np.cumsum([0, *(len(examples) for examples, _ in corpora)])
        self._article_lengths, self.summary_lengths = (
            np.concatenate([examples.index[part] for examples, _ in corpora])
            for part in ("article", "summary")
        )
        self._width_step = math.ceil(max_enc_steps / _WIDTHS)
        self.steps_per_epoch = math.ceil(self._starts[-1] / batch_size)
        # Replicas read from threads of their own, which may be on either side of an epoch's end.
        self._order = functools.lru_cache(maxsize=2)(self._shuffle)

    def examples_at(self, step: int) -> np.ndarray:
        """The numbers of the examples in the global batch."""
        epoch, place = divmod(step, self.steps_per_epoch)
        return self._order(epoch)[place]

    def shard(self, step: int, index: int, count: int) -> Batch:
        """Shard `index` of `count`. All have the same shape, and none is empty."""
        numbers = self.examples_at(step)
        rows = np.arange(self.shard_size(count), dtype=np.int32) * count + index
        weight = np.where(rows < self.batch_size, 1 / self.batch_size, 0).astype(np.float32)
        rows %= self.batch_size
        width = int(self._widths(numbers).max())
        steps = int(self.summary_lengths[numbers[rows]].max())
        ids, shapes = (
            np.full((len(rows), width), PAD, np.int32),
            np.zeros((len(rows), width), np.int32),
        )
        written, is_word = (
            np.full((len(rows), steps), PAD, np.int32),
            np.zeros((len(rows), steps), bool),
        )
        style = np.zeros(len(rows), np.int32)
        for row, number in enumerate(numbers[rows]):
            corpus = int(np.searchsorted(self._starts, number, side="right")) - 1
            examples, style[row] = self._corpora[corpus]
            example = examples.read(number - self._starts[corpus])
            for array, values in zip((ids, shapes, written, is_word), example, strict=True):
                array[row, : len(values)] = values
        articles = Articles(ids, shapes, self._article_lengths[numbers[rows]])
        summaries = Summaries(written, is_word, self.summary_lengths[numbers[rows]])
        return Batch(articles, summaries, style, weight, rows)

    def shard_size(self, count: int) -> int:
        return math.ceil(self.batch_size / count)

    def _widths(self, numbers: np.ndarray) -> np.ndarray:
        return -(-self._article_lengths[numbers] // self._width_step) * self._width_step

    def _shuffle(self, epoch: int) -> np.ndarray:
        """[steps per epoch, batch size]. The last batch is filled from the epoch's start."""
        random = np.random.default_rng([*self._seed, epoch])
        order = random.permutation(np.arange(self._starts[-1], dtype=np.int32))
        order = np.resize(order, self.steps_per_epoch * self.batch_size)
        # Several pools even in a small corpus, or its batches would be the same in every epoch.
        pool_size = self.batch_size * min(_POOL_BATCHES, math.ceil(self.steps_per_epoch / 4))
        for start in range(0, len(order), pool_size):
            pool = order[start : start + pool_size]
            pool[:] = pool[np.lexsort((self.summary_lengths[pool], self._widths(pool)))]
        return random.permutation(order.reshape(-1, self.batch_size))


def distribute(
    streams: Sequence[BatchStream], first_step: int, strategy: tf.distribute.Strategy, parts: int
) -> tf.distribute.DistributedIterator:
    """Each step's input from `first_step` on: for each of `parts`, a batch from every stream.

    A worker reads the rows of its own replicas alone.
    """
    replicas = strategy.num_replicas_in_sync
    count = replicas * parts

    def make_dataset(context: tf.distribute.InputContext) -> tf.data.Dataset:
        local = replicas // context.num_input_pipelines
        first = context.input_pipeline_id * local

        def shards() -> Iterator[tuple[tuple[Batch, ...], ...]]:
            for step in range(first_step, 2**31):
                for replica in range(first, first + local):
                    indices = range(replica * parts, (replica + 1) * parts)
                    yield tuple(tuple(s.shard(step, i, count) for s in streams) for i in indices)

        spec = (tuple(batch_spec(stream.shard_size(count)) for stream in streams),) * parts
        # `repeat` marks it as endless, which spares each step a check for a last batch.
        endless = tf.data.Dataset.from_generator(shards, output_signature=spec).repeat()
        return without_autotuning(endless.prefetch(2 * local))

    options = None
    if isinstance(strategy, tf.distribute.MirroredStrategy):  # several workers lack this mode
        # The default puts a second pipeline after ours, with an autotuner that cannot be stopped.
        options = tf.distribute.InputOptions(
            experimental_fetch_to_device=False,
            experimental_replication_mode=tf.distribute.InputReplicationMode.PER_REPLICA,
        )
    return iter(strategy.distribute_datasets_from_function(make_dataset, options))
