"""Defines the interface that turns text into a network's ids, and ids back into text."""

import abc
from typing import NamedTuple

import tensorflow as tf

from tfsumm.text.encoding import Articles, Reading, Summaries
from tfsumm.text.vocabulary import PAD, START, UNK
from tfsumm.text.word_splitter import Tokens


class Written(NamedTuple):
    text: tf.Tensor  # [batch, hypotheses]; in the style's casing and layout
    tokens: tf.Tensor  # [batch, hypotheses, steps]
    spelled: tf.Tensor  # [batch, hypotheses]; before the casing, so a capital marks a name


class Words(NamedTuple):
    """Summaries as the reward sees them. Both are [batch, hypotheses, places]."""

    keys: tf.Tensor  # equal for the same word in any letter case; UNK matches nothing
    is_word: tf.Tensor  # false for punctuation, STOP and padding


class Tokenizer(tf.Module, abc.ABC):
    """Converts text to ids and back, in graph. `casing` is [batch], and each value indexes CASINGS.

    `symbols` [batch, MOST_SYMBOLS] are what each row's style writes with the tokenizer's spare ids.
    """

    size: int
    most_tokens: int  # of an article, however it is read
    full_stop: int  # its id, or UNK
    listed: frozenset[str]  # the vocabulary's tokens, in lower case
    spare_ids: tuple[int, ...] = ()  # they stand for a style's symbols, in order
    alias_ids: tuple[tuple[int, int], ...] = ()  # each with its place in `speaker_aliases.NAMES`
    never_written: tuple[int, ...] = (UNK, PAD, START)  # search bans these ids

    def prompted(
        self, article: tf.Tensor, prompt: tf.Tensor, in_windows: tf.Tensor
    ) -> tuple[tf.Tensor, Reading]:
        """Puts each `prompt` on a line before its `article`; all are [batch].

        An empty article stays empty.
        """
        has_prompt = (prompt != "") & (tf.strings.strip(article) != "")
        prompt = tf.strings.strip(self.fitted_prompts(article, prompt, in_windows))
        prompt = tf.where(has_prompt, prompt + "\n", "")
        return prompt + article, Reading(tf.strings.length(prompt), in_windows)

    def fitted_prompts(
        self, article: tf.Tensor, prompt: tf.Tensor, in_windows: tf.Tensor
    ) -> tf.Tensor:
        """Cuts each `prompt` [batch] that would leave its article less than half of the tokens that
        are read.
        """
        return prompt

    @abc.abstractmethod
    def articles(self, text: tf.Tensor, reading: Reading | None = None) -> tuple[Articles, Tokens]:
        """Encodes `text` [batch]. An empty article becomes one PAD."""

    @abc.abstractmethod
    def summaries(
        self,
        text: tf.Tensor,
        articles: Articles,
        tokens: Tokens,
        casing: tf.Tensor,
        symbols: tf.Tensor | None = None,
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
        symbols: tf.Tensor | None = None,
    ) -> Written:
        """Writes out the first `lengths` [batch, hypotheses] of `ids` [batch, hypotheses, steps].

        `peaks` are the article positions that each id attended to most.
        """

    def symbols_for(self, summaries: list[str], known: tuple[str, ...]) -> tuple[str, ...]:
        """Returns `known`, followed by any symbols that these `summaries` need and that no token
        spells.
        """
        return ()

    def fits_language(self, texts: list[str]) -> bool:
        """Returns whether its tokens were made for the language of `texts`."""
        return True

    @abc.abstractmethod
    def sentence_ends(self, ids: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns which of `ids` [batch, hypotheses, steps] end a sentence, and which are line
        breaks.
        """

    @abc.abstractmethod
    def words(self, ids: tf.Tensor, articles: Articles) -> Words:
        """Returns the words of `ids` [batch, hypotheses, steps]."""

    def reference_words(self, summaries: Summaries, articles: Articles) -> Words:
        """Returns the words of each article's reference, shaped as its only hypothesis."""
        return self.words(summaries.ids[:, None], articles)

    @abc.abstractmethod
    def widths(self, articles: Articles, tokens: Tokens) -> tf.Tensor:
        """Returns how many characters each id adds, with any space before it, [batch, size +
        positions].

        Spacing depends on the neighbours too, so this is close and not exact.
        """

    def word_starts(self, ids: tf.Tensor) -> tf.Tensor:
        """Returns which of `ids` [batch, hypotheses, steps] start a word."""
        return tf.ones_like(ids, tf.bool)

    @abc.abstractmethod
    def word_history(self, ids: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns each word of `ids` as a key and as its first id, for blocking repeats.

        All are [batch, hypotheses, steps]. The last word comes last, and -1 fills the front.
        """
