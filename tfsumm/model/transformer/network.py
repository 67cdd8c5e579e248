"""Assembles the transformer, its LoRA adapters and its pointer."""

import dataclasses
import functools
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import keras
import tensorflow as tf

from tfsumm.model import cues
from tfsumm.model.base.bound_network import Next, TokenScores
from tfsumm.model.base.network import Network
from tfsumm.model.compute import ComputeOptions
from tfsumm.model.frozen_outputs import FrozenOutputs
from tfsumm.model.loops import scan
from tfsumm.model.model_config import ModelConfig
from tfsumm.model.pretrained import windows
from tfsumm.model.pretrained.checkpoint import Pretrained
from tfsumm.model.pretrained.tokenizer import SubwordTokenizer
from tfsumm.model.random_streams import RandomStreams
from tfsumm.model.roles import Role
from tfsumm.model.transformer.base import LayerConfig
from tfsumm.model.transformer.layers import MASKED, KeyValues
from tfsumm.model.transformer.pointer import Pointer, Targets
from tfsumm.model.transformer.stacks import Cache, Decoder, Embedding, Encoder
from tfsumm.text.encoding import Articles
from tfsumm.text.vocabulary import START


class Encoded(NamedTuple):
    memories: tuple[KeyValues, ...]  # for each decoder layer
    padding: tf.Tensor  # [batch, 1, 1, length]; a bias that hides it
    targets: Targets


class State(NamedTuple):
    cache: Cache
    coverage: tf.Tensor  # [rows, positions]
    cues: tf.Tensor  # [rows, positions]


def _frozen_weights(pretrained: Pretrained) -> dict[str, keras.Variable]:
    return {
        name: keras.Variable(
            load(), trainable=False, name=(Role.FROZEN.value + name).replace("/", ".")
        )
        for name, load in pretrained.weights.items()
    }


@functools.lru_cache(maxsize=2)
def _shared_frozen_weights(pretrained: Pretrained) -> dict[str, keras.Variable]:
    """Returns the frozen variables, which the networks for training, validation, export and
    checking share.
    """
    with ThreadPoolExecutor(1) as thread:  # a strategy's scope holds for its own thread alone
        return thread.submit(_frozen_weights, pretrained).result()


