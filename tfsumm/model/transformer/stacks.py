"""Defines the transformer's embedding, encoder and decoder."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tfsumm.model.compute import flatten
from tfsumm.model.layer import read
from tfsumm.model.pretrained.architecture import SKIPPED_POSITIONS
from tfsumm.model.random_streams import RandomStreams
from tfsumm.model.transformer.base import LayerConfig, TransformerLayer
from tfsumm.model.transformer.layers import (
    MASKED,
    Attention,
    CacheSlots,
    FeedForward,
    KeyValues,
    NormalizingLayer,
)
from tfsumm.model.transformer.shared_trace import SharedTraces
from tfsumm.text.vocabulary import UNK

Block = Sequence[Any]  # one layer's self-attention, any cross-attention, and feed-forward
_LINE_SCALE = 30.0  # T5's embeddings are tens of times larger than what a short run can learn
_CACHE_BLOCK = 8  # steps that a cache grows by


class Cache(NamedTuple):
    """The decoder's KV cache.

    An article's hypotheses share one cache, in which each step adds an entry for every one of them.
    When search reorders them it changes only which entries each may see, so nothing is copied.
    """

    layers: tuple[KeyValues, ...]  # each [batch, heads, room in steps * hypotheses, head width]
    ancestry_bias: tf.Tensor  # [rows, steps, hypotheses]; it leaves each step's own ancestor


class Embedding(TransformerLayer):
    """Ids [...] -> [..., width]. An article's own id is read as UNK."""

    def __init__(self, config: LayerConfig, marks_lines: bool) -> None:
        super().__init__(config, "embedding")
        self.table = config.frozen["embedding/table"]
        # SentencePiece drops line breaks, which tell paragraphs and speakers apart.
        width = self.architecture.width
        self.line_start = self.weight("embedding/line_start", width) if marks_lines else None

    def call(self, ids: tf.Tensor, opens_line: tf.Tensor | None = None) -> tf.Tensor:
        embedded = tf.gather(read(self.table), tf.where(ids < self.architecture.rows, ids, UNK))
        if self.architecture.scales_embedding:
            embedded *= self.architecture.width**0.5
        if opens_line is None or self.line_start is None:
            return embedded
        return embedded + opens_line[..., None] * (_LINE_SCALE * read(self.line_start))


class _Stack(NormalizingLayer):
    def __init__(self, config: LayerConfig, prefix: str, count: int, frozen: int = 0) -> None:
        """The lowest `frozen` of its `count` layers have no adapters."""
        super().__init__(config, prefix)
        self.positions = config.frozen[f"{prefix}/positions"]
        block_configs = [
            dataclasses.replace(config, has_adapters=n >= frozen) for n in range(count)
        ]
        self.attentions = [Attention(block_configs[n], f"{prefix}/{n}/self") for n in range(count)]
        self.feeds = [FeedForward(block_configs[n], f"{prefix}/{n}/feed") for n in range(count)]
        self._traces = SharedTraces()

    def run_block(self, function: Callable, block: Block, *inputs: Any, streams: Any = None) -> Any:
        """Runs one block.

        Dropout is seeded by each layer's name, so layers with dropout cannot share a trace.
        """
        if streams and streams.dropout:
            return function(block, *inputs, streams=streams)
        return self._traces.run(function, block, *inputs)

    def position_bias(self, queries: tf.Tensor, keys: tf.Tensor, bidirectional: bool) -> tf.Tensor:
        """Returns the bias [1, heads, queries, keys], where the queries are the last
        of the keys.
        """
        apart = tf.range(keys) - tf.range(keys - queries, keys)[:, None]
        if self.architecture.positions:  # they are in the embedding, and only the future is hidden
            return 0.0 if bidirectional else tf.where(apart > 0, MASKED, 0.0)
        reach, buckets = (
            self.architecture.max_distance,
            self.architecture.buckets // (1 + bidirectional),
        )
        offsets, exact = np.arange(-reach, reach + 1), buckets // 2
        # Near places have a bucket each, and far ones share buckets on a log scale.
        ratio = np.maximum(abs(offsets), exact).astype(np.float32) / exact
        far = exact + (np.log(ratio) / np.float32(np.log(reach / exact)) * (buckets - exact))
        bucket = np.where(abs(offsets) < exact, abs(offsets), np.minimum(far, buckets - 1))
        bucket = (bucket + buckets * (bidirectional & (offsets > 0))).astype(np.int32)
        by_offset = tf.transpose(tf.gather(read(self.positions), bucket))  # [heads, offsets]
        if not bidirectional:
            by_offset = tf.where(offsets > 0, MASKED, by_offset)
        return tf.gather(by_offset, tf.clip_by_value(apart, -reach, reach) + reach, axis=1)[None]

    def entering(self, embedded: tf.Tensor, first: Any = 0) -> tf.Tensor:
        """Adds positions to [sequences, length, width], and flattens it to [tokens, width].

        `first` is the first position.
        """
        if self.architecture.positions:
            indices = tf.minimum(
                first + tf.range(tf.shape(embedded)[1]), self.architecture.positions - 1
            )
            embedded += tf.gather(read(self.positions), indices + SKIPPED_POSITIONS)
        x = tf.reshape(embedded, [-1, self.architecture.width])
        return self.normalized(x) if self.architecture.post_norm else x

    def leaving(self, x: tf.Tensor) -> tf.Tensor:
        return x if self.architecture.post_norm else self.normalized(x)


