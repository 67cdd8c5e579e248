"""Summarizes passage by passage. In graph, as both Python and the export run it.

document -> passages -> the usual stages, once for each -> gathering -> a summary and its sources
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import tensorflow as tf

from tfsumm.decoding import outputs
from tfsumm.decoding.merging import Results
from tfsumm.decoding.ranking import gathering, risk
from tfsumm.decoding.reading import passages
from tfsumm.decoding.reading.passages import Passages
from tfsumm.decoding.request import Format, Request
from tfsumm.text import speaker_aliases, spelling
from tfsumm.text.encoding import padded
from tfsumm.text.outline import letters

MOST_BEAM = 2  # a passage is short, and a wider beam only costs time
_PASSAGES_TOGETHER = 16

Search = Callable[[Request], Results]


class _Drafts(NamedTuple):
    """The summary of each passage. Each field is [passages, ...]."""

    summary: tf.Tensor
    score: tf.Tensor
    cut: tf.Tensor
    signs: tf.Tensor  # [passages, signs]
    tokens: tf.Tensor  # [passages, most steps]
    p_gen: tf.Tensor  # the same


def trace() -> None:
    """Traces the shared functions early, so that concurrent threads do not each do it."""
    passages.cutter(), gathering.splitter()


def summarize(request: Request, search: Search) -> Results:
    """Summarizes each row passage by passage. The rows' texts already have their speaker aliases.

    A token's span is the source of its sentence.
    """
    rows = tf.range(tf.size(request.article))
    settings = (
        request.document,
        request.reading.scorer,
        request.reading.passage_bytes,
        request.reading.most_passages,
    )
    cut, owners = _for_each(
        rows, lambda n: passages.cutter()(*(style_settings[n] for style_settings in settings))
    )
    # The aliases stay until the end, so that nothing depends on how the labels are spelled.
    passage_request = request.rows(owners)
    passage_request = passage_request._replace(
        article=cut.text, document=cut.text, labels=tf.zeros_like(passage_request.labels)
    )
    passage_request = passage_request.generating(max_chars=0 * passage_request.generation.max_chars)
    drafts = _written(passage_request, search)

    def gathered(n: tf.Tensor) -> dict[str, tf.Tensor]:
        indices = tf.where(owners == n)[:, 0]
        parts = tf.nest.map_structure(lambda x: tf.gather(x, indices), (cut, drafts))
        return _gathered(request.rows(n[None]), *parts)

    return _as_outputs(request, *_for_each(rows, gathered))


def _for_each(items: tf.Tensor, function: Callable[[tf.Tensor], Any]) -> tuple[Any, Any]:
    """Maps `function` over `items`.

    Returns the concatenated results, and the item that gave each entry.

    Where a result is a dictionary, its tensors may differ in length, and each has its own owners.
    """

    def with_owners(item: tf.Tensor) -> tuple[Any, Any]:
        result = function(item)
        sized = result if isinstance(result, dict) else result[0]
        return result, tf.nest.map_structure(lambda x: tf.fill(tf.shape(x)[:1], item), sized)

    if tf.executing_eagerly():
        return tf.nest.map_structure(lambda *parts: tf.concat(parts, 0), *map(with_owners, items))
    # Tracing it first shows its results' types.
    call = tf.function(with_owners, autograph=False).get_concrete_function(
        tf.TensorSpec([], tf.int32)
    )
    like = tf.nest.flatten(call.structured_outputs)

    def add(n: tf.Tensor, arrays: list[tf.TensorArray]) -> tuple[tf.Tensor, Any]:
        new = tf.nest.flatten(call(items[n]))
        return n + 1, [array.write(n, part) for array, part in zip(arrays, new, strict=True)]

    start = (0, [tf.TensorArray(x.dtype, tf.size(items), infer_shape=False) for x in like])
    _, arrays = tf.while_loop(lambda n, _: n < tf.size(items), add, start, parallel_iterations=1)
    joined = [
        tf.ensure_shape(a.concat(), [None, *x.shape[1:]]) for a, x in zip(arrays, like, strict=True)
    ]
    return tf.nest.pack_sequence_as(call.structured_outputs, joined)


def _written(request: Request, search: Search) -> _Drafts:
    """Summarizes each passage. A few are searched at a time, so that memory does not grow."""
    count, steps = tf.size(request.article), tf.reduce_max(request.generation.max_length)

    def some(first: tf.Tensor) -> _Drafts:
        rows = tf.range(first, tf.minimum(first + _PASSAGES_TOGETHER, count))
        result = search(request.rows(rows))
        drafts = _Drafts(*(result[key][:, 0] for key in _Drafts._fields))
        padding = [[0, 0], [0, steps - tf.shape(drafts.tokens)[1]]]
        tokens = tf.pad(drafts.tokens, padding, constant_values="")
        return drafts._replace(tokens=tokens, p_gen=tf.pad(drafts.p_gen, padding))

    return _for_each(tf.range(0, count, _PASSAGES_TOGETHER), some)[0]


def _gathered(row: Request, cut: Passages, drafts: _Drafts) -> dict[str, tf.Tensor]:
    """Gathers the drafts of one `row`. Each value's first axis is 1, sentences or tokens."""
    form = Format(*(part[0] for part in row.format))
    gathered_sentences = gathering.splitter()(drafts.summary, cut.source, form)
    # [sentences, steps]: the tokens of its passage's summary that each sentence is made of.
    ends = tf.gather(tf.cumsum(letters(drafts.tokens), axis=1), gathered_sentences.passage)
    holds = (ends > gathered_sentences.outline.first_letter[:, None]) & (
        ends <= gathered_sentences.outline.last_letter[:, None]
    )
    tokens = tf.gather(drafts.tokens, gathered_sentences.passage)
    holds &= tokens != ""
    counts = tf.reduce_sum(tf.cast(holds, tf.int32), axis=1)

    labelled = speaker_aliases.labelled(gathered_sentences.outline.text[None], row.labels)[0]
    # The limit in characters is on the text as the user gets it.
    extra = tf.reduce_sum(
        tf.maximum(letters(labelled) - letters(gathered_sentences.outline.text), 0)
    )
    most = tf.where(
        row.generation.max_chars[0] > 0, tf.maximum(row.generation.max_chars[0] - extra, 1), 0
    )
    order, is_over = gathering.gather(
        gathered_sentences, counts, most, row.generation.most_gathered[0]
    )
    gathered_sentences = tf.nest.map_structure(
        lambda part: tf.gather(part, order), gathered_sentences
    )

    passage, indices = gathered_sentences.passage, tf.where(tf.gather(holds, order))
    starts, ends = tf.gather(cut.start, passage), tf.gather(cut.end, passage)
    is_cut = is_over | (tf.reduce_mean(tf.cast(drafts.cut, tf.float32)) > 0.5)
    return {
        "spelled": gathering.laid_out(gathered_sentences, form.gaps)[None],
        "claims": tf.strings.reduce_join(gathered_sentences.claim, separator="\n")[None],
        "score": tf.reduce_mean(drafts.score)[None],
        "cut": is_cut[None],
        "signs": tf.reduce_mean(drafts.signs, axis=0)[None],
        # Rounding must not make a document that was read whole look as if it was not.
        "read_share": tf.where((share := tf.reduce_sum(cut.share)) > 0.9999, 1.0, share)[None],
        "sentences": tf.gather(labelled, order),
        "starts": starts,
        "ends": ends,
        "tokens": tf.gather_nd(tf.gather(tokens, order), indices),
        "p_gen": tf.gather_nd(tf.gather(drafts.p_gen, passage), indices),
        "span_start": tf.gather(starts, indices[:, 0]),
        "span_end": tf.gather(ends, indices[:, 0]),
    }


