"""Computes the copy gate p_gen, and the readout that feeds the softmax, from a decoder step."""

from typing import Any

import tensorflow as tf

from tfsumm.model.compute import ComputeOptions
from tfsumm.model.distribution import IMPOSSIBLE
from tfsumm.model.layer import NamedLayer, read
from tfsumm.model.pointer_generator.tensors import Step


class Output(NamedLayer):
    """A layer that turns a `Step` into the readout [..., rows, D] and the logit of p_gen [...,
    rows].
    """

    def build(self, _: Any = None) -> None:
        options = self.options
        hidden = options.hidden_dim
        width = options.emb_dim if options.tie_embeddings else hidden
        self.readout_kernel = self.weight("readout/kernel", 3 * hidden, width)
        self.readout_bias = self.weight("readout/bias", width)
        if not options.tie_embeddings:
            self.kernel = self.weight("output/kernel", width, options.vocab_size)
        self.bias = self.weight("output/bias", options.vocab_size)
        if options.pointer_gen:
            self.gate_kernel = self.weight("gate/kernel", 4 * hidden + options.emb_dim, 1)
            self.gate_bias = self.weight("gate/bias", 1)
        if options.style_vector:
            self.style = self.weight("style/readout", width)

    def call(self, step: Step, style: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        inputs = tf.concat([step.hidden, step.context], axis=-1)
        readout = self.compute.dense(inputs, read(self.readout_kernel), read(self.readout_bias))
        if self.options.style_vector:
            readout += style * read(self.style)
        if not self.options.pointer_gen:
            return readout, tf.fill(tf.shape(readout)[:-1], -IMPOSSIBLE)
        inputs = tf.concat([step.context, step.cell, step.hidden, step.x], axis=-1)
        gate = ComputeOptions().dense(inputs, read(self.gate_kernel), read(self.gate_bias))
        return readout, gate[..., 0]
