"""Summarizing passage by passage. In graph, as both Python and the export run it.

document -> passages -> the usual stages, once for each -> gathering -> a summary and its sources
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import tensorflow as tf

from tfsumm.checking.checker import THRESHOLD, Answers, Checker, Verdicts, as_verdicts
from tfsumm.decoding import outputs
from tfsumm.decoding.merging import Found
from tfsumm.decoding.ranking import gathering, grounding, risk
from tfsumm.decoding.ranking.gathering import Sentences, letters
from tfsumm.decoding.reading import passages
from tfsumm.decoding.reading.passages import Passages
from tfsumm.decoding.request import Request
from tfsumm.text import spelling, stand_ins
from tfsumm.text.encoding import padded

MOST_BEAM = 2  # a passage is short, and a wider beam only costs time
_PASSAGES_TOGETHER = 16
_VARIETY = 1.0  # for a passage that is written again
_LEAST_LENGTH_SHARE = 0.7  # saying less is the easiest way to say nothing false

Search = Callable[[Request], Found]  # it gives the whole beam of each row


class _Drafts(NamedTuple):
    """A summary of each passage. Each starts [passages]."""

    summary: tf.Tensor
    score: tf.Tensor
    cut: tf.Tensor
    signs: tf.Tensor  # [passages, signs]
    tokens: tf.Tensor  # [passages, most steps]
    p_gen: tf.Tensor  # the same


def trace() -> None:
    """So that threads which make their first call together need not each do it."""
    passages.cutter(), gathering.splitter(), grounding.tester(), gathering.gatherer()


def summarize(request: Request, search: Search, checker: Checker | None) -> tuple[Found, Verdicts]:
    """One summary of each row, whose texts have their stand-ins. With no checker, all is believed.

    A token's span is the source of its sentence.
    """
    rows = tf.range(tf.size(request.article))
    settings = (request.document, request.scorer, request.passage_bytes, request.most_passages)
    cut, owners = _for_each(rows, lambda n: passages.cutter()(*(each[n] for each in settings)))
    # The stand-ins stay until the end, so that nothing depends on how the labels are spelled.
    own = request.rows(owners)
    unlabelled = {"labels": tf.zeros_like(own.labels), "max_chars": 0 * own.max_chars}
    own = own._replace(article=cut.text, document=cut.text, **unlabelled)
    drafts = _written(own, search, tf.zeros_like(cut.text))

    def of_row(n: tf.Tensor, parts: Any) -> Any:
        places = tf.where(owners == n)[:, 0]
        return tf.nest.map_structure(lambda x: tf.gather(x, places), parts)

    def grounded(summaries: tf.Tensor) -> Sentences:
        """Every row's sentences, with their passages counted through all rows."""

        def in_row(n: tf.Tensor) -> Sentences:
            *parts, numbers = of_row(n, (summaries, cut.source, tf.range(tf.size(owners))))
            found = _grounded(request.rows(n[None]), *parts)
            return found._replace(passage=tf.gather(numbers, found.passage))

        return _for_each(rows, in_row)[0]

    known = Answers.none()
    if checker:
        drafts, known = _with_fewer_doubts(drafts, own, search, checker, grounded)

    def gathered(n: tf.Tensor) -> dict[str, tf.Tensor]:
        parts = of_row(n, (cut, drafts, own.sources))
        return _gathered(request.rows(n[None]), checker, known, *parts)

    return _as_outputs(request, *_for_each(rows, gathered))


def _for_each(items: tf.Tensor, function: Callable[[tf.Tensor], Any]) -> tuple[Any, Any]:
    """`function`'s results, joined along their first axis, and the item that gave each entry.

    Where a result is a dictionary, its tensors may differ in length, and each has its own owners.
    """

    def with_owners(item: tf.Tensor) -> tuple[Any, Any]:
        found = function(item)
        sized = found if isinstance(found, dict) else found[0]
        return found, tf.nest.map_structure(lambda x: tf.fill(tf.shape(x)[:1], item), sized)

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