def _as_outputs(request: Request, flat: Results, owners: Results) -> Results:
    batch, labels = tf.size(request.article), request.labels

    def by_row(key: str, filler: Any) -> tf.Tensor:
        rows = tf.RaggedTensor.from_value_rowids(flat[key], owners[key], batch, validate=False)
        return padded(rows, flat[key], filler)

    fillers = outputs.NO_SOURCES | {"tokens": "", "p_gen": 0.0, "span_start": 0, "span_end": 0}
    gathered_outputs = {key: by_row(key, filler)[:, None] for key, filler in fillers.items()}
    gathered_outputs |= {
        key: flat[key][:, None] for key in ("spelled", "score", "cut", "signs", "read_share")
    }
    lacking = tf.strings.strip(
        spelling.unsupported(flat["claims"][:, None], request.sources, request.format.casing)
    )
    is_empty = gathered_outputs["spelled"] == ""
    gathered_outputs |= {
        "summary": speaker_aliases.labelled(gathered_outputs["spelled"], labels),
        "tokens": speaker_aliases.labelled(gathered_outputs["tokens"], labels),
        "length": tf.reduce_sum(tf.cast(gathered_outputs["tokens"] != "", tf.int32), axis=2),
        "unsupported": lacking,
        "read_share": tf.where(
            tf.strings.strip(request.document)[:, None] == "", 1.0, gathered_outputs["read_share"]
        ),
    }
    risks = risk.risk(
        gathered_outputs["signs"], gathered_outputs["cut"] | (lacking != ""), request.risk_weights
    )
    return gathered_outputs | {"risk": tf.where(is_empty, 1.0, risks)}
