"""The whole network."""

import dataclasses
import functools
from typing import Any, NamedTuple

import keras
import tensorflow as tf

from tfsumm.config import ModelOptions
from tfsumm.model import cues
from tfsumm.model.arithmetic import Arithmetic
from tfsumm.model.loops import scan
from tfsumm.model.noise import Noise
from tfsumm.model.pretrained import Pretrained, T5Sizes
from tfsumm.model.roles import Role
from tfsumm.model.seam import Forced, Network, Next
from tfsumm.model.t5.codec import opens_line
from tfsumm.model.t5.layers import MASKED, KeyValues, Materials
from tfsumm.model.t5.pointer import Pointer, Targets
from tfsumm.model.t5.stacks import Decoder, Embedding, Encoder
from tfsumm.text.encoding import Articles
from tfsumm.text.vocabulary import START, STOP


class Encoded(NamedTuple):
    memories: tuple[KeyValues, ...]  # for each decoder layer
    padding: tf.Tensor  # [batch, 1, 1, length]; a bias that hides it
    targets: Targets


class State(NamedTuple):
    caches: tuple[KeyValues, ...]  # for each decoder layer
    coverage: tf.Tensor  # [rows, positions]
    cues: tf.Tensor  # [rows, positions]


def frozen_weights(pretrained: Pretrained) -> dict[str, keras.Variable]:
    return {
        name: keras.Variable(
            load(), trainable=False, name=(Role.FROZEN.value + name).replace("/", ".")
        )
        for name, load in pretrained.weights.items()
    }


# Training, validation and the export each have a network, and one copy of these is enough.
shared_frozen_weights = functools.lru_cache(maxsize=1)(frozen_weights)


class PointerT5(Network):
    searches_halves = True

    def __init__(
        self,
        options: ModelOptions,
        arithmetic: Arithmetic | None,
        offsets: bool,
        earlier: tuple[str, ...],
        sizes: T5Sizes,
        frozen: dict[str, keras.Variable],
        prefix: tuple[int, ...],
    ) -> None:
        """`prefix` holds the ids that stand before every article, and name the task."""
        super().__init__(options, arithmetic, name="pointer_t5")
        materials = Materials(options, self.arithmetic, sizes, frozen)
        self.sizes, self.prefix = sizes, tf.constant([prefix], tf.int32)
        self.embedding = Embedding(materials)
        self.encoder = Encoder(materials)
        # It takes few tokens at a time, so casting its weights would cost more than it saves.
        plain = dataclasses.replace(self.arithmetic, bfloat16=False)
        self.decoder = Decoder(dataclasses.replace(materials, arithmetic=plain))
        self.pointer = Pointer(materials)
        self.build_layers(offsets, earlier)

    def in_style(self, style: str | tf.Tensor, shortlist: int = 0) -> "StyledT5":
        return StyledT5(self, style, shortlist)

    def call(self, articles: Articles, noise: Noise | None = None) -> Encoded:
        (batch, positions), skipped = tf.unstack(tf.shape(articles.ids)), self.prefix.shape[1]
        ids = noise.drop_words("article words", articles.ids) if noise else articles.ids
        ids = tf.concat([tf.tile(self.prefix, [batch, 1]), ids, ids[:, :1]], axis=1)
        places, end = tf.range(skipped + positions + 1), skipped + articles.lengths[:, None]
        lines = tf.pad(tf.cast(opens_line(articles), tf.float32), [[0, 0], [skipped, 1]])
        embedded = self.embedding(tf.where(places == end, STOP, ids), lines)
        if noise:
            embedded = noise.drop("article", embedded)
        padding = tf.where(places > end, MASKED, 0.0)[:, None, None]
        encoded = self.encoder(embedded, padding, noise=noise)
        memories = tuple(cross.remember(encoded, batch) for cross in self.decoder.crosses)
        by_position = tf.reshape(encoded, [batch, -1, self.sizes.width])[:, skipped:-1]
        return Encoded(memories, padding, self.pointer.targets(articles, by_position))


