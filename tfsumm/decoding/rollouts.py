"""Free-running greedy and sampled summaries, for self-critic training."""

from collections.abc import Callable
from typing import Any, NamedTuple

import tensorflow as tf

from tfsumm.model.arithmetic import wide
from tfsumm.model.loops import loosen
from tfsumm.model.seam.styled import Encoded, Next, Styled
from tfsumm.text.vocabulary import PAD, START, STOP


class Rollouts(NamedTuple):
    ids: tf.Tensor  # [batch, hypotheses, steps]; PAD after STOP
    lengths: tf.Tensor  # [batch, hypotheses]; STOP counts


def roll_out(styled: Styled, encoded: Encoded, uniform: tf.Tensor) -> Rollouts:
    """Decodes the greedy summary, as hypothesis 0, and the samples, in one batch.

    `uniform` [batch, samples, most steps, 3] decides the samples.
    """

    def choose(t: tf.Tensor, following: Next) -> tf.Tensor:
        _, greedy = following.of_first().best(1)
        samples = following.sample(tf.pad(uniform[:, :, t], [[0, 0], [1, 0], [0, 0]]))
        return tf.concat([greedy[:, :, 0], samples[:, 1:]], axis=1)

    shape = [tf.shape(uniform)[0], uniform.shape[1] + 1]
    return _run(styled, encoded, choose, shape, tf.shape(uniform)[2], ends_at_stop=True)


def mix_in_samples(
    styled: Styled, encoded: Encoded, ids: tf.Tensor, uniform: tf.Tensor, rate: tf.Tensor
) -> tf.Tensor:
    """Scheduled sampling (Bengio et al. 2015): the inputs for a cross-entropy pass.

    With probability `rate`, each of `ids` [batch, steps] gives way to a word drawn from the model,
    given the mixed words before it. `uniform` is [batch, at least steps, 4].
    """

    def choose(t: tf.Tensor, following: Next) -> tf.Tensor:
        sample = following.sample(uniform[:, None, t, :3])
        return tf.where(uniform[:, t, 3:] < rate, sample, given[:, t, None])

    given, (batch, steps) = wide(ids), tf.unstack(tf.shape(ids))
    return _run(styled, encoded, choose, [batch, 1], steps, ends_at_stop=False).ids[:, 0]


def _run(
    styled: Styled,
    encoded: Encoded,
    choose: Callable[[tf.Tensor, Next], tf.Tensor],
    shape: list[Any],
    limit: tf.Tensor,
    ends_at_stop: bool,
) -> Rollouts:
    """`shape` is [batch, hypotheses]."""

    def step(t: Any, state: Any, history: Any, alive: Any, lengths: Any) -> Any:
        state, following = styled.step(encoded, state, history[:, :, -1])
        ids = tf.where(alive, choose(t, following), PAD)
        lengths += wide(alive)
        if ends_at_stop:
            alive &= ids != STOP
        return t + 1, state, tf.concat([history, ids[..., None]], axis=2), alive, lengths

    state = styled.start(encoded, shape[1])
    scalar, matrix, growing = (tf.TensorShape([None] * rank) for rank in (0, 2, 3))
    *_, history, _, lengths = tf.while_loop(
        lambda t, _, __, alive, ___: (t < limit) & tf.reduce_any(alive),
        step,
        (
            0,
            state,
            tf.fill([*shape, 1], wide(START)),
            tf.fill(shape, True),
            tf.zeros(shape, tf.int64),
        ),
        shape_invariants=(scalar, tf.nest.map_structure(loosen, state), growing, matrix, matrix),
    )
    return Rollouts(tf.cast(history[:, :, 1:], tf.int32), tf.cast(lengths, tf.int32))
