"""Computes attention's energies, v . tanh(feature_i + query + w coverage_i), and their gradients.

This is the decoder's cost: a [positions, A] tensor for each row and step. None is kept for the
backward pass, which computes it again. On a CPU, each kernel takes one row or one article at a time
so that the tensor stays in cache.

`features` is [batch, positions, A]. Each article has `rows / batch` consecutive rows in `query`
[rows, A] and in `coverage` [rows, positions]. `w` is None when coverage is off.
"""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tfsumm.model.compute import ComputeOptions, compiled

_UNROLL = 4
_WIDE = 128  # from this width, a whole batch at once would not fit the cache
_STEP_BUCKET = 64  # XLA compiles once for each padded number of steps


def _tanh(features: tf.Tensor, query: tf.Tensor, coverage: tf.Tensor, w: Any) -> tf.Tensor:
    total = features + query[..., None, :]
    return tf.tanh(total if w is None else total + coverage[..., None] * w)


def _over_width(values: tf.Tensor, vector: tf.Tensor) -> tf.Tensor:
    """Contracts [..., positions, A] with [A], giving [..., positions]."""
    product = tf.matmul(tf.reshape(values, [-1, vector.shape[0]]), vector[:, None])
    return tf.reshape(product, tf.shape(values)[:-1])


def _over_positions(weights: tf.Tensor, values: tf.Tensor) -> tf.Tensor:
    """Contracts [..., positions] with [..., positions, A], giving [..., A]."""
    return tf.matmul(weights[..., None, :], values)[..., 0, :]


def _forward(features: Any, query: Any, coverage: Any, *, v: Any, w: Any) -> list[tf.Tensor]:
    return [_over_width(_tanh(features, query, coverage, w), v)]


def _backward(features: Any, query: Any, coverage: Any, d_energy: Any, *, v: Any, w: Any) -> Any:
    tanh = _tanh(features, query, coverage, w)
    slope = 1 - tanh * tanh
    d_query, d_v = _over_positions(d_energy, slope) * v, _over_positions(d_energy, tanh)
    if w is None:
        return [d_query, d_v]
    d_w = _over_positions(d_energy * coverage, slope) * v
    return [d_query, d_v, d_w, d_energy * _over_width(slope, v * w)]


def _all_rows(kernel: Callable, count: int, features: Any, rows: Any, v: Any, w: Any) -> Any:
    batch = tf.shape(features)[0]
    grouped = [tf.reshape(row, [batch, -1, tf.shape(row)[1]]) for row in rows]
    results = kernel(features[:, None], *grouped, v=v, w=w)
    return [tf.reshape(result, [-1, tf.shape(result)[2]]) for result in results]


def _article_by_article(
    kernel: Callable, count: int, features: Any, rows: Any, v: Any, w: Any
) -> Any:
    grouped = [tf.reshape(row, [tf.shape(features)[0], -1, tf.shape(row)[1]]) for row in rows]
    results = tf.map_fn(
        lambda index: kernel(features[index], *(row[index] for row in grouped), v=v, w=w),
        tf.range(tf.shape(features)[0]),
        fn_output_signature=[tf.float32] * count,
        parallel_iterations=2,
    )
    return [tf.reshape(result, [-1, tf.shape(result)[2]]) for result in results]


def _row_by_row(kernel: Callable, count: int, features: Any, rows: Any, v: Any, w: Any) -> Any:
    total = tf.shape(rows[0])[0]
    articles = tf.range(total) // (total // tf.shape(features)[0])
    return tf.map_fn(
        lambda item: kernel(features[item[0]], *item[1], v=v, w=w),
        (articles, rows),
        fn_output_signature=[tf.float32] * count,
    )


_COMPILED_ALL_ROWS, _COMPILED_ROW_BY_ROW = compiled(_all_rows), compiled(_row_by_row)


def _runner(compute: ComputeOptions, width: int) -> Callable:
    if not compute.jit:
        return _all_rows if compute.gpu or width < _WIDE else _article_by_article
    return _COMPILED_ALL_ROWS if compute.gpu else _COMPILED_ROW_BY_ROW


def forward(
    features: Any, query: Any, coverage: Any, v: Any, w: Any, compute: ComputeOptions
) -> tf.Tensor:
    """Returns the energies, [rows, positions]."""
    return _runner(compute, v.shape[0])(_forward, 1, features, [query, coverage], v, w)[0]


def backward(
    features: Any, query: Any, coverage: Any, d_energy: Any, v: Any, w: Any, compute: ComputeOptions
) -> list[tf.Tensor]:
    """Returns each row's gradients of query and v and, with coverage on, of w and coverage."""
    count = 2 if w is None else 4
    rows = [query, coverage, d_energy]
    return _runner(compute, v.shape[0])(_backward, count, features, rows, v, w)


def _sum_slopes(features: Any, steps: Any, count: Any, w: Any) -> tf.Tensor:
    def add(start: tf.Tensor, total: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        for offset in range(_UNROLL):
            query, coverage, d_energy = (values[start + offset] for values in steps)
            tanh = _tanh(features, query, coverage, w)
            total += (1 - tanh * tanh) * d_energy[..., None]
        return start + _UNROLL, tf.ensure_shape(total, features.shape)

    start = (0, tf.zeros_like(features))
    return tf.while_loop(lambda index, _: index < count, add, start, parallel_iterations=1)[1]


@compiled
def _sum_slopes_by_article(features: Any, steps: Any, count: Any, w: Any) -> tf.Tensor:
    by_article = [tf.transpose(values, [1, 0, 2]) for values in steps]
    return tf.map_fn(
        lambda item: _sum_slopes(item[0], item[1], count, w),
        (features, by_article),
        fn_output_signature=tf.float32,
    )


_COMPILED_SUM_SLOPES = compiled(_sum_slopes)


def feature_gradient(
    features: Any,
    queries: Any,
    coverages: Any,
    d_energies: Any,
    v: Any,
    w: Any,
    compute: ComputeOptions,
) -> tf.Tensor:
    """Returns the gradient of `features`, from all steps' values: each [steps, rows, width]."""
    batch = tf.shape(features)[0]

    def by_article(values: tf.Tensor) -> tf.Tensor:  # -> [padded steps * hypotheses, batch, width]
        width = tf.shape(values)[2]
        values = tf.pad(values, [[0, -tf.shape(values)[0] % _STEP_BUCKET], [0, 0], [0, 0]])
        values = tf.reshape(values, [tf.shape(values)[0], batch, -1, width])
        return tf.reshape(tf.transpose(values, [0, 2, 1, 3]), [-1, batch, width])

    count = tf.shape(queries)[0] * (tf.shape(queries)[1] // batch)
    compiled = _COMPILED_SUM_SLOPES if compute.gpu else _sum_slopes_by_article
    add_up = compiled if compute.jit else _sum_slopes
    return add_up(features, [by_article(x) for x in (queries, coverages, d_energies)], count, w) * v
