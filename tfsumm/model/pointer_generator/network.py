"""Assembles the network of "Get To The Point" (See, Liu and Manning 2017), with a style vector."""

from typing import Any, NamedTuple

import tensorflow as tf

from tfsumm.model import cues
from tfsumm.model.base.bound_network import Next, TokenScores
from tfsumm.model.base.network import Network
from tfsumm.model.compute import ComputeOptions
from tfsumm.model.distribution import ArticleWords
from tfsumm.model.layer import read
from tfsumm.model.pointer_generator.attention import CoverageAttention
from tfsumm.model.pointer_generator.copy_mixture import CopyMixture, Prediction
from tfsumm.model.pointer_generator.cue_bias import CueBias
from tfsumm.model.pointer_generator.decoder import Decoder, decoder_step
from tfsumm.model.pointer_generator.embedding import Embedding
from tfsumm.model.pointer_generator.encoder import Encoder
from tfsumm.model.pointer_generator.fused.unroll import unroll
from tfsumm.model.pointer_generator.output import Output
from tfsumm.model.pointer_generator.tensors import Memory, State
from tfsumm.model.pointer_generator.vocabulary_softmax import Unlisted, VocabularySoftmax
from tfsumm.model.random_streams import RandomStreams
from tfsumm.options.model import ModelOptions
from tfsumm.text.encoding import Articles
from tfsumm.text.vocabulary import START, UNK


class Encoded(NamedTuple):
    """A batch of articles, ready for any number of hypotheses each."""

    memory: Memory
    cell: tf.Tensor  # [batch, H]
    hidden: tf.Tensor  # [batch, H]
    style: tf.Tensor  # [batch, 1]; 1.0 for any style but the source's
    words: ArticleWords
    unlisted: Unlisted


def _repeat(values: tf.Tensor, hypotheses: Any) -> tf.Tensor:
    """Repeats [batch, width] for each hypothesis, giving [rows, width]."""
    return tf.reshape(tf.tile(values, [1, hypotheses]), [-1, values.shape[-1]])


