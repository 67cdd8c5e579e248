"""Implements what the subword tokenizers of all pre-trained families share.

A run of characters that no token has is given an id of its article's own, and can be copied. A
token's `Articles.kinds` is 0, unless `_unspelled_runs` or `windows` gives it another.
"""

import abc
import collections
import hashlib
from typing import Any

import regex
import tensorflow as tf
import tensorflow_text

from tfsumm.model.base.tokenizer import Tokenizer, Words, Written
from tfsumm.model.compute import wide
from tfsumm.model.cues import RUNS
from tfsumm.model.pretrained import windows
from tfsumm.model.pretrained.architecture import ArchitectureConfig
from tfsumm.options.model import ModelOptions
from tfsumm.text import encoding, rendering, speaker_aliases, speakers, spelling, word_splitter
from tfsumm.text.encoding import Articles, Reading, Summaries, following, padded, previous
from tfsumm.text.layout import LINE_BREAKS, MOST_SYMBOLS
from tfsumm.text.sentences import NEVER_LAST
from tfsumm.text.vocabulary import PAD, START, STOP, UNK
from tfsumm.text.word_splitter import Tokens, WordSplitter

_SHORTEST_USUAL = 4  # shorter tokens are mostly parts of words: "Th" says nothing about "4th"
_NOT_IN_A_WORD = regex.compile(r"[^\p{L}\p{M}\p{N}]")
_BREAK = "\ue000"  # no token has it, so it stands for a line break while a summary is split
_MASKS = 100  # T5's spare ids, of which the last was used most
_MIN_LETTERS_PER_SUBWORD, _MOST_UNKNOWN = 3.0, 0.03  # in English words, a token has about 5
_FEWEST_WORDS = 20  # fewer may be names, and tell no language
_HASH_PRIME = 2**31 - 1


def splitter_for(model: bytes) -> Any:
    """Builds the splitter, named by its vocabulary, because `tf.saved_model.load` merges two of one
    name.

    An export's checker would then read with its summarizer's tokens, or the other way round.
    """
    name = f"pieces_{hashlib.sha256(model).hexdigest()[:16]}"
    return tensorflow_text.SentencepieceTokenizer(model, name=name)


