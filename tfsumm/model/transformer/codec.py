"""What the pre-trained families' codecs share. Each token is one of the checkpoint's pieces.

A run of characters that no piece has is given an id of its article's own, and can be copied. A
token's `Articles.kinds` is 0, unless it is inside a word that has such characters: see `_bonds`.
"""

import abc
from typing import Any

import regex
import tensorflow as tf

from tfsumm.model.arithmetic import wide
from tfsumm.model.cues import RUNS
from tfsumm.model.seam.codec import Codec, Words, Written
from tfsumm.model.transformer.spec import Spec
from tfsumm.options.model import ModelOptions
from tfsumm.text import encoding, rendering, spelling, tokenizer
from tfsumm.text.encoding import Articles, Summaries, padded
from tfsumm.text.tokenizer import Tokenizer, Tokens
from tfsumm.text.vocabulary import PAD, START, STOP, UNK

_SHORTEST_USUAL = 4  # shorter pieces are mostly parts of words: "Th" says nothing about "4th"
_NOT_IN_A_WORD = regex.compile(r"[^\p{L}\p{M}\p{N}]")
_HASH_PRIME = 2**31 - 1


class PieceCodec(Codec):
    keeps_line_breaks = False  # whether its pieces can spell one

    def __init__(
        self, spec: Spec, options: ModelOptions, splitter: Any, texts: list[bytes]
    ) -> None:
        """`texts` are what the pieces write, by the checkpoint's ids."""
        super().__init__()
        self.size, self._options, self.splitter = spec.rows, options, splitter
        our_ids = spec.our_ids()
        self.our_ids = tf.constant(our_ids)
        # The last entry stands for any of an article's own ids.
        written = [b""] * (self.size + 1)
        for ours, text in zip(our_ids, texts, strict=False):
            written[ours] = text if ours > STOP else b""
        self._texts = tf.constant(written)
        pieces = [text.decode(errors="replace") for text in written]
        self.listed = frozenset(piece.strip().lower() for piece in pieces)
        self.full_stop = pieces.index(".") if "." in pieces else UNK
        self._starts_word = tf.constant([piece[:1].isspace() for piece in pieces])
        # The reward knows a word by its letters in any case, and part of a character by its id.
        self._plain = tf.constant(
            [
                f"u{number}" if "\ufffd" in piece else _NOT_IN_A_WORD.sub(" ", piece.lower())
                for number, piece in enumerate(pieces)
            ]
        )
        # A word that has a piece with capitals and none without is a name.
        words = [piece[1:] for piece in pieces if piece[:1] == " " and piece[_SHORTEST_USUAL:]]
        usual = {word.lower(): word for word in reversed(words)}
        usual = {"": ""} | {lower: usual[lower] for lower in sorted(usual.keys() - set(words))}
        entries = tf.lookup.KeyValueTensorInitializer(list(usual), list(usual.values()))
        self._names = tf.lookup.StaticHashTable(entries, default_value="")
        opening = () if spec.opening_id is None else (our_ids[spec.opening_id],)
        task = self._split(tf.constant([spec.prefix.rstrip()]), 99)[0][0]
        self.prefix = (*opening, *(int(piece) for piece in task if piece != PAD))
        self.never_written = (UNK, PAD, START, *opening)
        self.forced = None if spec.forced_id is None else our_ids[spec.forced_id]
        room = spec.positions - len(self.prefix) - 1 if spec.positions else options.max_enc_steps
        self._most_read = min(options.max_enc_steps, room)

    @abc.abstractmethod
    def tokenize(self, text: tf.Tensor) -> list[tf.RaggedTensor]:
        """The checkpoint's ids of `text` [batch], and the bytes at which each starts and ends."""

    def texts_of(self, ids: tf.Tensor) -> tf.Tensor:
        return self._of(self._texts, ids)

    def articles(self, text: tf.Tensor) -> tuple[Articles, Tokens]:
        ids, tokens, opens_line = self._split(text, self._most_read)
        tags = encoding.tags_of(_bonds(ids == UNK, tokens), opens_line)
        lengths = tf.maximum(tokens.words.row_lengths(), 1)
        ids = encoding.with_own_ids(ids, tokens.words, self.size)
        return Articles(ids, tags, lengths), tokens

    def summaries(
        self, text: tf.Tensor, articles: Articles, tokens: Tokens, casing: tf.Tensor
    ) -> Summaries:
        limit = self._options.max_dec_steps
        text = Tokenizer().end_lines(tokenizer.readable_start(text, limit), ".")
        ids, own, _ = self._split(spelling.respell(text, tokens.text, casing, self._usual), limit)
        ids = encoding.with_copied_ids(ids, own.words, articles, tokens.words)
        return encoding.ended(ids, own.words, limit)

    def write(
        self,
        ids: tf.Tensor,
        lengths: tf.Tensor,
        peaks: tf.Tensor,
        articles: Articles,
        tokens: Tokens,
        casing: tf.Tensor,
    ) -> Written:
        holds = ids[..., None] == articles.ids[:, None, None, :]
        first = tf.argmax(tf.cast(holds, tf.int32), axis=-1, output_type=tf.int32)
        copied = tf.gather(padded(tokens.surface, tokens.surface.values, ""), first, batch_dims=1)
        pieces = tf.where(ids < self.size, self.texts_of(ids), copied)
        pieces = tf.where(tf.sequence_mask(lengths, tf.shape(ids)[2]), pieces, "")
        # A piece can be part of a character, and a summary can end inside one.
        joined, shown = (
            tf.strings.unicode_transcode(part, "UTF-8", "UTF-8", errors=errors)
            for part, errors in ((tf.strings.reduce_join(pieces, 2), "ignore"), (pieces, "replace"))
        )
        text, spelled = rendering.restyle(joined, casing)
        return Written(text, tf.strings.strip(shown), spelled)

    def words(self, ids: tf.Tensor, articles: Articles) -> Words:
        pieces = tf.where(ids < self.size, self._of(self._plain, ids), "u" + tf.as_string(ids))
        joined = tf.reshape(tf.strings.reduce_join(pieces, axis=2), [-1])
        words = tokenizer.split_by(joined, " +")[0]
        # Below zero, so that no key is taken for an id.
        keys = -10 - tf.cast(tf.strings.to_hash_bucket_fast(words.values, 2**30), tf.int32)
        keys = tf.reshape(padded(words, keys, PAD), tf.concat([tf.shape(ids)[:2], [-1]], 0))
        keys = tf.ensure_shape(keys, [None] * 3)
        return Words(keys, keys != PAD)

    def widths(self, articles: Articles, tokens: Tokens) -> tf.Tensor:
        own = padded(tokens.surface, encoding.characters(tokens.surface.values), 0)
        return encoding.by_id(encoding.characters(self._texts[:-1]), own, articles)

    def word_history(self, ids: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        shape, steps = tf.shape(ids), tf.range(tf.shape(ids)[2])
        starts = self._of(self._starts_word, ids) | (steps == 0)
        later_words = tf.cumsum(wide(starts), axis=2, exclusive=True, reverse=True)
        ends = tf.reshape(tf.range(1, shape[0] * shape[1] + 1), [shape[0], shape[1], 1]) * shape[2]
        slots = wide(ends - 1) - later_words

        def by_word(values: tf.Tensor) -> tf.Tensor:
            exact = tf.cast(values, tf.float64)  # a GPU cannot sum segments of int64
            return wide(tf.reshape(tf.math.unsorted_segment_sum(exact, slots, tf.size(ids)), shape))

        scrambled = tf.square(ids * 7919 + 12345) % _HASH_PRIME
        keys = by_word(scrambled) % _HASH_PRIME
        first = by_word((ids + 1) * wide(starts)) - 1
        return tf.where(first < 0, first, keys), first

    def _of(self, table: tf.Tensor, ids: tf.Tensor) -> tf.Tensor:
        return tf.gather(table, tf.minimum(ids, self.size))

    def _usual(self, words: tf.Tensor) -> tf.Tensor:
        name = self._names.lookup(words)
        return tf.where(name == "", words, name)

    def _split(self, text: tf.Tensor, limit: int) -> tuple[tf.Tensor, Tokens, tf.Tensor]:
        """The first `limit` pieces' ids [batch, positions], those pieces, and which open a line."""
        text = tokenizer.readable_start(text, limit)
        pieces = self.tokenize(text)
        theirs, start, end = (tf.cast(x, tf.int32) for x in tokenizer.first_of_each(limit, *pieces))
        ids = tf.gather(self.our_ids, theirs.values)
        raw = tf.strings.substr(
            tf.gather(text, theirs.value_rowids()), start.values, end.values - start.values
        )
        surface = theirs.with_values(tf.where(ids == UNK, raw, self.texts_of(ids)))
        bare = tf.strings.length(tf.strings.regex_replace(raw, r"^\s+", ""))
        tokens = Tokens(text, surface, surface, end.with_values(end.values - bare), end)
        breaks = padded(theirs, tf.strings.regex_full_match(raw, r"(?s).*\n.*"), False)
        return padded(theirs, ids, PAD), tokens, breaks


def _bonds(unknown: tf.Tensor, tokens: Tokens) -> tf.Tensor:
    """For a piece inside a word with `unknown` characters, how many of its pieces come before it.

    Otherwise 0. The result is [batch, positions]. It holds from the word's first unknown piece on,
    as what comes before that may start another word too.
    """

    def matches(pattern: str) -> tf.Tensor:
        return padded(
            tokens.words, tf.strings.regex_full_match(tokens.words.values, pattern), False
        )

    wordlike = unknown | matches(r".*[\p{L}\p{M}\p{N}]")
    follows_word = tf.pad(wordlike[:, :-1], [[0, 0], [1, 0]])
    continues = follows_word & (unknown | matches(r"[\p{L}\p{M}\p{N}]+"))
    flat = tf.reshape(continues, [-1])
    word, places = tf.cumsum(tf.cast(~flat, tf.int32)) - 1, tf.range(tf.size(flat))

    def first_in_word(chosen: tf.Tensor) -> tf.Tensor:
        marked = tf.where(chosen, places, tf.size(flat))
        return tf.gather(tf.math.unsorted_segment_min(marked, word, tf.size(flat)), word)

    first, first_unknown = first_in_word(~flat), first_in_word(tf.reshape(unknown, [-1]))
    # An unknown piece holds no space, so the piece before it tells whether it starts a word.
    runs = tf.minimum(places - first + tf.cast(first == first_unknown, tf.int32), RUNS - 1)
    bound = flat & (places >= first_unknown)
    return tf.reshape(tf.where(bound, runs, 0), tf.shape(unknown))
