"""Implements the pointer-generator's tokenizer, in which each token is a lower-cased
word or mark.
"""

import tensorflow as tf

from tfsumm.model.base.tokenizer import Tokenizer, Words, Written
from tfsumm.options.model import ModelOptions
from tfsumm.text import encoding, rendering, word_splitter
from tfsumm.text.encoding import PUNCTUATION, Articles, Reading, Summaries, padded
from tfsumm.text.sentences import NEVER_LAST
from tfsumm.text.vocabulary import PAD, STOP, UNK, Vocabulary
from tfsumm.text.word_splitter import Tokens, WordSplitter


class WordTokenizer(Tokenizer):
    def __init__(self, vocabulary: Vocabulary, options: ModelOptions) -> None:
        super().__init__()
        self.size, self._options = len(vocabulary), options
        self._splitter = WordSplitter(options.tokenizer, options.tokenizer_version)
        self.listed, words = frozenset(vocabulary.words), tf.constant(vocabulary.words)
        numbers = tf.range(self.size, dtype=tf.int64)
        ids = {word: number for number, word in enumerate(vocabulary.words)}
        if options.tokenizer == "treebank":
            brackets = word_splitter.TREEBANK_BRACKETS.items()
            ids = {mark: ids[name] for name, mark in brackets if name in ids} | ids
        entries = tf.lookup.KeyValueTensorInitializer(
            list(ids), list(ids.values()), value_dtype=tf.int64
        )
        self._table = tf.lookup.StaticHashTable(entries, default_value=UNK)
        self.full_stop = vocabulary.words.index(".") if "." in self.listed else UNK
        self.most_tokens = options.max_enc_steps
        # The last entry stands for any of an article's own ids.
        marks = tf.concat([words, [""]], 0)
        self._is_stop = tf.strings.regex_full_match(marks, word_splitter.SENTENCE_END)
        self._is_abbreviation = tf.strings.regex_full_match(marks, rf"\p{{L}}|{NEVER_LAST}")
        self._first_added = self.size - vocabulary.added
        self._spellings = tf.constant(vocabulary.spellings)
        self._is_word = word_splitter.is_word(words) & ((numbers == UNK) | (numbers > STOP))

    def articles(self, text: tf.Tensor, reading: Reading | None = None) -> tuple[Articles, Tokens]:
        tokens = self._splitter.split(text, self._options.max_enc_steps)
        ids = encoding.with_own_ids(self._lookup(tokens.words), tokens.words, self.size)
        lengths = tf.maximum(tokens.words.row_lengths(), 1)
        return Articles(ids, encoding.word_tags(tokens), lengths), tokens

    def summaries(
        self,
        text: tf.Tensor,
        articles: Articles,
        tokens: Tokens,
        casing: tf.Tensor,
        symbols: tf.Tensor | None = None,
    ) -> Summaries:
        limit = self._options.max_dec_steps
        words = self._splitter.split(self._splitter.end_lines(text), limit).words
        ids = self._lookup(words)
        if self._options.pointer_gen:
            ids = encoding.with_copied_ids(ids, words, articles, tokens.words)
        return encoding.ended(ids, words, limit)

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
        spelling = (self._spellings, self._first_added, casing, self._options.tokenizer)
        return Written(*rendering.render(ids, lengths, peaks, articles, tokens, *spelling))

    def sentence_ends(self, ids: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        listed = tf.minimum(ids, self.size)
        stops = tf.gather(self._is_stop, listed)
        abbreviations = tf.gather(self._is_abbreviation, listed)
        return stops & ~encoding.previous(abbreviations), tf.zeros_like(stops)

    def words(self, ids: tf.Tensor, articles: Articles) -> Words:
        known = ids < self.size
        marks = tf.where(articles.kinds == PUNCTUATION, articles.ids, -1)
        copied_mark = tf.reduce_any(ids[..., None] == marks[:, None, None, :], axis=-1)
        listed = tf.gather(self._is_word, tf.where(known, ids, 0))
        return Words(ids, tf.where(known, listed, ~copied_mark))

    def reference_words(self, summaries: Summaries, articles: Articles) -> Words:
        # An UNK's id does not tell whether it stood for a word or a mark.
        return Words(summaries.ids[:, None], summaries.is_word[:, None])

    def widths(self, articles: Articles, tokens: Tokens) -> tf.Tensor:
        mode = self._options.tokenizer
        token_widths = padded(tokens.surface, rendering.widths(tokens.surface.values, mode), 0)
        return encoding.by_id(rendering.widths(self._spellings, mode), token_widths, articles)

    def word_history(self, ids: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        return ids, ids

    def _lookup(self, words: tf.RaggedTensor) -> tf.Tensor:
        return padded(words, tf.cast(self._table.lookup(words.values), tf.int32), PAD)
