"""Computes the likelihood of given tokens under the vocabulary's softmax, with a hand-written
gradient.
"""

from typing import Any

import tensorflow as tf

from tfsumm.model.compute import ComputeOptions

_CHUNK_ELEMENTS = 2**25  # most logits alive at once


def weighted_likelihood(
    readout: tf.Tensor,
    kernel: tf.Tensor,
    bias: tf.Tensor,
    targets: tf.Tensor,
    log_generate: tf.Tensor,
    log_copied: tf.Tensor,
    weights: tf.Tensor,
    compute: ComputeOptions,
) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns sum(weights * log p), where p = exp(log_generate) p_vocab(target) + exp(log_copied).

    Tokens go through the vocabulary in chunks, and each chunk's gradient is taken while its
    logits are at hand, so that memory does not grow with tokens * vocabulary.

    Args:
      readout: [tokens, D].
      kernel: [D, vocabulary].
      bias: [vocabulary].
      targets: [tokens] ids within the vocabulary. The other arguments have this shape too.

    Returns:
      The sum, and each token's log p.
    """
    count = tf.shape(targets)[0]
    chunks = tf.maximum(-(-count // max(1, _CHUNK_ELEMENTS // bias.shape[0])), 1)
    size = -(-count // chunks)

    @compute.custom_gradient
    def differentiable(
        readout: Any, kernel: Any, bias: Any, log_generate: Any, log_copied: Any
    ) -> Any:
        def chunk(index: Any) -> tuple[list[tf.Tensor], tf.Tensor]:
            part = slice(index * size, (index + 1) * size)
            inputs = readout[part]
            probs = tf.nn.softmax(compute.dense(inputs, kernel, bias))  # [chunk, vocabulary]
            chosen = tf.stack([tf.range(tf.shape(inputs)[0]), targets[part]], axis=1)
            p_vocab = tf.gather_nd(probs, chosen)
            generated = log_generate[part] + tf.math.log(tf.maximum(p_vocab, 1e-36))
            log_probs = tf.reduce_logsumexp(tf.stack([generated, log_copied[part]]), axis=0)
            d_generate = weights[part] * tf.exp(generated - log_probs)
            # The logits' gradient is -d_generate (probs - one hot); the factor goes on the
            # narrow side of each product.
            errors = tf.tensor_scatter_nd_update(probs, chosen, p_vocab - 1)
            scale = -d_generate[:, None]
            d_readout = scale * compute.matmul(errors, kernel, transpose_b=True)
            scaled = tf.concat([scale * inputs, scale], axis=1)  # the last column is the bias's
            d_kernel = compute.matmul(scaled, errors, transpose_a=True)
            return [log_probs, d_generate, d_readout], d_kernel

        def add_chunk(index: Any, per_token: list[tf.Tensor], d_layer: tf.Tensor) -> Any:
            more, d_more = chunk(index)
            joined = [tf.concat(pair, 0) for pair in zip(per_token, more, strict=True)]
            return index + 1, joined, d_layer + d_more

        per_token, d_layer = chunk(0)
        growing = [tf.TensorShape([None, *value.shape[1:]]) for value in per_token]
        _, (log_probs, d_generate, d_readout), d_layer = tf.while_loop(
            lambda index, *_: index < chunks,
            add_chunk,
            (1, per_token, d_layer),
            shape_invariants=(tf.TensorShape([]), growing, d_layer.shape),
            parallel_iterations=1,
        )

        def gradient(upstream: tf.Tensor, _: tf.Tensor) -> list[tf.Tensor]:
            d_weights = upstream * d_layer
            d_gates = [upstream * d_generate, upstream * (weights - d_generate)]
            return [upstream * d_readout, d_weights[:-1], d_weights[-1], *d_gates]

        return (tf.reduce_sum(weights * log_probs), log_probs), gradient

    total, log_probs = differentiable(readout, kernel, bias, log_generate, log_copied)
    # With no written gradient, ordinary differentiation reaches each token's log p too.
    return total, log_probs if compute.forward_only else tf.stop_gradient(log_probs)