class PointerTransformer(Network):
    searches_halves = True

    def __init__(
        self,
        model_config: ModelConfig,
        tokenizer: SubwordTokenizer,
        compute: ComputeOptions | None,
        deltas: bool,
        earlier: tuple[str, ...],
    ) -> None:
        super().__init__(model_config.options, compute, name="pointer_transformer")
        assert model_config.pretrained
        is_mirrored = tf.distribute.get_strategy().num_replicas_in_sync > 1
        frozen = (_frozen_weights if is_mirrored else _shared_frozen_weights)(
            model_config.pretrained
        )
        self.architecture, self.bos_id = model_config.pretrained.architecture, tokenizer.bos_id
        self.prefix = tf.constant([tokenizer.prefix], tf.int32)  # the ids before every article
        config = LayerConfig(self.options, self.compute, self.architecture, frozen)
        # A learned mark below the frozen layers would change their output at every step.
        marks_lines = not (tokenizer.keeps_line_breaks or self.options.frozen_layers)
        self.embedding = Embedding(config, marks_lines)
        precision = self.compute.bfloat16
        self._frozen_name = (
            f"{model_config.pretrained.digest}/{self.options.frozen_layers}/{precision}"
        )
        self.encoder = Encoder(config)
        # It takes few tokens at a time, so casting its weights would cost more than it saves.
        plain = dataclasses.replace(self.compute, bfloat16=False)
        self.decoder = Decoder(dataclasses.replace(config, compute=plain))
        self.pointer = Pointer(config)
        self.build_layers(deltas, earlier)

    def bind_style(self, style: str | tf.Tensor, shortlist: int = 0) -> "BoundTransformer":
        return BoundTransformer(self, style, shortlist)

    def usual_ids_of(self, style: str | tf.Tensor) -> tf.Tensor:
        selected_ids = tf.zeros([0], tf.int64)
        for name, ids in self.usual_ids.items():
            style_ids = tf.constant(ids, tf.int64)[: tf.where(style == name, len(ids), 0)]
            selected_ids = tf.concat([selected_ids, style_ids], 0)
        return selected_ids

    def call(self, articles: Articles, streams: RandomStreams | None = None) -> Encoded:
        opening = int(self.architecture.opening_id is not None)
        layout = windows.layout(articles, opening, self.prefix.shape[1])
        ids = streams.drop_words("article words", articles.ids) if streams else articles.ids
        framed, padding = layout.framed(self.prefix, ids), _hiding(layout.mask)
        if streams:
            streams = dataclasses.replace(streams, rows=tf.gather(streams.rows, layout.owners))
        if not self.options.frozen_layers:
            opens = tf.cast(articles.opens, tf.float32)
            inputs = self.embedding(framed, layout.framed(tf.zeros(self.prefix.shape), opens, 0.0))
            inputs = streams.drop("article", inputs) if streams else inputs
        elif self.compute.frozen_outputs and not (streams and streams.word_dropout):
            inputs = self._kept_outputs(self.compute.frozen_outputs, framed, layout.mask)
        else:
            inputs = self.encoder.frozen_part(self.embedding(framed), padding)
        encoded = self.encoder(inputs, padding, streams=streams)
        # The decoder attends to all of an article's windows at once.
        memory, batch = tf.gather(encoded, tf.reshape(layout.memory, [-1])), tf.shape(ids)[0]
        memories = self.decoder.cross_key_values(memory, batch)
        targets = self.pointer.targets(articles, tf.gather(encoded, layout.positions))
        return Encoded(memories, _hiding(layout.memory_mask), targets)

    def _kept_outputs(self, store: FrozenOutputs, ids: tf.Tensor, mask: tf.Tensor) -> tf.Tensor:
        """Returns the frozen part's output for windows of `ids` [windows, length], computed only
        once.

        A window is computed alone, since rounding depends on a batch's padding. So a resumed run,
        which has kept nothing, gets the very numbers that an unbroken one had kept.
        """
        get, put = (
            functools.partial(accessor, self._frozen_name) for accessor in (store.get, store.put)
        )
        width, length = self.architecture.width, tf.shape(ids)[1]

        def of_window(window: tuple[tf.Tensor, tf.Tensor]) -> tf.Tensor:
            window_ids = window[0][: window[1]]

            def computed() -> tf.Tensor:
                no_padding = tf.zeros([1, 1, 1, tf.size(window_ids)])
                output = self.encoder.frozen_part(self.embedding(window_ids[None]), no_padding)
                return tf.numpy_function(put, [window_ids, output], tf.float32)

            kept = tf.numpy_function(get, [window_ids], tf.float32)
            output = tf.reshape(tf.cond(tf.size(kept) > 0, lambda: kept, computed), [-1, width])
            return tf.pad(output, [[0, length - tf.size(window_ids)], [0, 0]])

        sizes = tf.reduce_sum(tf.cast(mask, tf.int32), axis=1)
        signature = tf.TensorSpec([None, width])
        return tf.stop_gradient(
            tf.map_fn(of_window, (ids, sizes), parallel_iterations=1, fn_output_signature=signature)
        )


def _hiding(mask: tf.Tensor) -> tf.Tensor:
    """Turns a mask [sequences, length] into a bias [sequences, 1, 1, length] that hides padding
    from attention.
    """
    return tf.where(mask, 0.0, MASKED)[:, None, None]


