"""The whole network: "Get To The Point" (See, Liu and Manning 2017), with a style vector."""

import contextlib
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import keras
import numpy as np
import tensorflow as tf

from tfsumm.config import ModelOptions
from tfsumm.data.encoding import Articles
from tfsumm.data.vocabulary import START
from tfsumm.model import cues
from tfsumm.model.attention import Attention, Memory
from tfsumm.model.compute import Compute
from tfsumm.model.decoder import Decoder, State, StepWeights, decoder_step
from tfsumm.model.embedding import Embedding
from tfsumm.model.encoder import Encoder
from tfsumm.model.layer import Part, read
from tfsumm.model.noise import Noise
from tfsumm.model.offsets import PREFIX, Offsets, has_offsets
from tfsumm.model.output import IMPOSSIBLE, Output, weighted_likelihood
from tfsumm.model.unroll import unroll

Weights = dict[str, np.ndarray]


class Encoded(NamedTuple):
    """A batch of articles, ready for any number of hypotheses each."""

    ids: tf.Tensor  # [batch, positions]
    memory: Memory
    cell: tf.Tensor  # [batch, H]
    hidden: tf.Tensor  # [batch, H]
    style: tf.Tensor  # [batch, 1]; 1.0 for the target style

    def start(self, hypotheses: int) -> State:
        cell, hidden = (repeat(values, hypotheses) for values in (self.cell, self.hidden))
        rows = tf.shape(cell)[0]
        context = tf.zeros([rows, self.memory.values.shape[-1]])
        nothing = tf.zeros([rows, tf.shape(self.ids)[1]])
        return State(cell, hidden, context, nothing, nothing)


class Prediction(NamedTuple):
    """A step's outputs, or with a first axis of steps, a whole pass's."""

    readout: tf.Tensor  # [rows, D]
    gate: tf.Tensor  # [rows]; the logit of p_gen
    attention: tf.Tensor  # [rows, positions]


def repeat(values: tf.Tensor, hypotheses: Any) -> tf.Tensor:
    """[batch, width] -> [rows, width]."""
    return tf.reshape(tf.tile(values, [1, hypotheses]), [-1, values.shape[-1]])


