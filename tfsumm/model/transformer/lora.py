"""Implements LoRA: low-rank adapters on frozen projections (Hu et al. 2021)."""

import keras
import numpy as np
import tensorflow as tf

from tfsumm.model.layer import read
from tfsumm.model.transformer.base import LayerConfig, TransformerLayer


class LoRADense(TransformerLayer):
    """A layer that computes x W + (x A) B, where W is frozen and B starts at zero.

    W may be several `projections` side by side, such as q, k and v. Each has its own A and B.
    """

    def __init__(self, config: LayerConfig, prefix: str, projections: int = 1) -> None:
        super().__init__(config, prefix)
        self.kernel = config.for_products(f"{prefix}/kernel")
        self.bias = config.frozen.get(f"{prefix}/bias")
        self._adds_adapter = config.has_adapters and not self.compute.skips_adapters
        if not config.has_adapters:
            return
        (inputs, outputs), rank = self.kernel.shape, self.options.rank
        self._adapters = 1 if self.options.shares_adapters else projections
        start = keras.initializers.RandomUniform(-(inputs**-0.5), inputs**-0.5)
        self.lora_a = self.weight(
            f"{prefix}/down", inputs, self._adapters * rank, initializer=start
        )
        self.lora_b = self.weight(f"{prefix}/up", rank, outputs, initializer="zeros")

    def call(self, x: tf.Tensor) -> tf.Tensor:
        y = self.compute.matmul(x, read(self.kernel))
        y = y if self.bias is None else tf.nn.bias_add(y, read(self.bias))
        if not self._adds_adapter:
            return y
        lora_b, count = read(self.lora_b), self._adapters
        if count > 1:  # as one matrix, with each adapter's B in a block on the diagonal
            blocks = np.eye(count, dtype=np.float32)[:, None, :, None]
            lora_b = blocks * tf.reshape(lora_b, [self.options.rank, count, -1])
            lora_b = tf.reshape(lora_b, [count * self.options.rank, -1])
        return y + tf.matmul(tf.matmul(x, read(self.lora_a)), lora_b)