class BoundTransformer:
    """The transformer's implementation of `BoundNetwork`."""

    def __init__(self, network: PointerTransformer, style: str | tf.Tensor, shortlist: int) -> None:
        self._network, self._scope = network, network.style_scope(style)
        usual = network.usual_ids_of(style) if shortlist else None
        self._searched = network.pointer.searched(shortlist, usual)
        with self._scope:
            self._coverage = network.pointer.coverage_weight() if network.use_coverage else None

    def encode(self, articles: Articles, streams: RandomStreams | None = None) -> Encoded:
        with self._scope:
            return self._network(articles, streams=streams)

    def start(self, encoded: Encoded, hypotheses: int) -> State:
        network, nothing = self._network, _nothing(encoded, hypotheses)
        cache = network.decoder.empty_cache(tf.shape(encoded.padding)[0], hypotheses)
        if network.bos_id is not None:
            with self._scope:  # START is read here, and BOS takes its place in step one
                embedded = network.embedding(tf.fill([tf.shape(nothing)[0], 1], START))
                _, cache = network.decoder.step(embedded, encoded.memories, encoded.padding, cache)
        return State(cache, nothing, nothing)

    def select(self, state: State, rows: tf.Tensor, articles: tf.Tensor | None = None) -> State:
        (layers, ancestry_bias), *others = state
        if articles is not None:
            layers = tf.nest.map_structure(lambda part: tf.gather(part, articles), layers)
        kept = Cache(layers, tf.gather(ancestry_bias, rows))
        return State(kept, *(tf.gather(part, rows) for part in others))

    def _inputs(self, previous: tf.Tensor) -> tf.Tensor:
        bos_id = self._network.bos_id
        if bos_id is None:
            return previous
        return tf.where(previous == START, tf.cast(bos_id, previous.dtype), previous)

    def step(self, encoded: Encoded, state: State, previous: tf.Tensor) -> tuple[State, Next]:
        network, targets = self._network, encoded.targets
        by_article = tf.concat([tf.shape(previous), [-1]], 0)
        own_cues = cues.advance(state.cues, previous, targets.words.ids)
        with self._scope:
            embedded = network.embedding(tf.reshape(self._inputs(previous), [-1, 1]))
            memories, padding = encoded.memories, encoded.padding
            states, cache = network.decoder.step(embedded, memories, padding, state.cache)
            energies = network.pointer(states, tf.reshape(own_cues, by_article), targets)
        if self._coverage is not None:
            energies += self._coverage * tf.reshape(state.coverage, by_article)
        mixture = network.pointer.mixture(states, energies, targets, self._searched)
        coverage = state.coverage + tf.reshape(mixture.attention, tf.shape(state.coverage))
        return State(cache, coverage, own_cues), mixture

    def score(
        self,
        encoded: Encoded,
        ids: tf.Tensor,
        weights: tf.Tensor,
        fed: tf.Tensor | None = None,
        streams: RandomStreams | None = None,
    ) -> TokenScores:
        network, targets, shape = self._network, encoded.targets, tf.shape(ids)
        previous = tf.reshape(ids if fed is None else fed, [-1, shape[2]])
        previous = tf.pad(previous[:, :-1], [[0, 0], [1, 0]], constant_values=START)
        start = _nothing(encoded, shape[1])
        all_cues = cues.advance_all(start, tf.transpose(previous), targets.words.ids)
        by_article = [shape[0], -1, tf.shape(start)[1]]
        all_cues = tf.reshape(tf.transpose(all_cues, [1, 0, 2]), by_article)
        with self._scope:
            seen = streams.drop_words("summary words", previous) if streams else previous
            if network.bos_id is not None:
                seen = tf.pad(self._inputs(seen), [[0, 0], [1, 0]], constant_values=START)
            embedded = network.embedding(seen)
            if streams:
                embedded = streams.drop("summary", embedded)
            states = network.decoder(embedded, encoded.memories, encoded.padding, streams=streams)
            if network.bos_id is not None:  # the state that would predict BOS is not used
                states = tf.reshape(states, [-1, shape[2] + 1, network.architecture.width])[:, 1:]
                states = tf.reshape(states, [shape[0], -1, network.architecture.width])
            energies = network.pointer(states, all_cues, targets, streams=streams)
        if self._coverage is not None:
            by_row = tf.reshape(energies, [-1, shape[2], by_article[2]])
            energies = tf.reshape(self._with_coverage(by_row), by_article)
        flat = tf.reshape(ids, [shape[0], -1])
        log_probs, p_gen = network.pointer.likelihood(states, energies, targets, flat)
        log_probs = tf.where(weights != 0, tf.reshape(log_probs, shape), 0.0)
        attention = tf.reshape(tf.nn.softmax(energies), tf.concat([shape, [-1]], 0))
        total = tf.reduce_sum(weights * log_probs)
        return TokenScores(total, log_probs, tf.reshape(p_gen, shape), attention)

    def _with_coverage(self, energies: tf.Tensor) -> tf.Tensor:
        """Adds coverage to the energies [rows, steps, positions], step by step, as each needs the
        attention before it.
        """
        by_step = tf.transpose(energies, [1, 0, 2])

        def step(t: tf.Tensor, coverage: tf.Tensor) -> Any:
            covered = tf.gather(by_step, t) + self._coverage * coverage
            return coverage + tf.nn.softmax(covered), [covered]

        _, (covered,) = scan(step, tf.zeros_like(by_step[0]), tf.shape(by_step)[0], [[None, None]])
        return tf.transpose(covered, [1, 0, 2])


def _nothing(encoded: Encoded, hypotheses: Any) -> tf.Tensor:
    """Returns zeros [rows, positions], which are the coverage and the cues before
    the first step.
    """
    batch, positions = tf.unstack(tf.shape(encoded.targets.words.ids))
    return tf.zeros([batch * hypotheses, positions])
