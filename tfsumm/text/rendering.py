"""Ids -> text that a person would publish, in graph.

Tensors here are [batch, hypotheses, steps] unless a comment says otherwise.
"""

import tensorflow as tf

from tfsumm.text.casing import CASINGS, MINOR_WORDS
from tfsumm.text.encoding import CAPITALIZED, Articles, padded
from tfsumm.text.tokenizer import SENTENCE_END, UNSPACED, Tokenizer, Tokens

_WIDE = rf"[{UNSPACED}\x{{3000}}-\x{{303F}}\x{{FF00}}-\x{{FF65}}ー]\p{{M}}*"
_CLOSING = r"[.,;:!?%)\]}”’]|\.\.+|['’](?i:s|t|re|ve|ll|d|m)"
_OPENING = r"[(\[{“‘$£€#]"
_JOINING = r"[-‐/]"
_MOST_WORDS = 100_000  # more than any summary has
_QUOTES = ('"', "`", "'")


def render(
    ids: tf.Tensor,
    lengths: tf.Tensor,
    peaks: tf.Tensor,
    articles: Articles,
    tokens: Tokens,
    spellings: tf.Tensor,
    casing: tf.Tensor,
    mode: str,
) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """Writes out summaries.

    Args:
      ids: The summaries' tokens.
      lengths: [batch, hypotheses] tokens before STOP.
      peaks: The article position that each token attended to most.
      articles: The encoded articles.
      tokens: Their tokens.
      spellings: [vocabulary] the usual spelling of each word.
      casing: [batch] an index into `CASINGS`.
      mode: The tokenizer's mode.

    Returns:
      What `_write_out` returns.
    """
    real = tf.sequence_mask(lengths, tf.shape(ids)[2])
    matches = (
        ids[..., None] == articles.ids[:, None, None, :]
    )  # [batch, hypotheses, steps, positions]
    words = _spell(ids, matches, peaks, articles, tokens, spellings)
    if mode == "whitespace":
        glued = tf.zeros_like(real)
    else:
        words = tf.where(_is(words, "``|''"), '"', words)
        dropped, glued = _unpaired(words, real), _glued(words, matches, tokens)
        real &= ~dropped
        # The space before a dropped mark passes to the word after it.
        glued &= ~_previous(dropped & ~glued, False) | _is(words, _CLOSING)
    return _write_out(words, real, glued, casing)


