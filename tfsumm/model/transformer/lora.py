"""LoRA: low-rank adapters on frozen projections (Hu et al. 2021)."""

import keras
import numpy as np
import tensorflow as tf

from tfsumm.model.layer import read
from tfsumm.model.transformer.base import LayerConfig, TransformerLayer


class AdaptedDense(TransformerLayer):
    """x W + (x A) B, where W is frozen and B starts at zero (Hu et al. 2021).

    W may be several `projections` side by side, such as q, k and v. Each has its own A and B.
    """

    def __init__(self, config: LayerConfig, place: str, projections: int = 1) -> None:
        super().__init__(config, place)
        self.kernel = config.for_products(f"{place}/kernel")
        self.bias = config.frozen.get(f"{place}/bias")
        self._adds_adapter = config.has_adapters and not self.arithmetic.skips_adapters
        if not config.has_adapters:
            return
        (inputs, outputs), rank = self.kernel.shape, self.options.rank
        self._adapters = 1 if self.options.shares_adapters else projections
        start = keras.initializers.RandomUniform(-(inputs**-0.5), inputs**-0.5)
        self.down = self.weight(f"{place}/down", inputs, self._adapters * rank, initializer=start)
        self.up = self.weight(f"{place}/up", rank, outputs, initializer="zeros")

    def call(self, x: tf.Tensor) -> tf.Tensor:
        y = self.arithmetic.matmul(x, read(self.kernel))
        y = y if self.bias is None else tf.nn.bias_add(y, read(self.bias))
        if not self._adds_adapter:
            return y
        up, count = read(self.up), self._adapters
        if count > 1:  # as one matrix, with each adapter's B in a block on the diagonal
            blocks = np.eye(count, dtype=np.float32)[:, None, :, None]
            up = blocks * tf.reshape(up, [self.options.rank, count, -1])
            up = tf.reshape(up, [count * self.options.rank, -1])
        return y + tf.matmul(tf.matmul(x, read(self.down)), up)