class Encoder(_Stack):
    """The encoder stack.

    Its inputs are [batch, length, width], and `padding` is [batch, 1, 1, length].
    """

    def __init__(self, config: LayerConfig) -> None:
        frozen = config.options.frozen_layers
        super().__init__(config, "encoder", config.architecture.encoder_layers, frozen)

    def frozen_part(self, embedded: tf.Tensor, padding: tf.Tensor) -> tf.Tensor:
        """Returns the output of the layers that have no adapters: [batch, length, width]."""
        layers = range(self.options.frozen_layers)
        x = self._through(layers, self.entering(embedded), padding, None)
        return tf.reshape(x, [tf.shape(embedded)[0], -1, self.architecture.width])

    def call(
        self, inputs: tf.Tensor, padding: tf.Tensor, streams: RandomStreams | None = None
    ) -> tf.Tensor:
        """Encodes the frozen part's output, or the embedding if there is no frozen part, as
        [tokens, width].
        """
        first = self.options.frozen_layers
        x = flatten(inputs) if first else self.entering(inputs)
        return self.leaving(self._through(range(first, len(self.feeds)), x, padding, streams))

    def _through(
        self, layers: range, x: tf.Tensor, padding: tf.Tensor, streams: RandomStreams | None
    ) -> tf.Tensor:
        batch, _, _, length = tf.unstack(tf.shape(padding))
        bias = self.position_bias(length, length, bidirectional=True) + padding
        for n in layers:
            block = (self.attentions[n], self.feeds[n])
            x = self.run_block(_encoder_block, block, x, bias, batch, streams=streams)
        return x


