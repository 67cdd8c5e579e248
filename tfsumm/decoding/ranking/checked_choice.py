"""Checking each row's best summary, and finding a supported one where it is doubtful. In graph."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tfsumm.checking.checker import THRESHOLD, Answers, Checker, Verdicts
from tfsumm.decoding.merging import Found, with_rows
from tfsumm.decoding.request import Request
from tfsumm.text.encoding import characters

_VARIETY = 1.0
# Saying less is the easiest way to say nothing false, so another summary must be about as long.
_LEAST_LENGTH_SHARE = 0.7
_MOST_DOUBTFUL = 3  # sentences; with more, no other candidate would be without one


def checked(
    first: Found,
    search: Callable[[Request, int], Found],
    checker: Checker,
    request: Request,
    beam: int,
) -> tuple[Found, Verdicts]:
    """`first` has each row's best summary, and `search` gives a request's `n` best."""
    verdicts, known = checker.verdicts(request.sources, first["summary"][:, 0], Answers.none())
    doubts = tf.reduce_sum(tf.cast(verdicts.supports < THRESHOLD, tf.int32), axis=1)
    rows = tf.where((doubts > 0) & (doubts <= _MOST_DOUBTFUL) & (beam > 1))  # [rows, 1]

    def with_others() -> tuple[Found, Verdicts]:
        own = request.rows(rows[:, 0])
        others = search(own._replace(variety=own.variety + _VARIETY), beam)
        doubted = {key: tf.gather(first[key], rows[:, 0]) for key in first}
        chosen, answers = _first_supported(checker, own.sources, others, doubted, known)
        places = tf.maximum(chosen, 0)[:, None]
        others = {key: tf.gather(part, places, batch_dims=1) for key, part in others.items()}
        found = with_rows(first, rows, others, stays=chosen[:, None] < 0)
        # The network has been asked about all of these sentences, so this costs little.
        return found, checker.verdicts(request.sources, found["summary"][:, 0], answers)[0]

    found, verdicts = tf.cond(tf.size(rows) > 0, with_others, lambda: (first, verdicts))
    # It is now the chance that the summary is either poor or unsupported.
    return found | {"risk": 1 - (1 - found["risk"]) * verdicts.support[:, None]}, verdicts


def _first_supported(
    checker: Checker, sources: tf.Tensor, others: Found, doubted: Found, known: Answers
) -> tuple[tf.Tensor, Answers]:
    """[rows]: the place of each row's likeliest supported candidate among `others`, or -1."""
    texts = others["summary"]  # [rows, candidates]
    # As the network spelled them, a transcript's labels count the same, however long they are.
    ours, theirs = (tf.cast(characters(each["spelled"]), tf.float32) for each in (others, doubted))
    is_eligible = (ours >= _LEAST_LENGTH_SHARE * theirs) & (doubted["cut"] | ~others["cut"])
    is_eligible &= (others["unsupported"] == "") | (doubted["unsupported"] != "")

    def try_next(place: tf.Tensor, chosen: tf.Tensor, known: Answers) -> Any:
        # An empty summary has no claim, so it is neither asked about nor supported.
        tried = tf.where((chosen < 0) & is_eligible[:, place], texts[:, place], "")
        verdicts, known = checker.verdicts(tf.where(tried == "", "", sources), tried, known)
        return place + 1, tf.where(verdicts.support >= THRESHOLD, place, chosen), known

    any_size = tf.TensorShape([None])
    return tf.while_loop(
        lambda place, chosen, _: (place < tf.shape(texts)[1]) & tf.reduce_any(chosen < 0),
        try_next,
        (tf.constant(0), tf.fill([tf.size(sources)], -1), known),
        (tf.TensorShape([]), any_size, Answers(any_size, any_size)),
        parallel_iterations=1,
    )[1:]
