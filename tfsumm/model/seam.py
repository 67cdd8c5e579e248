"""All that training, search and the export know of a network.

Ids below `Codec.size` are the vocabulary's, starting with UNK, PAD, START and STOP. Each article
numbers its own unknown words from there on. An article has any number of hypotheses, and a row is
one hypothesis of one article; an article's rows are consecutive. What goes in and out of a step of
search is int64: see `arithmetic.wide`.
"""

import abc
from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

import keras
import numpy as np
import tensorflow as tf

from tfsumm.config import ModelOptions
from tfsumm.model import roles
from tfsumm.model.arithmetic import Arithmetic
from tfsumm.model.layer import NamedLayer, read
from tfsumm.model.noise import Noise
from tfsumm.model.roles import Role, Weights
from tfsumm.text.encoding import Articles, Summaries
from tfsumm.text.tokenizer import Tokens

Encoded = Any  # a nest of tensors, each [batch, ...]; an article's hypotheses share it
State = Any  # a nest of tensors, each [rows, ...]; search reorders it by row


class Written(NamedTuple):
    text: tf.Tensor  # [batch, hypotheses]; in the style's casing, one sentence a line
    tokens: tf.Tensor  # [batch, hypotheses, steps]
    spelled: tf.Tensor  # [batch, hypotheses]; before the casing, so a capital marks a name


class Words(NamedTuple):
    """Summaries as the reward sees them. Both are [batch, hypotheses, places]."""

    keys: tf.Tensor  # equal for the same word in any letter case; UNK matches nothing
    is_word: tf.Tensor  # false for punctuation, STOP and padding


