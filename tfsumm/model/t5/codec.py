"""T5's codec: each token is a SentencePiece piece, and a run of unknown characters is copied."""

import tensorflow as tf
import tensorflow_text

from tfsumm.config import ModelOptions
from tfsumm.errors import UserError
from tfsumm.model.arithmetic import wide
from tfsumm.model.cues import RUNS
from tfsumm.model.pretrained import PIECES_FILE, SPECIAL_PIECES, Pretrained
from tfsumm.model.seam import Codec, Words, Written
from tfsumm.text import encoding, rendering, spelling, tokenizer
from tfsumm.text.encoding import Articles, Summaries, padded
from tfsumm.text.tokenizer import Tokenizer, Tokens
from tfsumm.text.vocabulary import PAD, UNK

_SHORTEST_USUAL = 4  # shorter pieces are mostly parts of words: "Th" says nothing about "4th"
_HASH_PRIME = 2**31 - 1


def opens_line(articles: Articles) -> tf.Tensor:
    return articles.shapes % 2


def run_that_binds(articles: Articles) -> tf.Tensor:
    """Within a word that the pieces cannot spell, the run of pieces that leads here; else 0."""
    return articles.shapes // 2


class PieceCodec(Codec):
    def __init__(self, pretrained: Pretrained, options: ModelOptions) -> None:
        super().__init__()
        self.size, self._options = pretrained.sizes.rows, options
        try:
            self._splitter = tensorflow_text.SentencepieceTokenizer(pretrained.piece_model)
            listed = self._splitter.id_to_string(tf.range(3, self._splitter.vocab_size()))
        except tf.errors.OpError:
            raise UserError(f"{pretrained.name}: {PIECES_FILE} is damaged") from None
        pieces = [piece.decode().replace("▁", " ") for piece in listed.numpy()]
        self.listed = frozenset(piece.strip().lower() for piece in pieces)
        self.full_stop = len(SPECIAL_PIECES) + pieces.index(".") if "." in pieces else UNK
        spare = self.size - len(SPECIAL_PIECES) - len(pieces)
        # The last entry stands for any own id.
        self._pieces = tf.constant([""] * len(SPECIAL_PIECES) + pieces + [""] * (spare + 1))
        self._starts_word = tf.strings.regex_full_match(self._pieces, " .*")
        self._plain = tf.strings.regex_replace(
            tf.strings.lower(self._pieces, encoding="utf-8"), r"[^\p{L}\p{M}\p{N}]", " "
        )
        # A word that has a piece with capitals and none without is a name.
        words = [piece[1:] for piece in pieces if piece[0] == " " and piece[_SHORTEST_USUAL:]]
        usual = {word.lower(): word for word in reversed(words)}
        usual = {"": ""} | {lower: usual[lower] for lower in sorted(usual.keys() - set(words))}
        entries = tf.lookup.KeyValueTensorInitializer(list(usual), list(usual.values()))
        self._names = tf.lookup.StaticHashTable(entries, default_value="")
        prefix = self._split(tf.constant([pretrained.sizes.prefix]), 99)[0]
        self.prefix = tuple(int(piece) for piece in prefix[0] if piece != PAD)

    def articles(self, text: tf.Tensor) -> tuple[Articles, Tokens]:
        ids, tokens, breaks = self._split(text, self._options.max_enc_steps)
        shapes = 2 * _binding_runs(ids == UNK, tokens) + tf.cast(breaks, tf.int32)
        lengths = tf.maximum(tokens.words.row_lengths(), 1)
        return Articles(
            encoding.with_own_ids(ids, tokens.words, self.size), shapes, lengths
        ), tokens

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
        pieces = tf.where(ids < self.size, self._of(self._pieces, ids), copied)
        pieces = tf.where(tf.sequence_mask(lengths, tf.shape(ids)[2]), pieces, "")
        joined = tf.strings.reduce_join(pieces, axis=2)
        text, spelled = rendering.restyle(joined, casing)
        return Written(text, tf.strings.strip(pieces), spelled)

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
        return encoding.by_id(encoding.characters(self._pieces[:-1]), own, articles)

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
        pieces = self._splitter.tokenize_with_offsets(text)
        theirs, start, end = (tf.cast(x, tf.int32) for x in tokenizer.first_of_each(limit, *pieces))
        ids = tf.where(theirs.values > 2, theirs.values + 1, UNK)
        raw = tf.strings.substr(
            tf.gather(text, theirs.value_rowids()), start.values, end.values - start.values
        )
        surface = theirs.with_values(tf.where(ids == UNK, raw, self._of(self._pieces, ids)))
        bare = tf.strings.length(tf.strings.regex_replace(raw, r"^\s+", ""))
        tokens = Tokens(text, surface, surface, end.with_values(end.values - bare), end)
        breaks = padded(theirs, tf.strings.regex_full_match(raw, r"(?s).*\n.*"), False)
        return padded(theirs, ids, PAD), tokens, breaks


def _binding_runs(unknown: tf.Tensor, tokens: Tokens) -> tf.Tensor:
    """`run_that_binds` [batch, positions], from which pieces are `unknown`.

    A word is bound from its first unknown piece on: what comes before may start another word too.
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
