"""Turns ids into text that a person would publish, in graph.

Tensors here are [batch, hypotheses, steps] unless a comment says otherwise.
"""

from typing import NamedTuple

import tensorflow as tf

from tfsumm.text.casing import CASINGS, MINOR_WORDS
from tfsumm.text.encoding import CAPITALIZED, Articles, characters, following, padded
from tfsumm.text.sentences import AFTER_AN_ORDINAL, BEFORE_A_NUMBER, NEVER_LAST, OTHER_STOPS
from tfsumm.text.word_splitter import UNSPACED, UNSPACED_SINCE_2, Tokens, WordSplitter

_WIDE = rf"[{UNSPACED}{UNSPACED_SINCE_2}\x{{3000}}-\x{{303F}}\x{{FF00}}-\x{{FF65}}ー]\p{{M}}*"
_CLOSING = r"[.,;:!?%)\]}”’]|\.\.+|(?i:n?['’]t|['’](?:s|re|ve|ll|d|m))"
_OPENING = r"[(\[{“‘„$£€#]"
_JOINING = r"[-‐/]"
_MOST_WORDS = 100_000  # more than any summary has
_ANY_END = f"[.!?{OTHER_STOPS}]"
_LOWER_CASE = r"[\p{Ll}\p{M}]+\.?"
_QUOTES = ('"', "`", "'")


class _OwnGaps(NamedTuple):
    apply: tf.Tensor  # [batch, 1, 1]
    gaps: tf.Tensor  # the spaces and line breaks that the model wrote before each word


def render(
    ids: tf.Tensor,
    lengths: tf.Tensor,
    peaks: tf.Tensor,
    articles: Articles,
    tokens: Tokens,
    spellings: tf.Tensor,
    first_added: int,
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
      first_added: The id of the first word that was added to a trained model's vocabulary.
      casing: [batch] an index into `CASINGS`.
      mode: The tokenizer's mode.

    Returns:
      What `_write_out` returns.
    """
    mask = tf.sequence_mask(lengths, tf.shape(ids)[2])
    # [batch, hypotheses, steps, positions]
    matches = ids[..., None] == articles.ids[:, None, None, :]
    words = _spell(ids, matches, peaks, articles, tokens, spellings, first_added)
    glued = goes_on = tf.zeros_like(mask)
    if mode != "whitespace":
        words = tf.where(_is(words, "``|''"), '"', words)
        # A mark that has no partner in the article either, as in 27" or 1), is as it should be.
        surface = padded(tokens.surface, tokens.surface.values, "")[:, None]
        alone_there = _unpaired(tf.where(_is(surface, "``|''"), '"', surface), surface != "")
        dropped = _unpaired(words, mask) & ~tf.reduce_any(matches & alone_there[:, None], axis=-1)
        glued, goes_on = _spacing(words, matches, peaks, tokens, surface[:, 0])
        mask &= ~dropped
        # The space before a dropped mark passes to the word after it.
        glued &= ~_previous(dropped & ~glued, False) | _is(words, _CLOSING)
    return _write_out(words, mask, glued, goes_on, casing)


def restyle(text: tf.Tensor, casing: tf.Tensor, has_layout: tf.Tensor) -> list[tf.Tensor]:
    """Returns `text` [batch, hypotheses] in its `casing` [batch], and without it.

    A row keeps its line breaks if it `has_layout` [batch], and else gets one sentence a line.
    """
    text = tf.strings.strip(tf.strings.regex_replace(text, " *\n *", "\n"))
    tokens = WordSplitter().split(tf.reshape(text, [-1]), _MOST_WORDS)
    shape = tf.concat([tf.shape(text), [-1]], 0)
    words, start, end = (
        tf.ensure_shape(tf.reshape(padded(part, part.values, filler), shape), [None] * 3)
        for part, filler in ((tokens.surface, ""), (tokens.start, -1), (tokens.end, -2))
    )
    glued = start == _previous(end, -2)
    goes_on = (casing == CASINGS.index("sentence"))[:, None, None] & _is(words, _LOWER_CASE)
    after = tf.maximum(_previous(end, 0), 0)
    whole = tf.broadcast_to(text[..., None], tf.shape(words))
    gaps = tf.strings.substr(whole, after, tf.maximum(start - after, 0))
    layout_gaps = _OwnGaps(has_layout[:, None, None], gaps)
    cased, _, spelled = _write_out(words, start >= 0, glued, goes_on, casing, layout_gaps)
    # References in sentence case were learned as they are, so the text needs nothing.
    is_done = (has_layout & (casing == CASINGS.index("sentence")))[:, None]
    return [tf.where(is_done, text, variant) for variant in (cased, spelled)]


def widths(tokens: tf.Tensor, mode: str) -> tf.Tensor:
    """Returns the characters that each token adds, with the space that it usually has before it."""
    spaces = tf.ones_like(tokens, tf.int32)
    if mode != "whitespace":
        spaces -= tf.cast(_is(tokens, f"{_CLOSING}|{_OPENING}|{_WIDE}"), tf.int32)
        spaces -= 2 * tf.cast(_is(tokens, _JOINING), tf.int32)  # it takes the next one's too
    return characters(tokens) + spaces


def _write_out(
    words: tf.Tensor,
    mask: tf.Tensor,
    glued: tf.Tensor,
    goes_on: tf.Tensor,
    casing: tf.Tensor,
    layout_gaps: _OwnGaps | None = None,
) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """Joins the `mask` `words`, with no space before the `glued` ones, one sentence a line.

    No sentence starts at a word that `goes_on`.

    Returns:
      The summaries [batch, hypotheses] in their `casing` [batch], their words as written, and the
      summaries without that casing.
    """
    casing = casing[:, None, None]
    # A sentence ends at its last mark, or at the quote or bracket that is glued to that mark.
    headline = casing >= CASINGS.index("title")
    ends = _is(words, _ANY_END) & ~(headline & _is(words, "[!?]"))
    abbreviated = _previous(_is(words, rf"\p{{Lu}}|{NEVER_LAST}"), False)  # or an initial
    for before, after in ((BEFORE_A_NUMBER, r"\d.*"), (r"\d\d?", AFTER_AN_ORDINAL)):
        abbreviated |= _previous(_is(words, before), False) & following(_is(words, after))
    ends &= ~(abbreviated & glued & (words == "."))
    ends &= ~(_is(words, "[.!?]") & following(glued & _is(words, r"[\p{L}\p{N}].*")))  # .25
    closers = _is(words, rf"""{_ANY_END}|[)\]"'”’」]""") & glued
    ends |= _previous(ends, False) & closers
    new_line = _previous(ends, False) & ~closers & ~_is(words, _CLOSING) & ~goes_on
    opens = _previous(tf.zeros_like(mask), True) | new_line
    gaps = tf.where(new_line, "\n", tf.where(glued, "", " "))
    if layout_gaps:
        gaps = tf.where(layout_gaps.apply, layout_gaps.gaps, gaps)
        opens |= _is(gaps, r"\n+")
    opens |= _previous(opens & _is(words, rf"""{_OPENING}|["']"""), False)

    def joined(words: tf.Tensor) -> tf.Tensor:
        return tf.strings.strip(tf.strings.reduce_join(tf.where(mask, gaps + words, ""), axis=-1))

    cased = _apply_casing(words, opens, glued, casing)
    return joined(cased), tf.where(mask, cased, ""), joined(words)


