"""Defines the bidirectional LSTM encoder and its bridge to the decoder."""

import functools
from typing import Any

import keras
import tensorflow as tf

from tfsumm.model.compute import ComputeOptions, flatten
from tfsumm.model.layer import NamedLayer, read
from tfsumm.model.pointer_generator.fused import lstm


class Encoder(NamedLayer):
    """One BiLSTM layer, whose final states start the decoder through dense + ReLU."""

    def build(self, _: Any = None) -> None:
        hidden = self.options.hidden_dim
        returns = {"return_sequences": True, "return_state": True}
        self.forward = keras.layers.LSTM(hidden, name="forward", **returns)
        self.backward = keras.layers.LSTM(hidden, name="backward", **returns)
        for layer in (self.forward, self.backward):
            layer.build((None, None, self.options.emb_dim))
            layer.supports_masking = True  # or it warns that the mask goes no further, as intended
        self.cell_kernel = self.weight("bridge/cell/kernel", 2 * hidden, hidden)
        self.cell_bias = self.weight("bridge/cell/bias", hidden)
        self.hidden_kernel = self.weight("bridge/hidden/kernel", 2 * hidden, hidden)
        self.hidden_bias = self.weight("bridge/hidden/bias", hidden)

    def named_weights(self) -> dict[str, keras.Variable]:
        named = {n: v for n, v in super().named_weights().items() if n.startswith("bridge/")}
        for layer in (self.forward, self.backward):
            named |= {f"encoder/{layer.name}/{w.name}": w for w in layer.weights}
        return named

    def call(
        self, embedded: tf.Tensor, lengths: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        """Reads `embedded` [batch, positions, E], of which `lengths` [batch] are not padding.

        Returns:
          Outputs [batch, positions, 2H], arbitrary at padding, and the decoder's first cell and
          hidden state, each [batch, H].
        """
        # Padding trails in both directions, so neither needs a mask.
        run = self._run_keras if self.compute.gpu else self._run_loop
        reverse = functools.partial(_reversed, lengths=lengths, compute=self.compute)
        onward = run(self.forward, embedded, lengths)
        back = run(self.backward, reverse(embedded), lengths)
        outputs = tf.concat([onward[0], reverse(back[0])], axis=-1)
        hidden, cell = (tf.concat([onward[part], back[part]], axis=-1) for part in (1, 2))
        cell = tf.nn.relu(tf.matmul(cell, read(self.cell_kernel)) + read(self.cell_bias))
        hidden = tf.nn.relu(tf.matmul(hidden, read(self.hidden_kernel)) + read(self.hidden_bias))
        return outputs, cell, hidden

    def _run_keras(self, layer: keras.layers.LSTM, inputs: tf.Tensor, lengths: tf.Tensor) -> Any:
        """Keras's own LSTM, which is cuDNN's on a GPU."""
        return layer(inputs, mask=tf.sequence_mask(lengths, tf.shape(inputs)[1]))

    def _run_loop(self, layer: keras.layers.LSTM, inputs: tf.Tensor, lengths: tf.Tensor) -> Any:
        weights = lstm.Weights(*map(read, layer.weights))
        cells, hiddens = lstm.run(tf.transpose(inputs, [1, 0, 2]), weights, self.compute)
        last = tf.stack([lengths - 1, tf.range(tf.size(lengths))], axis=1)
        by_article = tf.transpose(hiddens, [1, 0, 2])
        return by_article, tf.gather_nd(hiddens, last), tf.gather_nd(cells, last)


def _reversed(values: tf.Tensor, lengths: tf.Tensor, compute: ComputeOptions) -> tf.Tensor:
    """Does what `tf.reverse_sequence` does on [batch, positions, width], but faster, by moving
    whole vectors.
    """
    batch, count = tf.shape(values)[0], tf.shape(values)[1]
    indices, ends = tf.range(count), lengths[:, None]
    order = tf.where(indices < ends, ends - 1 - indices, indices) + count * tf.range(batch)[:, None]

    def reorder(values: tf.Tensor) -> tf.Tensor:
        return tf.ensure_shape(tf.gather(flatten(values), order), values.shape)

    # A reversal undoes itself, so it is its own gradient.
    return compute.custom_gradient(lambda values: (reorder(values), reorder))(values)
