"""Free-running greedy and sampled summaries, for self-critic training."""

from typing import Any, NamedTuple

import tensorflow as tf

from tfsumm.data.vocabulary import PAD, START, STOP
from tfsumm.decoding.distribution import Distribution, Predictor
from tfsumm.model.lstm import loosen
from tfsumm.model.pointer_generator import Encoded, PointerGenerator


class Rollouts(NamedTuple):
    ids: tf.Tensor  # [batch, hypotheses, steps]; PAD after STOP
    lengths: tf.Tensor  # [batch, hypotheses]; STOP counts


def roll_out(model: PointerGenerator, encoded: Encoded, uniform: tf.Tensor) -> Rollouts:
    """Decodes the greedy summary, as hypothesis 0, and the samples, in one batch.

    `uniform` [batch, samples, most steps, 3] decides the samples.
    """
    predictor = Predictor(model)
    words = predictor.article_words(encoded)

    def choose(t: tf.Tensor, dist: Distribution) -> tf.Tensor:
        _, greedy = predictor.best(Distribution(*(part[:, :1] for part in dist)), words, 1)
        samples = predictor.sample(dist, words, tf.pad(uniform[:, :, t], [[0, 0], [1, 0], [0, 0]]))
        return tf.concat([greedy[:, :, 0], samples[:, 1:]], axis=1)

    return _run(model, encoded, predictor, choose, uniform.shape[1] + 1, tf.shape(uniform)[2], True)


def mix_in_samples(
    model: PointerGenerator, encoded: Encoded, ids: tf.Tensor, uniform: tf.Tensor, rate: tf.Tensor
) -> tf.Tensor:
    """Scheduled sampling (Bengio et al. 2015): the inputs for a cross-entropy pass.

    With probability `rate`, each of `ids` [batch, steps] gives way to a word drawn from the model,
    given the mixed words before it. `uniform` is [batch, at least steps, 4].
    """
    predictor = Predictor(model)
    words = predictor.article_words(encoded)

    def choose(t: tf.Tensor, dist: Distribution) -> tf.Tensor:
        sample = predictor.sample(dist, words, uniform[:, None, t, :3])
        return tf.where(uniform[:, t, 3:] < rate, sample, ids[:, t, None])

    return _run(model, encoded, predictor, choose, 1, tf.shape(ids)[1], False).ids[:, 0]


def _run(
    model: PointerGenerator,
    encoded: Encoded,
    predictor: Predictor,
    choose: Any,
    hypotheses: int,
    limit: tf.Tensor,
    ends_at_stop: bool,
) -> Rollouts:
    weights, words = model.step_weights(), predictor.article_words(encoded)
    shape = [tf.shape(encoded.ids)[0], hypotheses]

    def step(
        t: tf.Tensor, state: Any, history: tf.Tensor, alive: tf.Tensor, lengths: tf.Tensor
    ) -> Any:
        state, prediction = model.step(weights, encoded, state, tf.reshape(history[:, :, -1], [-1]))
        ids = tf.where(alive, choose(t, predictor.distribution(prediction, words)), PAD)
        lengths += tf.cast(alive, tf.int32)
        if ends_at_stop:
            alive &= ids != STOP
        return t + 1, state, tf.concat([history, ids[..., None]], axis=2), alive, lengths

    state = encoded.start(hypotheses)
    matrix, growing = tf.TensorShape([None] * 2), tf.TensorShape([None] * 3)
    *_, history, _, lengths = tf.while_loop(
        lambda t, _, __, alive, ___: (t < limit) & tf.reduce_any(alive),
        step,
        (0, state, tf.fill([*shape, 1], START), tf.fill(shape, True), tf.zeros(shape, tf.int32)),
        shape_invariants=(
            tf.TensorShape([]),
            tf.nest.map_structure(loosen, state),
            growing,
            matrix,
            matrix,
        ),
    )
    return Rollouts(history[:, :, 1:], lengths)