class PointerGenerator(Part):
    """Call it to encode articles; then `step` or `teacher_force` decodes them."""

    # Until its phase, the coverage weight is zero and its arithmetic is skipped.
    use_coverage = False
    offsets: Offsets | None = None

    @classmethod
    def of(cls, options: ModelOptions, weights: Weights, compute: Compute | None = None) -> Self:
        """The network that holds `weights`."""
        model = cls(options, compute)
        if has_offsets(weights):
            model.offsets = Offsets(options, name="offsets")
            model.offsets.build({n: w.shape for n, w in weights.items() if n.startswith(PREFIX)})
        model.build(None)
        model.assign_weights(weights)
        model.use_coverage = has_coverage(weights)
        return model

    def build(self, _: Any = None) -> None:
        self.embedding = Embedding(self.options, self.compute, name="embedding")
        self.encoder = Encoder(self.options, self.compute, name="encoder")
        self.attention = Attention(self.options, self.compute, name="attention")
        self.decoder = Decoder(self.options, self.compute, name="decoder")
        self.head = Output(self.options, self.compute, name="output")
        self.cue_bias = cues.CueBias(self.options, self.compute, name="cue_bias")
        for part in self._parts():
            part.build(None)

    def _parts(self) -> tuple[Part, ...]:
        parts = (self.embedding, self.encoder, self.attention, self.decoder, self.head)
        return (*parts, self.cue_bias) if self.options.copy_cues else parts

    def named_weights(self) -> dict[str, keras.Variable]:
        parts = self._parts() if self.offsets is None else (*self._parts(), self.offsets)
        return dict(sorted(item for part in parts for item in part.named_weights().items()))

    def read_weights(self) -> Weights:
        return {name: variable.numpy() for name, variable in self.named_variables().items()}

    def assign_weights(self, weights: Mapping[str, np.ndarray]) -> None:
        for name, variable in self.named_variables().items():
            variable.assign(weights[name])

    def in_style(self, style: Any) -> contextlib.AbstractContextManager:
        """Within it, the weights are the source's (`style` 0) or the target's (1)."""
        if self.offsets is None:
            return contextlib.nullcontext()
        named, gain = self.named_weights(), tf.cast(style, tf.float32)
        return keras.StatelessScope(
            [
                (weight, read(weight) + gain * read(named[PREFIX + name]))
                for name, weight in named.items()
                if PREFIX + name in named
            ]
        )

    def call(self, articles: Articles, style: tf.Tensor, noise: Noise | None = None) -> Encoded:
        """Encodes `articles` for summaries in `style` [batch]. `noise` turns dropout on."""
        ids = noise.drop_words("article words", articles.ids) if noise else articles.ids
        embedded = self.embedding.call(ids)
        if self.options.word_features:
            embedded += self.embedding.features(articles)
        style = tf.cast(style, tf.float32)[:, None]
        if self.options.style_vector:
            embedded += (style * read(self.embedding.style))[:, None]
        if noise:
            embedded = noise.drop("article", embedded)
        outputs, cell, hidden = self.encoder.call(embedded, articles.lengths)
        if noise:
            outputs = noise.drop("memory", outputs)
        memory = self.attention.call(outputs, articles.lengths)
        return Encoded(articles.ids, memory, cell, hidden, style)

    def step_weights(self) -> StepWeights:
        return self.decoder.step_weights(self.attention.step_weights(self.use_coverage))

    def vocabulary_layer(self) -> tuple[tf.Tensor, tf.Tensor]:
        """The kernel [D, vocabulary] and bias that turn a readout into logits."""
        tied = self.options.tie_embeddings
        kernel = tf.transpose(read(self.embedding.table)) if tied else read(self.head.kernel)
        return kernel, read(self.head.bias)

    def step(
        self, weights: StepWeights, encoded: Encoded, state: State, previous: tf.Tensor
    ) -> tuple[State, Prediction]:
        """One step from the `previous` ids [rows]."""
        style = repeat(encoded.style, tf.size(previous) // tf.size(encoded.style))
        embedded, bias = self.embedding.call(previous), 0.0
        if self.options.copy_cues:
            state = state._replace(cues=cues.advance(state.cues, previous, encoded.ids))
            bias = self.cue_bias.call(state.cues, embedded, style)
        drive = self.decoder.call(embedded, style)
        state, result, _ = decoder_step(weights, encoded.memory, state, drive, bias, self.compute)
        readout, gate = self.head.call(result, style)
        return state, Prediction(readout, gate, result.attention)

    def teacher_force(
        self, encoded: Encoded, ids: tf.Tensor, hypotheses: int = 1, noise: Noise | None = None
    ) -> Prediction:
        """Predicts each of `ids` [rows, steps] from those before it. Results are steps first."""
        previous = tf.pad(ids[:, :-1], [[0, 0], [1, 0]], constant_values=START)
        seen = noise.drop_words("summary words", previous) if noise else previous
        embedded = self.embedding.call(tf.transpose(seen))
        if noise:
            embedded = noise.drop("summary", embedded, batch_axis=1)
        style = repeat(encoded.style, hypotheses)
        start, drives = encoded.start(hypotheses), self.decoder.call(embedded, style)
        biases = tf.zeros(tf.concat([tf.shape(ids)[1:], tf.shape(start.cues)], 0))
        if self.options.copy_cues:
            all_cues = cues.advance_all(start.cues, tf.transpose(previous), encoded.ids)
            biases = self.cue_bias.call(all_cues, embedded, style)
        steps = unroll(self.step_weights(), encoded.memory, start, drives, biases, self.compute)
        readout, gate = self.head.call(steps, style)
        if noise:
            readout = noise.drop("readout", readout, batch_axis=1)
        return Prediction(readout, gate, steps.attention)

    def likelihood(
        self, encoded: Encoded, forced: Prediction, ids: tf.Tensor, weights: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """sum(weights * log p(ids)), and those log-probabilities; all [rows, steps].

        A token of weight 0 is not computed, and its log-probability is given as 0. Each other
        token's probability is taken directly, with no distribution over the article's words.
        """
        tokens = tf.cast(tf.where(weights != 0), tf.int32)  # [tokens, 2]: row, step
        readout, gate, attention = (tf.gather_nd(part, tokens[:, ::-1]) for part in forced)
        targets = tf.gather_nd(ids, tokens)
        hypotheses = tf.shape(ids)[0] // tf.shape(encoded.ids)[0]
        holds = tf.gather(encoded.ids, tokens[:, 0] // hypotheses) == targets[:, None]
        copied = tf.reduce_sum(tf.where(holds, attention, 0.0), axis=1)
        log_copied = tf.math.log_sigmoid(-gate) + tf.math.log(tf.maximum(copied, 1e-20))
        known = targets < self.options.vocab_size
        total, log_probs = weighted_likelihood(
            readout,
            *self.vocabulary_layer(),
            tf.where(known, targets, 0),
            tf.where(known, tf.math.log_sigmoid(gate), IMPOSSIBLE),
            tf.where(tf.reduce_any(holds, axis=1), log_copied, IMPOSSIBLE),
            tf.gather_nd(weights, tokens),
            self.compute,
        )
        return total, tf.scatter_nd(tokens, log_probs, tf.shape(ids))


def has_coverage(weights: Mapping[str, np.ndarray]) -> bool:
    """Whether the coverage weight has been trained."""
    return any(np.any(weights.get(prefix + "attention/coverage", 0)) for prefix in ("", PREFIX))