class SubwordTokenizer(Tokenizer):
    keeps_line_breaks = False  # whether its tokens can spell one
    normalizes = True  # whether its tokenizer changes some characters before it splits

    def __init__(
        self,
        architecture: ArchitectureConfig,
        options: ModelOptions,
        splitter: Any,
        texts: list[bytes],
    ) -> None:
        """`texts` are the bytes that each subword token writes, by the checkpoint's ids."""
        super().__init__()
        self.size, self._options, self.splitter = architecture.rows, options, splitter
        our_ids = architecture.our_ids()
        self.our_ids = tf.constant(our_ids)
        # The last entry stands for any of an article's own ids.
        written = [b""] * (self.size + 1)
        for ours, text in zip(our_ids, texts, strict=False):
            written[ours] = text if ours > STOP else b""
        self._texts = tf.constant(written)
        subwords = [text.decode(errors="replace") for text in written]
        self.listed = frozenset(subword.strip().lower() for subword in subwords)
        indices = {name: index for index, name in enumerate(speaker_aliases.NAMES)}
        bare = enumerate(map(str.strip, subwords))
        self.alias_ids = tuple((n, indices[subword]) for n, subword in bare if subword in indices)
        self.full_stop = subwords.index(".") if "." in subwords else UNK
        self._starts_word = tf.constant([subword[:1].isspace() for subword in subwords])
        # The reward knows a word by its letters in any case, and part of a character by its id.
        letters = (_NOT_IN_A_WORD.sub(" ", subword.lower()) for subword in subwords)
        plain = [f"u{n}" if "\ufffd" in subwords[n] else letter for n, letter in enumerate(letters)]
        self._plain = tf.constant(plain)
        # A word that has a token with capitals and none without is a name.
        words = [
            subword[1:] for subword in subwords if subword[:1] == " " and subword[_SHORTEST_USUAL:]
        ]
        usual = {word.lower(): word for word in reversed(words)}
        usual = {"": ""} | {lower: usual[lower] for lower in sorted(usual.keys() - set(words))}
        entries = tf.lookup.KeyValueTensorInitializer(list(usual), list(usual.values()))
        self._names = tf.lookup.StaticHashTable(entries, default_value="")
        self._slash = subwords.index("/") if "/" in subwords else UNK
        self.spare_ids = (
            () if self.keeps_line_breaks else _spare_ids(written[: architecture.vocab_size + 1])
        )
        slots = {number: slot for slot, number in enumerate(self.spare_ids)}
        self._slots = tf.constant([slots.get(number, -1) for number in range(len(subwords))])
        breaks = self.spare_ids[: len(LINE_BREAKS)]
        self._is_break = tf.constant([n in breaks or "\n" in p for n, p in enumerate(subwords)])

        def matching(pattern: str) -> tf.Tensor:
            return tf.constant(list(map(bool, map(regex.compile(pattern).fullmatch, subwords))))

        self._is_stop = matching(r""".*[.!?。！？]["'”’)\]]*""")
        self._is_closer = matching(r"""["'”’)\]]+""")
        self._is_abbreviation = matching(rf" ?(\p{{Lu}}|{NEVER_LAST})")
        self._is_number = matching(r" ?\d{1,2}\.?")
        opening = () if architecture.opening_id is None else (our_ids[architecture.opening_id],)
        task = self._split(tf.constant([architecture.prefix.rstrip()]), 99)[0][0]
        self.prefix = (*opening, *(int(subword) for subword in task if subword != PAD))
        self.never_written = (UNK, PAD, START, *opening)
        self.bos_id = None if architecture.bos_id is None else our_ids[architecture.bos_id]
        room = (
            architecture.positions - len(self.prefix) - 1
            if architecture.positions
            else options.max_enc_steps
        )
        self._window = min(options.max_enc_steps, room)
        self.most_tokens = max(windows.MOST_TOKENS, self._window)

    @abc.abstractmethod
    def tokenize(self, text: tf.Tensor) -> list[tf.RaggedTensor]:
        """Returns the checkpoint's ids of `text` [batch], and the bytes at which each starts and
        ends.
        """

    def texts_of(self, ids: tf.Tensor) -> tf.Tensor:
        return self._of(self._texts, ids)

    def fitted_prompts(
        self, article: tf.Tensor, prompt: tf.Tensor, in_windows: tf.Tensor
    ) -> tf.Tensor:
        limit = tf.where(in_windows, self.most_tokens, self._window)

        def cut() -> tf.Tensor:
            count, limits = tf.size(prompt), tf.tile(limit, [2])
            texts = word_splitter.readable_start(tf.concat([prompt, article], 0), limits)
            (ends,) = word_splitter.first_of_each(limits, self.tokenize(texts)[2])
            sizes = ends.row_lengths()
            # Two more tokens are left, for the line break and for the cut through a word.
            room = tf.maximum(limit - sizes[count:] - 2, limit // 2)
            ends = tf.cast(padded(ends, ends.values, 0)[:count], tf.int32)  # [batch, tokens]
            kept = tf.reduce_max(tf.where(tf.sequence_mask(room, tf.shape(ends)[1]), ends, 0), 1)
            shortened = word_splitter.valid_start(texts[:count], kept)
            return tf.where(sizes[:count] > room, shortened, prompt)

        return tf.cond(tf.reduce_any(tf.strings.length(prompt) > limit // 2), cut, lambda: prompt)

    def articles(self, text: tf.Tensor, reading: Reading | None = None) -> tuple[Articles, Tokens]:
        window = self._window
        limit = tf.where(reading.in_windows, self.most_tokens, window) if reading else window
        ids, tokens, opens_line = self._split(text, limit)
        kinds, lengths = _unspelled_runs(ids, tokens), tf.maximum(tokens.words.row_lengths(), 1)
        if reading:
            # A line break that ends the prompt is part of it, and a token that follows one is not.
            ends = padded(tokens.end, tokens.end.values, tf.int32.max)
            in_prompt = ends <= reading.prompt_bytes[:, None]
            prompts = tf.reduce_sum(tf.cast(in_prompt, tf.int32), axis=1)
            prompts = tf.minimum(prompts, tf.minimum(lengths - 1, self._window // 2))
            starts_word = self._of(self._starts_word, ids)
            opens = opens_line | (starts_word & previous(self._ends_sentence(ids)))
            merits = tf.where(opens, 2, tf.cast(starts_word, tf.int32))
            merits += tf.cast(_opens_turn(tokens, opens), tf.int32)
            starts_window = windows.starts(merits, prompts, lengths, self._window)
            kinds = tf.where(starts_window, windows.STARTS_WINDOW, kinds)
            kinds = tf.where(tf.sequence_mask(prompts, tf.shape(ids)[1]), windows.IN_PROMPT, kinds)
        ids = encoding.with_own_ids(ids, tokens.words, self.size)
        return Articles(ids, encoding.tags_of(kinds, opens_line), lengths), tokens

    def summaries(
        self,
        text: tf.Tensor,
        articles: Articles,
        tokens: Tokens,
        casing: tf.Tensor,
        symbols: tf.Tensor | None = None,
    ) -> Summaries:
        limit, symbols = self._options.max_dec_steps, _or_none(symbols, text)
        text, has_layout = word_splitter.readable_start(text, limit), symbols[:, 0] != ""
        text = tf.where(has_layout, text, WordSplitter().end_lines(text, "."))
        text = spelling.respell(text, tokens.text, casing, self._usual)
        if self.spare_ids:
            text = tf.where(has_layout, _with_marked_breaks(text), text)
        ids, summary_words, _ = self._split(text, limit)
        if self.spare_ids:
            runs = padded(
                summary_words.words,
                tf.strings.regex_replace(summary_words.words.values, _BREAK, "\n"),
                "",
            )
            is_symbol = runs[..., None] == symbols[:, None, : len(self.spare_ids)]
            is_symbol &= (runs != "")[..., None]
            spare = tf.reduce_max(tf.where(is_symbol, self.spare_ids, UNK), 2)
            ids = tf.where(ids == UNK, spare, ids)
        ids = encoding.with_copied_ids(ids, summary_words.words, articles, tokens.words)
        return encoding.ended(ids, summary_words.words, limit)

    def symbols_for(self, summaries: list[str], known: tuple[str, ...]) -> tuple[str, ...]:
        if len(self.spare_ids) < len(LINE_BREAKS):
            return LINE_BREAKS * self.keeps_line_breaks
        ids, tokens, _ = self._split(tf.constant(summaries), self._options.max_dec_steps)
        runs = padded(tokens.words, tokens.words.values, "")[ids == UNK].numpy()
        # Marks alone, as letters would put a part of some reference's word into an export.
        texts = (run.decode() for run in runs)
        marks = (text for text in texts if regex.fullmatch(r"[\p{P}\p{S}]{1,3}", text))
        common = [mark for mark, _ in collections.Counter(marks).most_common()]
        return tuple(dict.fromkeys([*LINE_BREAKS, *known, *common]))[: len(self.spare_ids)]

    def fits_language(self, texts: list[str]) -> bool:
        words = regex.findall(r"[\p{L}\p{M}]{4,}", " ".join(text[:1000] for text in texts))[:5000]
        ids, tokens, _ = self._split(tf.constant([" ".join(words).lower()]), 10**5)
        subwords = tokens.words.values
        unknown = encoding.characters(subwords)[ids[0, : len(subwords)] == UNK]
        letters = sum(map(len, words))
        is_spelled = int(tf.reduce_sum(unknown)) <= _MOST_UNKNOWN * letters
        has_long_subwords = letters >= _MIN_LETTERS_PER_SUBWORD * ids.shape[1]
        return is_spelled and (len(words) < _FEWEST_WORDS or has_long_subwords)

    def sentence_ends(self, ids: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        breaks = self._of(self._is_break, ids)
        at_gap = following(self._of(self._starts_word, ids) | breaks)
        # A stop among a line's first two tokens follows a list's number.
        opens = previous(breaks) | (tf.range(tf.shape(ids)[2]) == 0)
        is_number = self._of(self._is_number, ids)
        numbers_item = (opens & is_number) | previous(opens & is_number)
        return self._ends_sentence(ids) & at_gap & ~numbers_item, breaks

    def _ends_sentence(self, ids: tf.Tensor) -> tf.Tensor:
        stops = self._of(self._is_stop, ids) & ~previous(self._of(self._is_abbreviation, ids))
        return stops | (previous(stops) & self._of(self._is_closer, ids))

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
        symbols, slots = _or_none(symbols, casing), self._of(self._slots, ids)
        holds = ids[..., None] == articles.ids[:, None, None, :]
        first = tf.argmax(tf.cast(holds, tf.int32), axis=-1, output_type=tf.int32)
        copied = tf.gather(padded(tokens.surface, tokens.surface.values, ""), first, batch_dims=1)
        subwords = tf.where(ids < self.size, self.texts_of(ids), copied)
        subwords = tf.where(
            slots < 0, subwords, tf.gather(symbols, tf.maximum(slots, 0), batch_dims=1)
        )
        subwords = tf.where(tf.sequence_mask(lengths, tf.shape(ids)[2]), subwords, "")
        # A token can be part of a character, and a summary can end inside one.
        joined = tf.strings.reduce_join(subwords, 2)
        joined = tf.strings.unicode_transcode(joined, "UTF-8", "UTF-8", errors="ignore")
        shown = tf.strings.unicode_transcode(subwords, "UTF-8", "UTF-8", errors="replace")
        if self.normalizes:
            joined = spelling.as_in_article(joined, tokens.text, self._normalized)
        text, spelled = rendering.restyle(joined, casing, symbols[:, 0] != "")
        return Written(text, tf.strings.strip(shown), spelled)

    def words(self, ids: tf.Tensor, articles: Articles) -> Words:
        subwords = tf.where(ids < self.size, self._of(self._plain, ids), "u" + tf.as_string(ids))
        joined = tf.reshape(tf.strings.reduce_join(subwords, axis=2), [-1])
        words = word_splitter.split_by(joined, " +")[0]
        # Below zero, so that no key is taken for an id.
        keys = -10 - tf.cast(tf.strings.to_hash_bucket_fast(words.values, 2**30), tf.int32)
        keys = tf.reshape(padded(words, keys, PAD), tf.concat([tf.shape(ids)[:2], [-1]], 0))
        keys = tf.ensure_shape(keys, [None] * 3)
        return Words(keys, keys != PAD)

    def widths(self, articles: Articles, tokens: Tokens) -> tf.Tensor:
        token_widths = padded(tokens.surface, encoding.characters(tokens.surface.values), 0)
        return encoding.by_id(encoding.characters(self._texts[:-1]), token_widths, articles)

    def word_starts(self, ids: tf.Tensor) -> tf.Tensor:
        return self._of(self._starts_word, ids) | (tf.range(tf.shape(ids)[2]) == 0)

    def word_history(self, ids: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        shape, starts = tf.shape(ids), self.word_starts(ids)
        later_words = tf.cumsum(wide(starts), axis=2, exclusive=True, reverse=True)
        ends = tf.reshape(tf.range(1, shape[0] * shape[1] + 1), [shape[0], shape[1], 1]) * shape[2]
        slots = wide(ends - 1) - later_words

        def by_word(values: tf.Tensor) -> tf.Tensor:
            exact = tf.cast(values, tf.float64)  # a GPU cannot sum segments of int64
            return wide(tf.reshape(tf.math.unsorted_segment_sum(exact, slots, tf.size(ids)), shape))

        scrambled = wide(ids != PAD) * (tf.square(ids * 7919 + 12345) % _HASH_PRIME)
        keys = by_word(scrambled) % _HASH_PRIME
        first = by_word((ids + 1) * wide(starts)) - 1
        return tf.where(first < 0, first, keys), first

    def _of(self, table: tf.Tensor, ids: tf.Tensor) -> tf.Tensor:
        return tf.gather(table, tf.minimum(ids, self.size))

    def _normalized(self, words: tf.Tensor) -> tf.Tensor:
        """Returns `words` as the tokenizer's normalizer spells them."""
        subwords = self._split(words, 64)[1].words
        owners = subwords.value_rowids()
        joined = tf.strings.unsorted_segment_join(subwords.values, owners, tf.size(words))
        return tf.strings.strip(joined)

    def _usual(self, words: tf.Tensor) -> tf.Tensor:
        name = self._names.lookup(words)
        return tf.where(name == "", words, name)

    def _split(self, text: tf.Tensor, limit: Any) -> tuple[tf.Tensor, Tokens, tf.Tensor]:
        """Returns the first `limit` ids [batch, positions], their tokens, and which of them open a
        line.
        """
        text = word_splitter.readable_start(text, limit)
        subwords = self.tokenize(text)
        theirs, start, end = (
            tf.cast(x, tf.int32) for x in word_splitter.first_of_each(limit, *subwords)
        )
        ids = tf.gather(self.our_ids, theirs.values)
        whole = tf.gather(text, theirs.value_rowids())
        raw = tf.strings.substr(whole, start.values, end.values - start.values)
        # The normalizer spells ½ with a fraction's slash, which no token has.
        ids = tf.where((ids == UNK) & ((raw == "") | (raw == "⁄")), self._slash, ids)
        surface = theirs.with_values(tf.where(ids == UNK, raw, self.texts_of(ids)))
        bare = tf.strings.length(tf.strings.regex_replace(raw, r"^\s+", ""))
        tokens = Tokens(text, surface, surface, end.with_values(end.values - bare), end)
        breaks = padded(theirs, tf.strings.regex_full_match(raw, r"(?s).*\n.*"), False)
        return padded(theirs, ids, PAD), tokens, breaks


def _spare_ids(texts: list[bytes]) -> tuple[int, ...]:
    """Ids that write nothing, to stand for a style's symbols."""
    spare = [number for number, text in enumerate(texts) if not text and number > STOP]
    return tuple(reversed(spare[:_MASKS]))[:MOST_SYMBOLS]


def _opens_turn(tokens: Tokens, opens: tf.Tensor) -> tf.Tensor:
    """Returns which of the tokens that `opens` [batch, positions] a line or a sentence open a turn
    too.
    """
    starts = padded(tokens.start, tokens.start.values, 0)
    # One string is broadcast over its places, and not copied for each.
    sizes = tf.where(opens, speakers.OPENING_BYTES, 0)
    return speakers.of_turns(tf.strings.substr(tokens.text[:, None], starts, sizes)) != ""


def _or_none(symbols: tf.Tensor | None, rows: tf.Tensor) -> tf.Tensor:
    return tf.fill([tf.size(rows), MOST_SYMBOLS], "") if symbols is None else symbols


def _with_marked_breaks(text: tf.Tensor) -> tf.Tensor:
    text = tf.strings.regex_replace(text, r"[ \t]*\n\s*\n\s*", f"{_BREAK}{_BREAK} ")
    text = tf.strings.regex_replace(text, r"[ \t]*\n\s*", f"{_BREAK} ")
    # After a character that may be unknown too, the two would be one run.
    return tf.strings.regex_replace(text, rf"([^\w.,:;!?)%{_BREAK}]){_BREAK}", rf"\1 {_BREAK}")


def _unspelled_runs(ids: tf.Tensor, tokens: Tokens) -> tf.Tensor:
    """For a token inside a word with unknown characters, counts the word's tokens that come before
    it.

    Otherwise 0. The result is [batch, positions]. It holds from the word's first unknown token on,
    as what comes before that may start another word too.
    """

    unknown = ids == UNK

    def matches(pattern: str) -> tf.Tensor:
        is_match = tf.strings.regex_full_match(tokens.words.values, pattern)
        return padded(tokens.words, is_match, False)

    # A word may start with a token that is only its space. Without that token, the "a" that ends
    # one word would be taken for the "a" that starts "años".
    wordlike = unknown | matches(r".*[\p{L}\p{M}\p{N}]") | (matches(" ") & ~following(unknown))
    follows_word = tf.pad(wordlike[:, :-1], [[0, 0], [1, 0]])
    continues = follows_word & (unknown | matches(r"[\p{L}\p{M}\p{N}]+"))
    flat = tf.reshape(continues, [-1])
    word, indices = tf.cumsum(tf.cast(~flat, tf.int32)) - 1, tf.range(tf.size(flat))

    def first_in_word(chosen: tf.Tensor) -> tf.Tensor:
        marked = tf.where(chosen, indices, tf.size(flat))
        return tf.gather(tf.math.unsorted_segment_min(marked, word, tf.size(flat)), word)

    first, first_unknown = first_in_word(~flat), first_in_word(tf.reshape(unknown, [-1]))
    # An unknown token holds no space, so the token before it tells whether it starts a word.
    runs = tf.minimum(indices - first + tf.cast(first == first_unknown, tf.int32), RUNS - 1)
    bound = flat & (indices >= first_unknown)
    runs = tf.reshape(tf.where(bound, runs, 0), tf.shape(unknown))
    is_first_unknown = tf.reshape(indices == first_unknown, tf.shape(unknown))
    return tf.where(is_first_unknown & _has_other_continuation(ids, runs), 0, runs)


def _has_other_continuation(ids: tf.Tensor, runs: tf.Tensor) -> tf.Tensor:
    """Returns whether the `runs` of tokens before each of `ids` also lead to another token in its
    article.
    """
    before, context, has_other = (
        wide(ids),
        tf.zeros_like(ids, tf.int64),
        tf.zeros_like(ids, tf.bool),
    )
    for run in range(1, RUNS):
        before = previous(before)
        context = (context * 1_000_003 + before) % _HASH_PRIME
        whole = (context * 1_000_003 + wide(ids)) % _HASH_PRIME
        counts = [encoding.word_groups(tensor)[1] for tensor in (context, whole)]
        has_other |= (runs == run) & (counts[0] > counts[1])
    return has_other