def restyle(text: tf.Tensor, casing: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """`text` [batch, hypotheses] one sentence a line: in its `casing` [batch], and without it."""
    tokens = Tokenizer().split(tf.reshape(text, [-1]), _MOST_WORDS)
    shape = tf.concat([tf.shape(text), [-1]], 0)
    words, start, end = (
        tf.ensure_shape(tf.reshape(padded(part, part.values, filler), shape), [None] * 3)
        for part, filler in ((tokens.surface, ""), (tokens.start, -1), (tokens.end, -2))
    )
    cased, _, spelled = _write_out(words, start >= 0, start == _previous(end, -2), casing)
    return cased, spelled


def _write_out(
    words: tf.Tensor, real: tf.Tensor, glued: tf.Tensor, casing: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """Joins the `real` `words`, with no space before the `glued` ones, one sentence a line.

    Returns:
      The summaries [batch, hypotheses] in their `casing` [batch], their words as written, and the
      summaries without that casing.
    """
    casing = casing[:, None, None]
    # A sentence ends at its last mark, or at the quote or bracket that is glued to that mark.
    headline = casing >= CASINGS.index("title")
    ends = _is(words, SENTENCE_END) & ~(headline & _is(words, "[!?]"))
    ends &= ~_previous(_is(words, r"\p{Lu}"), False) | ~glued  # an initial
    closers = _is(words, rf"""{SENTENCE_END}|[)\]"'”’」]""") & glued
    ends |= _previous(ends, False) & closers
    new_line = _previous(ends, False) & ~closers & ~_is(words, _CLOSING)
    opens = _previous(tf.zeros_like(real), True) | new_line
    opens |= _previous(opens & _is(words, rf"""{_OPENING}|["']"""), False)

    gaps = tf.where(new_line, "\n", tf.where(glued, "", " "))

    def joined(words: tf.Tensor) -> tf.Tensor:
        return tf.strings.strip(tf.strings.reduce_join(tf.where(real, gaps + words, ""), axis=-1))

    cased = _apply_casing(words, opens, glued, casing)
    return joined(cased), tf.where(real, cased, ""), joined(words)


def _is(words: tf.Tensor, pattern: str) -> tf.Tensor:
    return tf.strings.regex_full_match(words, pattern)


def _previous(values: tf.Tensor, first: bool | int) -> tf.Tensor:
    """`values` one step later, along the steps axis."""
    return tf.concat([tf.fill(tf.shape(values[:, :, :1]), first), values[:, :, :-1]], axis=2)


def _spell(
    ids: tf.Tensor,
    matches: tf.Tensor,
    peaks: tf.Tensor,
    articles: Articles,
    tokens: Tokens,
    spellings: tf.Tensor,
) -> tf.Tensor:
    """Each token as its article writes it, or else as articles usually do."""
    known = ids < tf.size(spellings)
    usual = tf.gather(spellings, tf.where(known, ids, 0))
    # A capital that opens a sentence says nothing about the word, so other places come first.
    doubtful = articles.shapes == 2 * CAPITALIZED + 1  # [batch, positions]
    attended = peaks[..., None] == tf.range(tf.shape(doubtful)[1])
    merit = tf.where(doubtful, 1, 3)[:, None, None, :] + tf.cast(attended, tf.int32)
    position = tf.argmax(tf.where(matches, merit, 0), axis=-1, output_type=tf.int32)
    surface = padded(tokens.surface, tokens.surface.values, "")
    written = tf.gather(surface, position, batch_dims=1)
    trusted = ~known | ~tf.gather(doubtful, position, batch_dims=1)
    return tf.where(tf.reduce_any(matches, axis=-1) & trusted, written, usual)


def _count(marks: tf.Tensor, reverse: bool = False) -> tf.Tensor:
    return tf.cumsum(tf.cast(marks, tf.int32), axis=2, reverse=reverse)


def _unpaired(words: tf.Tensor, real: tf.Tensor) -> tf.Tensor:
    """Quote marks and brackets whose partner the summary left behind in the article."""
    quote = _is(words, '["“”]') & real
    odd_one = quote & (_count(quote) % 2 == 1) & (_count(quote, reverse=True) == 1)
    opening, closing = (words == "(") & real, (words == ")") & real
    never_opened = closing & (_count(opening) == 0)
    never_closed = opening & (_count(closing, reverse=True) == 0)
    return odd_one | never_opened | never_closed


def _glued(words: tf.Tensor, matches: tf.Tensor, tokens: Tokens) -> tf.Tensor:
    """Whether a token follows the one before with no space."""
    joins_left, joins_right = _is(words, _CLOSING), _is(words, _OPENING)
    for mark in _QUOTES:
        quote = words == mark
        closes = _count(quote) % 2 == 0
        if mark == "'":  # on its own it is a possessive: the players' union
            closes |= _count(quote, reverse=True) == 1
        joins_left |= quote & closes
        joins_right |= quote & ~closes
    either_side = _is(words, f"{_JOINING}|{_WIDE}")
    by_rule = joins_left | either_side | _previous(joins_right | either_side, False)

    # Where the article has the same two tokens side by side, its spacing wins. Pre-tokenized
    # articles space every mark, so theirs says nothing, unless it tells a hyphen from a dash.
    start, end = (padded(part, part.values, -1) for part in (tokens.start, tokens.end))
    touches = (start[:, 1:] == end[:, :-1]) & (start[:, 1:] > 0)  # [batch, positions - 1]
    marks = padded(tokens.words, _is(tokens.words.values, "[.,]"), False)[:, 1:]
    spaced, tight = (tf.reduce_sum(tf.cast(marks & t, tf.int32), 1) for t in (~touches, touches))
    pretokenized = (spaced > tight)[:, None, None]
    hyphens = padded(tokens.words, tokens.words.values == "-", False)[:, 1:]
    keeps_hyphens = tf.reduce_any(hyphens & touches, axis=1)[:, None, None]
    at_dash = (words == "-") | _previous(words == "-", False)
    reliable = ~pretokenized | (keeps_hyphens & at_dash)
    pair = _previous(matches, False)[..., :-1] & matches[..., 1:]
    glued_there = tf.reduce_any(pair & touches[:, None, None, :], axis=-1)
    follows_article = tf.reduce_any(pair, axis=-1) & reliable & ~_is(words, "[.,;:!?]")
    negation = _is(words, "n") & tf.roll(_is(words, "['’]t"), -1, axis=2)  # ca n't
    return tf.where(follows_article, glued_there, by_rule | glued_there | negation)


def _apply_casing(
    words: tf.Tensor, opens: tf.Tensor, glued: tf.Tensor, casing: tf.Tensor
) -> tf.Tensor:
    head = tf.strings.upper(tf.strings.regex_replace(words, "^(.).*", r"\1"), encoding="utf-8")
    capitalized = head + tf.strings.regex_replace(words, "^.(.*)", r"\1")
    # Names such as mBERT, tf.data and max_size keep their form.
    lower_case = _is(words, r"[\p{Ll}\p{M}]+\.?")
    inside_word = glued & _previous(_is(words, r".*[\p{L}'’]"), False)
    after_colon = _previous(_is(words, "[:?!]"), False)
    in_title = (after_colon | ~_is(words, MINOR_WORDS)) & ~inside_word
    raised = (opens & (casing > CASINGS.index("plain"))) | (
        in_title & (casing == CASINGS.index("title"))
    )
    words = tf.where(raised & lower_case, capitalized, words)
    upper = tf.strings.upper(words, encoding="utf-8")
    words = tf.where(casing == CASINGS.index("lower"), tf.strings.lower(words, "utf-8"), words)
    return tf.where(casing == CASINGS.index("capitals"), upper, words)
