"""Holds summaries to --max_chars before and after search.

`processors.CharacterBudget` acts during it.
"""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tfsumm.decoding.merging import Results, with_rows
from tfsumm.text.encoding import characters


def again_where_over(run: Callable[[Any], Results], request: Any) -> Results:
    """Searches freely, and again within the limit for the rows that passed it.

    So a limit changes no summary that fits. `request` is a `Request`.
    """
    most = request.generation.max_chars[:, None]
    free = run(request.generating(max_chars=0 * request.generation.max_chars))
    over = (most > 0) & (characters(free["summary"]) > most)  # [batch, n_best]
    rows = tf.where(tf.reduce_any(over, axis=1))

    def merged() -> Results:
        again = run(request.rows(rows[:, 0]))
        # A best summary that fits stays so, whatever the number of others that were asked for.
        stays = ~tf.gather(over, rows[:, 0]) & (tf.range(tf.shape(over)[1]) == 0)
        return with_rows(free, rows, again, stays)

    return tf.cond(tf.size(rows) > 0, merged, lambda: free)


def cut_to(text: tf.Tensor, max_chars: tf.Tensor) -> tf.Tensor:
    """Cuts text that rendered longer than search had counted. All arguments are [batch, n]."""
    start = tf.strings.substr(text, 0 * max_chars, max_chars + 1, unit="UTF8_CHAR")
    words = tf.strings.regex_replace(start, r"\s+\S*$", "")
    return tf.strings.substr(words, 0 * max_chars, max_chars, unit="UTF8_CHAR")