def _written(request: Request, search: Search, unlike: tf.Tensor) -> _Drafts:
    """Each row's best summary or, if that is its `unlike`, the next best.

    A few are searched at a time, so that memory does not grow with a document.
    """
    count, steps = tf.size(request.article), tf.reduce_max(request.max_length)

    def some(first: tf.Tensor) -> _Drafts:
        rows = tf.range(first, tf.minimum(first + _PASSAGES_TOGETHER, count))
        found = search(request.rows(rows))
        is_same = found["summary"][:, 0] == tf.gather(unlike, rows)
        places = tf.minimum(tf.cast(is_same, tf.int32), tf.shape(found["summary"])[1] - 1)
        drafts = _Drafts(*(tf.gather(found[key], places, batch_dims=1) for key in _Drafts._fields))
        padding = [[0, 0], [0, steps - tf.shape(drafts.tokens)[1]]]
        tokens = tf.pad(drafts.tokens, padding, constant_values="")
        return drafts._replace(tokens=tokens, p_gen=tf.pad(drafts.p_gen, padding))

    return _for_each(tf.range(0, count, _PASSAGES_TOGETHER), some)[0]


def _with_fewer_doubts(
    first: _Drafts,
    request: Request,
    search: Search,
    checker: Checker,
    grounded: Callable[[tf.Tensor], Sentences],
) -> tuple[_Drafts, Answers]:
    """Writes each doubted passage again, and keeps the summary that has fewer doubts."""

    def by_passage(found: Sentences, values: tf.Tensor) -> tf.Tensor:
        values = tf.cast(values, tf.float32)
        return tf.math.unsorted_segment_sum(values, found.passage, tf.size(first.summary))

    def doubts(found: Sentences, known: Answers) -> tuple[tf.Tensor, Answers]:
        evidence = tf.gather(request.sources, found.passage)
        verdicts, known = checker.verdicts(evidence, found.claim, known)
        return by_passage(found, verdicts.support < THRESHOLD), known

    old = grounded(first.summary)
    before, known = doubts(old, Answers.none())
    texts = tf.where(before > 0, request.article, "")  # an empty one ends its search at once
    again = request._replace(article=texts, variety=request.variety + _VARIETY)
    second = _written(again, search, first.summary)
    new = grounded(second.summary)
    old_size, new_size = (by_passage(each, letters(each.text)) for each in (old, new))
    is_tried = (before > 0) & (new_size >= _LEAST_LENGTH_SHARE * old_size)
    after, known = doubts(new.only(tf.gather(is_tried, new.passage)), known)
    is_better = is_tried & (after < before)
    chosen = (
        tf.raw_ops.Select(condition=is_better, x=b, y=a) for a, b in zip(first, second, strict=True)
    )
    return _Drafts(*chosen), known


def _form(row: Request) -> gathering.Form:
    return gathering.Form(row.headings[0], row.run_in_headings[0], row.gaps[0])


def _grounded(row: Request, summaries: tf.Tensor, sources: tf.Tensor) -> Sentences:
    """The sentences of one `row`'s `summaries` [passages] that their `sources` could have said."""
    found = gathering.splitter()(summaries, _form(row))
    own = tf.gather(sources, found.passage)
    return found.only(grounding.tester()(found.claim, own, row.document[0]))