class Codec(tf.Module, abc.ABC):
    """Text to ids and back, in graph. `casing` is [batch], each an index into CASINGS."""

    size: int
    full_stop: int  # its id, or UNK
    listed: frozenset[str]  # the vocabulary's tokens, in lower case

    @abc.abstractmethod
    def articles(self, text: tf.Tensor) -> tuple[Articles, Tokens]:
        """Encodes `text` [batch]. An empty article becomes one PAD."""

    @abc.abstractmethod
    def summaries(
        self, text: tf.Tensor, articles: Articles, tokens: Tokens, casing: tf.Tensor
    ) -> Summaries:
        """Encodes each summary of `text` [batch] with its own article's unknown words."""

    @abc.abstractmethod
    def write(
        self,
        ids: tf.Tensor,
        lengths: tf.Tensor,
        peaks: tf.Tensor,
        articles: Articles,
        tokens: Tokens,
        casing: tf.Tensor,
    ) -> Written:
        """Writes out the first `lengths` [batch, hypotheses] of `ids` [batch, hypotheses, steps].

        `peaks` are the article positions that each id attended to most.
        """

    @abc.abstractmethod
    def words(self, ids: tf.Tensor, articles: Articles) -> Words:
        """The words of `ids` [batch, hypotheses, steps]."""

    def reference_words(self, summaries: Summaries, articles: Articles) -> Words:
        """The words of each article's reference, as its one hypothesis."""
        return self.words(summaries.ids[:, None], articles)

    @abc.abstractmethod
    def widths(self, articles: Articles, tokens: Tokens) -> tf.Tensor:
        """[batch, size + positions]: the characters that each id adds, a space before it included.

        Spacing depends on the neighbours too, so this is close and not exact.
        """

    @abc.abstractmethod
    def word_history(self, ids: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """For blocking repeats: each word of `ids` as a key, and as the id that starts it.

        All are [batch, hypotheses, steps]. The last word comes last, and -1 fills the front.
        """


class Next(Protocol):
    """The distribution of each hypothesis's next id."""

    @property
    def peak(self) -> tf.Tensor:
        """[batch, hypotheses]: the article position attended to most."""

    @property
    def p_gen(self) -> tf.Tensor:
        """[batch, hypotheses]"""

    def of_first(self) -> "Next":
        """That of each article's first hypothesis alone."""

    def best(self, count: int, banned: tf.Tensor | None = None) -> tuple[tf.Tensor, tf.Tensor]:
        """The `count` most probable ids' probabilities, and those ids: [batch, hypotheses, count].

        `banned` [bans, 3] lists (article, hypothesis, id). A result with probability 0 is void.
        """

    def probability(self, listed: int) -> tf.Tensor:
        """[batch, hypotheses]: that of one of the vocabulary's ids."""

    def sample(self, uniform: tf.Tensor) -> tf.Tensor:
        """Draws ids [batch, hypotheses], using `uniform` [batch, hypotheses, 3]."""


class Forced(NamedTuple):
    """Teacher forcing's results. Those with no comment are [batch, hypotheses, steps]."""

    likelihood: tf.Tensor  # []; sum(weights * log_probs), which carries their gradient
    log_probs: tf.Tensor  # 0 where the weight is 0
    p_gen: tf.Tensor
    attention: tf.Tensor  # [batch, hypotheses, steps, positions]

    def coverage_loss(self) -> tf.Tensor:
        """Each step's sum_i min(attention_i, coverage_i)."""
        coverage = tf.cumsum(self.attention, axis=2, exclusive=True)
        return tf.reduce_sum(tf.minimum(self.attention, coverage), axis=3)


class Styled(Protocol):
    """A network in one style. `noise` turns dropout on."""

    def encode(self, articles: Articles, noise: Noise | None = None) -> Encoded: ...

    def force(
        self,
        encoded: Encoded,
        ids: tf.Tensor,
        weights: tf.Tensor,
        fed: tf.Tensor | None = None,
        noise: Noise | None = None,
    ) -> Forced:
        """Predicts each of `ids` from those of `fed` (by default, `ids`) that come before it.

        They and `weights` are [batch, hypotheses, steps].
        """

    def start(self, encoded: Encoded, hypotheses: int) -> State: ...

    def step(self, encoded: Encoded, state: State, previous: tf.Tensor) -> tuple[State, Next]:
        """One step from the `previous` ids [batch, hypotheses]."""


class StyleWeights(NamedLayer):
    """The styles' own weights that no other layer holds. `Network.style_scope` applies them."""

    def build(self, shapes: Any) -> None:
        """`shapes` maps each weight's name to its shape."""
        for name, shape in shapes.items():
            self.weight(name, *shape, initializer="zeros")


class Network(keras.Model):
    """Calling it encodes articles. `in_style` gives all the rest."""

    # Until its phase, the coverage weight is zero and its arithmetic is skipped.
    use_coverage = False
    searches_halves = False  # whether it pays to search a batch as two, side by side
    offsets: StyleWeights | None = None

    def __init__(
        self, options: ModelOptions, arithmetic: Arithmetic | None = None, **kwargs: Any
    ) -> None:
        super().__init__(autocast=False, **kwargs)
        self.options, self.arithmetic = options, arithmetic or Arithmetic()

    def in_style(self, style: str | tf.Tensor, shortlist: int = 0) -> Styled:
        """The network for the style of that name. It reads the weights, so call it before a loop.

        With no offsets, `style` may hold a name for each article. A `shortlist` limits `step` to
        that many frequent words and the article's own.
        """
        raise NotImplementedError

    def build_layers(self, offsets: bool, earlier: tuple[str, ...]) -> None:
        """Makes every weight, as a constructor's last act. No size depends on the input.

        `earlier` are the earlier styles, as `roles.earlier_styles` gives them.
        """
        for layer in self.layers:
            layer.build(None)
        self._earlier = earlier
        if offsets:
            own = {roles.OFFSET + n: w.shape for n, w in self._in_role(Role.SHARED).items()}
            vectors = {n: w.shape for n, w in self._in_role(Role.STYLE_VECTOR).items()}
            others = {p + name: shape for p in earlier for name, shape in (own | vectors).items()}
            self.offsets = StyleWeights(self.options, name="target_offsets")
            self.offsets.build(own | others)
        self.built = True

    def style_scope(self, style: str | tf.Tensor) -> keras.StatelessScope:
        """Within it, each shared weight and style vector reads as that style has it."""
        named, mapping = self._named_weights(), []
        prefixes = {"target": ""} | {prefix: prefix for prefix in self._earlier}
        gains = {
            prefix: tf.cast(style == name, tf.float32)
            for name, prefix in prefixes.items()
            if tf.is_tensor(style) or style == name
        }

        def own(name: str) -> tf.Tensor:
            return tf.add_n([gain * read(named[prefix + name]) for prefix, gain in gains.items()])

        if self.offsets is not None and gains:
            shared, vectors = self._in_role(Role.SHARED), self._in_role(Role.STYLE_VECTOR)
            mapping += [(w, read(w) + own(roles.OFFSET + name)) for name, w in shared.items()]
            mapping += [(w, own(name)) for name, w in vectors.items() if self._earlier]
        return keras.StatelessScope(mapping, initialize_variables=False)

    def _in_role(self, role: Role) -> dict[str, keras.Variable]:
        return {n: w for n, w in self._named_weights().items() if roles.role_of(n) is role}

    def _named_weights(self) -> dict[str, keras.Variable]:
        named = (item for layer in self.layers for item in layer.named_weights().items())
        return dict(sorted(named))

    def named_variables(self, frozen: bool = False) -> dict[str, tf.Variable]:
        """The learned variables, or the frozen ones. `roles.role_of` gives each one's role.

        They are TensorFlow's own, as its checkpoints and its C++ loader both mislay Keras's.
        """
        return {
            name: weight.value
            for name, weight in self._named_weights().items()
            if (roles.role_of(name) is Role.FROZEN) == frozen
        }

    def read_weights(self) -> Weights:
        return {name: variable.numpy() for name, variable in self.named_variables().items()}

    def assign_weights(self, weights: Mapping[str, np.ndarray]) -> None:
        """A checkpoint that has learned nothing has no `weights`, and nothing is assigned."""
        for name, variable in self.named_variables().items() if weights else ():
            variable.assign(weights[name])