class StyledT5:
    """A `seam.Styled`."""

    def __init__(self, network: PointerT5, style: str | tf.Tensor, shortlist: int) -> None:
        self._network, self._scope = network, network.style_scope(style)
        self._searched = network.pointer.searched_columns(shortlist)
        with self._scope:
            self._coverage = network.pointer.coverage_weight() if network.use_coverage else None

    def encode(self, articles: Articles, noise: Noise | None = None) -> Encoded:
        with self._scope:
            return self._network(articles, noise=noise)

    def start(self, encoded: Encoded, hypotheses: int) -> State:
        sizes, (batch, positions) = (
            self._network.sizes,
            tf.unstack(tf.shape(encoded.targets.words.ids)),
        )
        empty = tf.zeros([batch * hypotheses, sizes.heads, 0, sizes.head_width])
        nothing = tf.zeros([batch * hypotheses, positions])
        return State((KeyValues(empty, empty),) * sizes.decoder_layers, nothing, nothing)

    def step(self, encoded: Encoded, state: State, previous: tf.Tensor) -> tuple[State, Next]:
        network, targets = self._network, encoded.targets
        by_article = tf.concat([tf.shape(previous), [-1]], 0)
        own_cues = cues.advance(state.cues, previous, targets.words.ids)
        with self._scope:
            embedded = network.embedding(tf.reshape(previous, [-1, 1]))
            states, caches = network.decoder(
                embedded, encoded.memories, encoded.padding, state.caches
            )
            energies = network.pointer(states, tf.reshape(own_cues, by_article), targets)
        if self._coverage is not None:
            energies += self._coverage * tf.reshape(state.coverage, by_article)
        mixture = network.pointer.mixture(states, energies, targets, self._searched)
        coverage = state.coverage + tf.reshape(mixture.attention, tf.shape(state.coverage))
        return State(caches, coverage, own_cues), mixture

    def force(
        self,
        encoded: Encoded,
        ids: tf.Tensor,
        weights: tf.Tensor,
        fed: tf.Tensor | None = None,
        noise: Noise | None = None,
    ) -> Forced:
        network, targets, shape = self._network, encoded.targets, tf.shape(ids)
        previous = tf.reshape(ids if fed is None else fed, [-1, shape[2]])
        previous = tf.pad(previous[:, :-1], [[0, 0], [1, 0]], constant_values=START)
        start = self.start(encoded, shape[1]).cues
        all_cues = cues.advance_all(start, tf.transpose(previous), targets.words.ids)
        by_article = [shape[0], -1, tf.shape(start)[1]]
        all_cues = tf.reshape(tf.transpose(all_cues, [1, 0, 2]), by_article)
        with self._scope:
            seen = noise.drop_words("summary words", previous) if noise else previous
            embedded = network.embedding(seen)
            if noise:
                embedded = noise.drop("summary", embedded)
            states, _ = network.decoder(embedded, encoded.memories, encoded.padding, noise=noise)
            energies = network.pointer(states, all_cues, targets)
        if self._coverage is not None:
            by_row = tf.reshape(energies, [-1, shape[2], by_article[2]])
            energies = tf.reshape(self._with_coverage(by_row), by_article)
        flat = tf.reshape(ids, [shape[0], -1])
        log_probs, p_gen = network.pointer.likelihood(states, energies, targets, flat)
        log_probs = tf.where(weights != 0, tf.reshape(log_probs, shape), 0.0)
        attention = tf.reshape(tf.nn.softmax(energies), tf.concat([shape, [-1]], 0))
        total = tf.reduce_sum(weights * log_probs)
        return Forced(total, log_probs, tf.reshape(p_gen, shape), attention)

    def _with_coverage(self, energies: tf.Tensor) -> tf.Tensor:
        """[rows, steps, positions]. A step's coverage needs the attention of those before it."""
        by_step = tf.transpose(energies, [1, 0, 2])

        def step(t: tf.Tensor, coverage: tf.Tensor) -> Any:
            covered = tf.gather(by_step, t) + self._coverage * coverage
            return coverage + tf.nn.softmax(covered), [covered]

        _, (covered,) = scan(step, tf.zeros_like(by_step[0]), tf.shape(by_step)[0], [[None, None]])
        return tf.transpose(covered, [1, 0, 2])