def _is(words: tf.Tensor, pattern: str) -> tf.Tensor:
    return tf.strings.regex_full_match(words, pattern)


def _previous(values: tf.Tensor, first: bool | int) -> tf.Tensor:
    """Shifts `values` one step later along the steps axis."""
    return tf.concat([tf.fill(tf.shape(values[:, :, :1]), first), values[:, :, :-1]], axis=2)


def _after_its_neighbour(matches: tf.Tensor) -> tf.Tensor:
    """Keeps the `matches` where the previous token matches the previous position too."""
    return matches & tf.pad(_previous(matches, False)[..., :-1], [[0, 0]] * 3 + [[1, 0]])


def _spell(
    ids: tf.Tensor,
    matches: tf.Tensor,
    peaks: tf.Tensor,
    articles: Articles,
    tokens: Tokens,
    spellings: tf.Tensor,
    first_added: int,
) -> tf.Tensor:
    """Returns each token as its article writes it, or else as articles usually do."""
    known = ids < tf.size(spellings)
    usual = tf.gather(spellings, tf.where(known, ids, 0))
    # A capital that opens a sentence says nothing about the word, so other places come first.
    doubtful = ((articles.kinds == CAPITALIZED) & articles.opens)[:, None, None]
    surface = padded(tokens.surface, tokens.surface.values, "")
    # Within a copied phrase, as after a quote mark, the capital is copied too.
    in_phrase = _after_its_neighbour(matches)
    starts = tf.pad(_is(surface, _ANY_END)[:, :-1], [[0, 0], [1, 0]])[:, None, None]
    sure = matches & (~doubtful | (in_phrase & ~starts))
    attended = peaks[..., None] == tf.range(tf.shape(surface)[1])
    merit = tf.add_n(
        [n * tf.cast(x, tf.int32) for n, x in ((4, sure), (2, in_phrase), (1, attended))]
    )
    position = tf.argmax(tf.where(matches, 1 + merit, 0), axis=-1, output_type=tf.int32)
    # An added word is spelled as it was while it was unknown, so that no older style changes.
    trusted = tf.reduce_any(sure | (matches & (ids >= first_added)[..., None]), axis=-1)
    return tf.where(trusted, tf.gather(surface, position, batch_dims=1), usual)


