"""Adds a pointer to a pre-trained network, which can already copy.

The tokens that an article has are copied, and all others generated. A position's energy starts as
its token's own logit, shared among that token's positions, and p_gen is the other tokens' share of
the one softmax. So the mixture starts as the checkpoint's distribution, and the pointer learns
only what to add to each energy.
"""

from typing import Any, NamedTuple

import tensorflow as tf

from tfsumm.model import cues, roles
from tfsumm.model.compute import flatten, wide
from tfsumm.model.distribution import BLOCK, IMPOSSIBLE, ArticleWords, Mixture, Shortlist
from tfsumm.model.layer import read
from tfsumm.model.random_streams import RandomStreams
from tfsumm.model.transformer.base import LayerConfig, TransformerLayer
from tfsumm.model.transformer.layers import MASKED, rms_normalized
from tfsumm.text.encoding import Articles, word_groups
from tfsumm.text.vocabulary import START, STOP, UNK

_WIDTH = 32
_BIAS_SCALE = 10.0  # a useful bias is a unit or two, far more than other weights need
_UNSPELLED_BONUS = 20.0  # holds together a word that the tokens cannot spell


class Targets(NamedTuple):
    """What the pointer knows of each article."""

    words: ArticleWords
    columns: tf.Tensor  # [batch, width, positions]; the output weights of each position's token
    keys: tf.Tensor  # [batch, positions, _WIDTH]
    shares: tf.Tensor  # [batch, 1, positions]; the log of its share of that token's probability
    unspelled_runs: tf.Tensor  # [batch, 1, positions]; see `tokenizer._unspelled_runs`
    others: tf.Tensor  # [batch, 1, vocabulary]; a bias that leaves only the generated tokens


class Searched(NamedTuple):
    """The tokens that may be generated."""

    kernel: tf.Tensor  # [width, tokens]; their output weights
    shortlist: Shortlist | None  # None if they are all