class Decoder(_Stack):
    def __init__(self, config: LayerConfig) -> None:
        count = config.architecture.decoder_layers
        super().__init__(config, "decoder", count)
        self.crosses = [Attention(config, f"decoder/{n}/cross") for n in range(count)]

    def call(
        self,
        embedded: tf.Tensor,
        memories: tuple[KeyValues, ...],
        padding: tf.Tensor,
        streams: RandomStreams | None = None,
    ) -> tf.Tensor:
        """Returns the states [batch, hypotheses * steps, width] for `embedded` [rows, steps,
        width].
        """
        (rows, steps, _), batch = tf.unstack(tf.shape(embedded)), tf.shape(padding)[0]
        bias, x = self.position_bias(steps, steps, bidirectional=False), self.entering(embedded)
        for block, memory in zip(self._blocks(), memories, strict=True):
            x = self.run_block(
                _decoder_block, block, x, bias, rows, memory, padding, streams=streams
            )
        return tf.reshape(self.leaving(x), [batch, -1, self.architecture.width])

    def _blocks(self) -> Iterator[Block]:
        return zip(self.attentions, self.crosses, self.feeds, strict=True)

    def cross_key_values(self, encoded: tf.Tensor, batch: tf.Tensor) -> tuple[KeyValues, ...]:
        """Projects the encoder's output [tokens, width] for each layer's cross-attention."""
        return tuple(self.run_block(_memory, [cross], encoded, batch) for cross in self.crosses)

    def empty_cache(self, batch: tf.Tensor, hypotheses: int) -> Cache:
        empty = tf.zeros([batch, self.architecture.heads, 0, self.architecture.head_width])
        layers = (KeyValues(empty, empty),) * len(self.crosses)
        return Cache(layers, tf.zeros([batch * hypotheses, 0, hypotheses]))

    def step(
        self, embedded: tf.Tensor, memories: tuple[KeyValues, ...], padding: tf.Tensor, cache: Cache
    ) -> tuple[tf.Tensor, Cache]:
        """Takes one step from `embedded` [rows, 1, width].

        Returns the states [batch, hypotheses, width] and the cache.
        """
        batch, t = tf.shape(padding)[0], tf.shape(cache.ancestry_bias)[1]
        size = cache.ancestry_bias.shape[2]
        beam_mask = MASKED * (1 - np.eye(size, dtype=np.float32)[:, None])
        ancestry_bias = tf.concat([cache.ancestry_bias, tf.tile(beam_mask, [batch, 1, 1])], axis=1)
        bias = tf.reshape(ancestry_bias, [batch, 1, size, t + 1, size])
        bias += self.position_bias(1, t + 1, bidirectional=False)[..., None]
        spare = -(t + 1) % _CACHE_BLOCK
        unused = tf.fill([batch, tf.shape(bias)[1], size, spare, size], MASKED)
        bias = tf.concat([bias, unused], axis=3)
        bias = tf.reshape(bias, [batch, -1, size, (t + 1 + spare) * size])
        growth = tf.shape(bias)[3] - tf.shape(cache.layers[0].keys)[2]
        heads = self.architecture.heads
        within = np.stack(np.broadcast_arrays(0, np.arange(heads)[:, None], np.arange(size)), 2)
        indices = tf.range(batch)[:, None, None, None] * [1, 0, 0] + within
        indices += tf.stack([0, 0, t * size])
        slots = CacheSlots(tf.stack([[0, 0], [0, 0], [0, growth], [0, 0]]), indices)

        x, layers = self.entering(embedded, t), []
        for block, memory, cached in zip(self._blocks(), memories, cache.layers, strict=True):
            # The cache is written outside the shared traces, as a call would have it copied.
            queries, *new = self.run_block(_projections, block[:1], x, batch)
            layers.append(KeyValues(*map(slots.written, cached, new)))
            x = self.run_block(_rest_of_step, block, x, queries, layers[-1], bias, memory, padding)
        states = tf.reshape(self.leaving(x), [batch, -1, self.architecture.width])
        return states, Cache(tuple(layers), ancestry_bias)


def _encoder_block(block: Block, x: Any, bias: Any, batch: Any, streams: Any = None) -> tf.Tensor:
    attention, feed = block
    return feed(attention(x, bias, batch, streams=streams), streams=streams)


def _decoder_block(
    block: Block, x: Any, bias: Any, rows: Any, memory: KeyValues, padding: Any, streams: Any = None
) -> tf.Tensor:
    attention, cross, feed = block
    x = attention(x, bias, rows, streams=streams)
    return feed(cross(x, padding, tf.shape(padding)[0], memory, streams=streams), streams=streams)


def _memory(block: Block, encoded: tf.Tensor, batch: tf.Tensor) -> KeyValues:
    return block[0].cross_key_values(encoded, batch)


def _projections(block: Block, x: tf.Tensor, batch: tf.Tensor) -> list[tf.Tensor]:
    return block[0].project(x, batch)


def _rest_of_step(
    block: Block, x: Any, queries: Any, cache: KeyValues, bias: Any, memory: KeyValues, padding: Any
) -> tf.Tensor:
    attention, cross, feed = block
    x = attention.attend(x, queries, cache, bias)
    return feed(cross(x, padding, tf.shape(padding)[0], memory))