def _count(marks: tf.Tensor, reverse: bool = False) -> tf.Tensor:
    return tf.cumsum(tf.cast(marks, tf.int32), axis=2, reverse=reverse)


def _unpaired(words: tf.Tensor, mask: tf.Tensor) -> tf.Tensor:
    """Finds the quote marks and brackets whose partner the summary did not copy."""
    quote = _is(words, '["“”„]') & mask
    odd_one = quote & (_count(quote) % 2 == 1) & (_count(quote, reverse=True) == 1)
    opening, closing = (words == "(") & mask, (words == ")") & mask
    never_opened = closing & (_count(opening) == 0)
    never_closed = opening & (_count(closing, reverse=True) == 0)
    return odd_one | never_opened | never_closed


def _spacing(
    words: tf.Tensor, matches: tf.Tensor, peaks: tf.Tensor, tokens: Tokens, surface: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns whether a token has no space before it, and whether its article starts no sentence
    there.
    """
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
    touches = tf.pad((start[:, 1:] == end[:, :-1]) & (start[:, 1:] > 0), [[0, 0], [1, 0]])
    leads = ~touches & tf.pad(touches[:, 1:], [[0, 0], [0, 1]])  # as the stop in .25 does
    marks = _is(surface, "[.,]") & ~leads
    spaced, tight = (tf.reduce_sum(tf.cast(marks & t, tf.int32), 1) for t in (~touches, touches))
    pretokenized = (spaced > tight)[:, None, None]
    keeps_hyphens = tf.reduce_any((surface == "-") & touches, axis=1)[:, None, None]
    at_dash = (words == "-") | _previous(words == "-", False)
    reliable = ~pretokenized | (keeps_hyphens & at_dash)

    pair = _after_its_neighbour(matches)
    # A stop that leads a word there is the same stop only if that word follows here.
    word_follows = tf.pad(pair[:, :, 1:, 1:], [[0, 0], [0, 0], [0, 1], [0, 1]])
    pair &= word_follows | ~(leads & _is(surface, "[.,;:!?]"))[:, None, None]
    attended = pair & (peaks[..., None] == tf.range(tf.shape(surface)[1]))
    pair = tf.where(tf.reduce_any(attended, axis=-1, keepdims=True), attended, pair)

    def there(positions: tf.Tensor) -> tf.Tensor:
        return tf.reduce_any(pair & positions[:, None, None], axis=-1)

    follows_article = tf.reduce_any(pair, axis=-1) & reliable
    negation = _is(words, "n") & following(_is(words, "['’]t"))  # ca n't
    glued = there(touches) | (~follows_article & (by_rule | negation))
    is_cased = tf.reduce_any(_is(surface, r"\p{Lu}.*"), axis=1, keepdims=True)
    return glued, follows_article & there(is_cased & _is(surface, _LOWER_CASE))


def _apply_casing(
    words: tf.Tensor, opens: tf.Tensor, glued: tf.Tensor, casing: tf.Tensor
) -> tf.Tensor:
    head = tf.strings.upper(tf.strings.regex_replace(words, "^(.).*", r"\1"), encoding="utf-8")
    capitalized = head + tf.strings.regex_replace(words, "^.(.*)", r"\1")
    # Names such as mBERT, tf.data and max_size keep their form.
    lower_case = _is(words, _LOWER_CASE)
    inside_word = glued & _previous(_is(words, r".*[\p{L}'’]"), False)
    after_colon = _previous(_is(words, "[:?!]"), False)
    in_title = (after_colon | ~_is(words, MINOR_WORDS)) & ~inside_word
    raised = opens & (casing > CASINGS.index("plain"))
    raised |= in_title & (casing == CASINGS.index("title"))
    words = tf.where(raised & lower_case, capitalized, words)
    upper = tf.strings.upper(words, encoding="utf-8")
    words = tf.where(casing == CASINGS.index("lower"), tf.strings.lower(words, "utf-8"), words)
    return tf.where(casing == CASINGS.index("capitals"), upper, words)