class Pointer(TransformerLayer):
    def __init__(self, config: LayerConfig) -> None:
        super().__init__(config, "pointer")
        width = self.architecture.width
        self.kernel, self.bias = config.frozen["output/kernel"], config.frozen.get("output/bias")
        self.training_kernel = config.for_products("output/kernel")
        if self.options.pointer_gen:
            self.key = self.weight("attention/key", width, _WIDTH)
            self.query = self.weight("attention/query", width, _WIDTH, initializer="zeros")
        if self.options.copy_cues:
            shape = (width, cues.KINDS)
            self.cue_kernel = self.weight("attention/cues/kernel", *shape, initializer="zeros")
            self.cue_bias = self.weight("attention/cues/bias", cues.KINDS)
        if self.options.coverage:
            self.coverage = self.weight(roles.COVERAGE, 1)

    def targets(self, articles: Articles, encoded: tf.Tensor) -> Targets:
        """Prepares the copy targets.

        `encoded` is the encoder's output at the article's positions.
        """
        size, (batch, positions) = self.architecture.rows, tf.unstack(tf.shape(articles.ids))
        mask = tf.sequence_mask(articles.lengths, positions)
        subwords = tf.where(articles.ids < size, articles.ids, UNK)
        # UNK's probability is shared by the article's own ids and by UNK itself.
        counts = word_groups(tf.where(mask, subwords, -1))[1] + tf.cast(subwords == UNK, tf.int32)
        shares = tf.where(mask, -tf.math.log(tf.cast(counts, tf.float32)), MASKED)
        left = tf.where(mask, tf.where(subwords == UNK, shares, IMPOSSIBLE), 0.0)
        slots = subwords + size * tf.range(batch)[:, None]
        others = tf.minimum(tf.math.unsorted_segment_min(left, slots, batch * size), 0.0)
        every = tf.range(size)
        unused = (every == START) | (every > self.architecture.vocab_size)
        others = tf.where(unused, IMPOSSIBLE, tf.reshape(others, [batch, 1, size]))
        if self.bias is not None:
            shares, others = shares + tf.gather(read(self.bias), subwords), others + read(self.bias)
        keys = tf.zeros([batch, 0, 0])
        if self.options.pointer_gen:
            keys = self.compute.dense(self._unit(encoded), read(self.key))
        runs = tf.cast(tf.where(articles.kinds < cues.RUNS, articles.kinds, 0), tf.float32)[:, None]
        columns = self._columns(subwords)
        return Targets(ArticleWords.of(articles), columns, keys, shares[:, None], runs, others)

    def call(
        self,
        states: tf.Tensor,
        all_cues: tf.Tensor,
        targets: Targets,
        streams: RandomStreams | None = None,
    ) -> tf.Tensor:
        """Returns the energies [batch, n, positions] for `states` [batch, n, width] and their cues.

        Coverage is still to be added.
        """
        energies = tf.matmul(self._readout(states), targets.columns) + targets.shares
        bound = (targets.unspelled_runs > 0) & (all_cues % cues.RUNS >= targets.unspelled_runs)
        energies += tf.where(bound, _UNSPELLED_BONUS, 0.0)
        unit, learned = self._unit(states) * self.architecture.width**-0.5, 0.0
        if self.options.pointer_gen:
            queries = self.compute.dense(unit, read(self.query))
            learned += tf.matmul(queries, targets.keys, transpose_b=True)
        if self.options.copy_cues:
            by_kind = self.compute.dense(unit, read(self.cue_kernel), read(self.cue_bias))
            learned += cues.biases_of(all_cues, _BIAS_SCALE * by_kind)
        if streams and self.options.pointer_dropout:
            # A transformers export has no pointer, so the adapters learn to do without it too.
            is_kept = streams.uniform("pointer", 1, 1) >= self.options.pointer_dropout
            learned *= tf.cast(is_kept, tf.float32)
        return energies + learned

    def coverage_weight(self) -> tf.Tensor:
        return _BIAS_SCALE * read(self.coverage)

    def searched(self, shortlist: int, usual: tf.Tensor | None) -> Searched:
        """Returns the tokens to search.

        A `shortlist` has the special ids, the `usual` ones, and then the most frequent.
        """
        count, size = -(-shortlist // BLOCK) * BLOCK, self.architecture.rows
        if not 0 < count < size:
            return Searched(read(self.kernel), None)
        first = tf.range(count, dtype=tf.int64)
        ids = tf.unique(tf.concat([first[: STOP + 1], usual, first], 0)).y[:count]
        ids = tf.ensure_shape(ids, [count])
        columns = count + tf.scatter_nd(ids[:, None], first - count, [size + 1])
        return Searched(tf.gather(read(self.kernel), ids, axis=1), Shortlist(ids, columns))

    def mixture(
        self, states: tf.Tensor, energies: tf.Tensor, targets: Targets, searched: Searched
    ) -> Mixture:
        (kernel, shortlist), others = searched, targets.others
        if shortlist:
            others = tf.gather(others, shortlist.ids, axis=2)
        logits = tf.matmul(flatten(self._readout(states)), kernel)
        generated, log_total = _softmax_of_others(logits, others)
        p_gen = tf.sigmoid(log_total - tf.reduce_logsumexp(energies, axis=2))
        attention, listed = tf.nn.softmax(energies), (targets.words, kernel.shape[1], shortlist)
        return Mixture(p_gen, generated, attention, tf.zeros_like(attention), *listed)

    def likelihood(
        self, states: tf.Tensor, energies: tf.Tensor, targets: Targets, ids: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns the log-probabilities of `ids` [batch, n], and p_gen."""

        @self.compute.custom_gradient
        def log_total_of(readout: tf.Tensor) -> tuple[tf.Tensor, Any]:
            # Its gradient is the expected output row, so no [tokens, vocabulary] tensor is kept.
            logits = self.compute.matmul(flatten(readout), kernel)
            probs, log_total = _softmax_of_others(logits, targets.others)
            expected = self.compute.matmul(flatten(probs), kernel, transpose_b=True)
            expected = tf.reshape(expected, tf.shape(readout))
            return log_total, lambda upstream: upstream[..., None] * expected

        readout, kernel = self._readout(states), read(self.training_kernel)
        log_generated, log_copied = log_total_of(readout), tf.reduce_logsumexp(energies, axis=2)
        subwords = tf.where(ids < self.architecture.rows, ids, START)
        logit = tf.reduce_sum(readout * tf.transpose(self._columns(subwords), [0, 2, 1]), axis=2)
        logit += tf.gather(targets.others[:, 0], subwords, batch_dims=1)
        holding = tf.where(wide(ids)[..., None] == targets.words.ids[:, None], energies, MASKED)
        chosen = tf.reduce_logsumexp(tf.concat([logit[..., None], holding], 2), axis=2)
        gate = log_generated - log_copied
        return chosen - log_copied - tf.nn.softplus(gate), tf.sigmoid(gate)

    def _columns(self, subwords: tf.Tensor) -> tf.Tensor:
        """Returns the output weights of `subwords` [batch, n]: [batch, width, n]."""
        return tf.transpose(tf.gather(read(self.kernel), subwords, axis=1), [1, 0, 2])

    def _readout(self, states: tf.Tensor) -> tf.Tensor:
        return states * self.architecture.width**-0.5 if self.architecture.scales_output else states

    def _unit(self, values: tf.Tensor) -> tf.Tensor:
        """Checkpoints differ in scale by ten times, and the pointer's rate should not."""
        return rms_normalized(values, self.architecture.epsilon)


def _softmax_of_others(logits: tf.Tensor, others: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns the softmax over the generated tokens, and the log of its denominator.

    `logits` is [batch * n, tokens], and `others` is as in `Targets`.
    """
    logits = tf.reshape(logits, [tf.shape(others)[0], -1, logits.shape[1]]) + others
    probs = tf.nn.softmax(logits)
    return probs, tf.reduce_max(logits, axis=2) - tf.math.log(tf.reduce_max(probs, axis=2))