class PointerGenerator(Network):
    def __init__(
        self,
        options: ModelOptions,
        compute: ComputeOptions | None = None,
        deltas: bool = False,
        earlier: tuple[str, ...] = (),
    ) -> None:
        super().__init__(options, compute, name="pointer_generator")
        self.embedding = Embedding(options, compute, name="embedding")
        self.encoder = Encoder(options, compute, name="encoder")
        width = 2 * options.hidden_dim
        self.attention = CoverageAttention(options.attention_dim or width, options.coverage)
        self.attention.build((None, width), (None, None, width))
        self.decoder = Decoder(options, compute, name="decoder")
        self.head = Output(options, compute, name="output")
        self.copy_mixture = CopyMixture(extra_ids=options.max_enc_steps, unknown_id=UNK)
        if options.copy_cues:
            self.cue_bias = CueBias(options, compute, name="cue_bias")
        self.build_layers(deltas, earlier)

    def bind_style(self, style: str | tf.Tensor, shortlist: int = 0) -> "BoundPointerGenerator":
        return BoundPointerGenerator(self, style, shortlist)

    def call(
        self, articles: Articles, style: tf.Tensor, streams: RandomStreams | None = None
    ) -> tuple[Memory, tf.Tensor, tf.Tensor]:
        """Returns the memory, and the decoder's first cell and hidden state.

        `style` is [batch, 1].
        """
        ids = streams.drop_words("article words", articles.ids) if streams else articles.ids
        embedded = self.embedding(ids)
        if self.options.word_features:
            embedded += self.embedding.features(articles)
        if self.options.style_vector:
            embedded += (style * read(self.embedding.style))[:, None]
        if streams:
            embedded = streams.drop("article", embedded)
        outputs, cell, hidden = self.encoder(embedded, articles.lengths)
        if streams:
            outputs = streams.drop("memory", outputs)
        return (
            self.attention.project_memory(outputs, articles.lengths, self.compute),
            cell,
            hidden,
        )

    def vocabulary_layer(self) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns the kernel [D, vocabulary] and bias that turn a readout into logits."""
        tied = self.options.tie_embeddings
        kernel = tf.transpose(read(self.embedding.table)) if tied else read(self.head.kernel)
        return kernel, read(self.head.bias)


class BoundPointerGenerator:
    """The pointer-generator's implementation of `BoundNetwork`."""

    def __init__(self, network: PointerGenerator, style: str | tf.Tensor, shortlist: int) -> None:
        self._network, self._scope = network, network.style_scope(style)
        self._is_adapted = tf.cast(style != "source", tf.float32)
        with self._scope:
            attention = network.attention.step_weights(network.use_coverage)
            self._weights = network.decoder.step_weights(attention)
            self._softmax = VocabularySoftmax(
                *network.vocabulary_layer(), shortlist, network.compute
            )

    def encode(self, articles: Articles, streams: RandomStreams | None = None) -> Encoded:
        style = (self._is_adapted + tf.zeros_like(articles.lengths, tf.float32))[:, None]
        with self._scope:
            memory, cell, hidden = self._network(articles, style, streams=streams)
        words = ArticleWords.of(articles)
        return Encoded(memory, cell, hidden, style, words, self._softmax.unlisted(words))

    def start(self, encoded: Encoded, hypotheses: int) -> State:
        cell, hidden = (_repeat(values, hypotheses) for values in (encoded.cell, encoded.hidden))
        rows = tf.shape(cell)[0]
        context = tf.zeros([rows, encoded.memory.values.shape[-1]])
        nothing = tf.zeros([rows, tf.shape(encoded.words.ids)[1]])
        return State(cell, hidden, context, nothing, nothing)

    def select(self, state: State, rows: tf.Tensor, articles: tf.Tensor | None = None) -> State:
        return State(*(tf.gather(part, rows) for part in state))

    def step(self, encoded: Encoded, state: State, previous: tf.Tensor) -> tuple[State, Next]:
        network, style = self._network, _repeat(encoded.style, tf.shape(previous)[1])
        previous = tf.reshape(previous, [-1])
        with self._scope:
            embedded, bias = network.embedding(previous), 0.0
            if network.options.copy_cues:
                state = state._replace(cues=cues.advance(state.cues, previous, encoded.words.ids))
                bias = network.cue_bias(state.cues, embedded, style)
            word_input = network.decoder(embedded, style)
            state, step, _ = decoder_step(
                self._weights, encoded.memory, state, word_input, bias, network.compute
            )
            readout, gate = network.head(step, style)
        prediction = Prediction(readout, gate, step.attention)
        return state, network.copy_mixture.next_token(
            prediction, self._softmax, encoded.words, encoded.unlisted
        )

    def score(
        self,
        encoded: Encoded,
        ids: tf.Tensor,
        weights: tf.Tensor,
        fed: tf.Tensor | None = None,
        streams: RandomStreams | None = None,
    ) -> TokenScores:
        shape = tf.shape(ids)
        fed = ids if fed is None else fed
        fed_rows, rows, weights = (tf.reshape(x, [-1, shape[2]]) for x in (fed, ids, weights))
        with self._scope:
            unrolled = self._unroll(encoded, fed_rows, ids.shape[1] or shape[1], streams)
        total, log_probs = self._network.copy_mixture.likelihood(
            unrolled, self._softmax, encoded.words.ids, rows, weights, self._network.compute
        )
        attention = tf.transpose(unrolled.attention, [1, 0, 2])
        p_gen = tf.reshape(tf.transpose(tf.sigmoid(unrolled.gate)), shape)
        attention = tf.reshape(attention, tf.concat([shape, [-1]], 0))
        return TokenScores(total, tf.reshape(log_probs, shape), p_gen, attention)

    def _unroll(
        self, encoded: Encoded, ids: tf.Tensor, hypotheses: Any, streams: RandomStreams | None
    ) -> Prediction:
        """Predicts each of `ids` [rows, steps] from those before it. Results are steps first."""
        network = self._network
        previous = tf.pad(ids[:, :-1], [[0, 0], [1, 0]], constant_values=START)
        seen = streams.drop_words("summary words", previous) if streams else previous
        embedded = network.embedding(tf.transpose(seen))
        if streams:
            embedded = streams.drop("summary", embedded, batch_axis=1)
        style = _repeat(encoded.style, hypotheses)
        start, word_inputs = self.start(encoded, hypotheses), network.decoder(embedded, style)
        biases = tf.zeros(tf.concat([tf.shape(ids)[1:], tf.shape(start.cues)], 0))
        if network.options.copy_cues:
            all_cues = cues.advance_all(start.cues, tf.transpose(previous), encoded.words.ids)
            biases = network.cue_bias(all_cues, embedded, style)
        steps = unroll(
            decoder_step,
            self._weights,
            encoded.memory,
            start,
            word_inputs,
            biases,
            network.compute,
        )
        readout, gate = network.head(steps, style)
        if streams:
            readout = streams.drop("readout", readout, batch_axis=1)
        return Prediction(readout, gate, steps.attention)