def _gathered(
    row: Request,
    checker: Checker | None,
    known: Answers,
    cut: Passages,
    drafts: _Drafts,
    evidence: tf.Tensor,
) -> dict[str, tf.Tensor]:
    """For one `row`. Each value starts [1], [sentences] or [tokens]."""
    found = _grounded(row, drafts.summary, cut.source)
    form, sources = _form(row), tf.gather(cut.source, found.passage)
    supports, shown = tf.ones_like(found.passage, tf.float32), tf.zeros_like(found.text)
    if checker:
        verdicts, _ = checker.verdicts(tf.gather(evidence, found.passage), found.claim, known)
        supports, shown = verdicts.support, verdicts.evidence[:, 0]
    # [sentences, steps]: the tokens of its passage's summary that each sentence is made of.
    ends = tf.gather(tf.cumsum(letters(drafts.tokens), axis=1), found.passage)
    holds = (ends > found.first_letter[:, None]) & (ends <= found.last_letter[:, None])
    tokens = tf.gather(drafts.tokens, found.passage)
    holds &= tokens != ""
    counts = tf.reduce_sum(tf.cast(holds, tf.int32), axis=1)

    labelled = stand_ins.labelled(found.text[None], row.labels)[0]
    # The limit in characters is on the text as the user gets it.
    extra = tf.reduce_sum(tf.maximum(letters(labelled) - letters(found.text), 0))
    most = tf.where(row.max_chars[0] > 0, tf.maximum(row.max_chars[0] - extra, 1), 0)
    limits = gathering.Limits(row.usual_chars[0], most, row.most_gathered[0])
    text, order, is_over = gathering.gatherer()(found, sources, supports, counts, form, limits)

    passage, places = tf.gather(found.passage, order), tf.where(tf.gather(holds, order))
    starts, ends = tf.gather(cut.start, passage), tf.gather(cut.end, passage)
    is_cut = is_over | (tf.reduce_mean(tf.cast(drafts.cut, tf.float32)) > 0.5)
    return {
        "spelled": text[None],
        "claims": tf.strings.reduce_join(tf.gather(found.claim, order), separator="\n")[None],
        "score": tf.reduce_mean(drafts.score)[None],
        "cut": is_cut[None],
        "signs": tf.reduce_mean(drafts.signs, axis=0)[None],
        # Rounding must not make a document that was read whole look as if it was not.
        "read_share": tf.where((share := tf.reduce_sum(cut.share)) > 0.9999, 1.0, share)[None],
        "sentences": tf.gather(labelled, order),
        "starts": starts,
        "ends": ends,
        "supports": tf.gather(supports, order),
        "evidence": tf.gather(shown, order),
        "tokens": tf.gather_nd(tf.gather(tokens, order), places),
        "p_gen": tf.gather_nd(tf.gather(drafts.p_gen, passage), places),
        "span_start": tf.gather(starts, places[:, 0]),
        "span_end": tf.gather(ends, places[:, 0]),
    }


def _as_outputs(request: Request, flat: Found, owners: Found) -> tuple[Found, Verdicts]:
    batch, labels = tf.size(request.article), request.labels

    def by_row(key: str, filler: Any) -> tf.Tensor:
        rows = tf.RaggedTensor.from_value_rowids(flat[key], owners[key], batch, validate=False)
        return padded(rows, flat[key], filler)

    fillers = outputs.NO_SOURCES | {"tokens": "", "p_gen": 0.0, "span_start": 0, "span_end": 0}
    found = {key: by_row(key, filler)[:, None] for key, filler in fillers.items()}
    found |= {key: flat[key][:, None] for key in ("spelled", "score", "cut", "signs", "read_share")}
    lacking = tf.strings.strip(
        spelling.unsupported(flat["claims"][:, None], request.sources, request.casing)
    )
    is_empty = found["spelled"] == ""
    found |= {
        "summary": stand_ins.labelled(found["spelled"], labels),
        "tokens": stand_ins.labelled(found["tokens"], labels),
        "length": tf.reduce_sum(tf.cast(found["tokens"] != "", tf.int32), axis=2),
        "unsupported": lacking,
        "read_share": tf.where(
            tf.strings.strip(request.document)[:, None] == "", 1.0, found["read_share"]
        ),
    }
    risks = risk.risk(found["signs"], found["cut"] | (lacking != ""), request.risk_weights)
    evidence = stand_ins.labelled(by_row("evidence", ""), labels)
    verdicts = as_verdicts(found["sentences"][:, 0], evidence, by_row("supports", 1.0))
    risks = 1 - (1 - risks) * verdicts.support[:, None]
    return found | {"risk": tf.where(is_empty, 1.0, risks)}, verdicts
