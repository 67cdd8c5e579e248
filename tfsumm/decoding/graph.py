"""Chains the stages from raw strings to a summary. Both Python and the export run this graph.

fields -> speakers -> selection -> windows -> candidates -> scorers -> outputs

`by_passages` runs the stages from windows on for each passage, and gathers what they give.
"""

import dataclasses
import functools
import threading
from collections.abc import Callable, Iterable
from types import MappingProxyType

import tensorflow as tf

from tfsumm.checking.checker import Checker, Verdicts
from tfsumm.decoding import by_passages, outputs
from tfsumm.decoding.merging import with_rows
from tfsumm.decoding.outputs import Outputs
from tfsumm.decoding.ranking import scorers
from tfsumm.decoding.reading import line_ends, selection, speakers, windows
from tfsumm.decoding.request import Request, request_signature
from tfsumm.decoding.search import candidates
from tfsumm.decoding.search.max_chars import again_where_over
from tfsumm.model import networks
from tfsumm.model.base.tokenizer import Tokenizer
from tfsumm.model.compute import ComputeOptions
from tfsumm.model.frozen_outputs import FrozenOutputs
from tfsumm.model.roles import Weights, with_deltas
from tfsumm.options.model import DecodeOptions
from tfsumm.storage.style import Style
from tfsumm.storage.trained import TrainedModel
from tfsumm.text.tracing import traced

_NUMBER = tf.TensorSpec([], tf.int32)
_TRACING = threading.RLock()  # threads that make their first call together wait for one trace


def usual_ids(trained: TrainedModel) -> tuple[tuple[str, tuple[int, ...]], ...]:
    """Returns each style's frequent ids, by its name in the network, if a shortlist needs them."""
    styles = trained.styles.items() if trained.decode.shortlist else ()
    return tuple((trained.network_name(name), style.generation.usual_ids) for name, style in styles)


@functools.lru_cache(maxsize=4)
def _reader(tokenizer: Tokenizer) -> Callable[..., windows.Windows]:
    """Traces the reading stage once for each tokenizer, as it is a fifth of a graph."""
    texts, flags = (tf.TensorSpec([None], kind) for kind in (tf.string, tf.bool))
    return traced(functools.partial(windows.read, tokenizer), texts, texts, flags)


def _by_strategy(
    request: Request,
    styles: list[Style],
    single_pass: Callable[[Request], Outputs],
    by_passages: Callable[[Request], Outputs],
) -> Outputs:
    """Summarizes each row in a single pass or by passages, as its style says.

    Each branch sees the other's rows as empty.
    """
    kinds, is_gathered = (
        {style.reading.by_passages for style in styles},
        request.reading.by_passages,
    )
    if len(kinds) < 2:
        return by_passages(request) if True in kinds else single_pass(request)
    text, rows = tf.where(is_gathered, "", request.article), tf.where(is_gathered)
    single_pass_outputs = single_pass(request._replace(article=text, document=text))

    def with_gathered() -> Outputs:
        gathered = by_passages(request.rows(rows[:, 0]))
        return with_rows(
            single_pass_outputs, rows, gathered, tf.zeros_like(gathered["cut"]), outputs.NO_SOURCES
        )

    return tf.cond(tf.size(rows) > 0, with_gathered, lambda: single_pass_outputs)


def checked(request: Request, outputs: Outputs, checker: Checker) -> tuple[Outputs, Verdicts]:
    """Scores each row's best summary. Only `risk` changes, as it counts support too."""
    verdicts = checker.verdicts(request.sources, outputs["summary"][:, 0])
    return outputs | {"risk": 1 - (1 - outputs["risk"]) * verdicts.support[:, None]}, verdicts


class SummaryGraph:
    """A model's network and tokenizer, and the traced computations over them."""

    def __init__(
        self,
        trained: TrainedModel,
        with_coverage: bool = False,
        is_merged: bool = False,
        frozen_outputs: FrozenOutputs | None = None,
    ) -> None:
        """If the model `is_merged`, as `TrainedModel.only` makes it, its weights must never be
        changed.
        """
        self._decode, self._model_config, family = (
            trained.decode,
            trained.model_config,
            trained.family,
        )
        self._traced: dict[tuple[bool, DecodeOptions], Callable[..., Outputs]] = {}
        # The original program's search blocks no repeat, and leaves a cut summary as it is.
        self._trims = bool(trained.decode.block_ngram) or not family.has_original_search
        self._writes_labels = family.knows_first_names
        self._counts_repeats = trained.decode.prefer_supported and family.repeats_in_other_words
        self.tokenizer = networks.tokenizer_for(trained.model_config)
        compute = ComputeOptions(
            forward_only=True, skips_adapters=is_merged, frozen_outputs=frozen_outputs
        )
        model_config, weights = trained.model_config, trained.weights
        self.network = networks.network_for(model_config, weights, compute, with_coverage)
        self.network.usual_ids = MappingProxyType(dict(usual_ids(trained)))

    def assign(self, weights: Weights) -> None:
        """Deltas that `weights` lack are zero, which changes no summary."""
        self.network.assign_weights(with_deltas(weights) if self.network.deltas else weights)

    def summarize(self, request: Request, n_best: int, styles: Iterable[Style]) -> Outputs:
        """Returns the `n_best` summaries of each row.

        A row that is written by passages has only one.

        `styles` are all that the rows may have. What none of them needs is never traced.
        """
        styles, (request, shifts) = list(styles), line_ends.read(request)

        def by_passages(rows: Request) -> Outputs:
            return (
                self._traced_by_passages(rows) if tf.inside_function() else self._by_passages(rows)
            )

        summaries = _by_strategy(
            request,
            styles,
            lambda rows: self._single_pass(rows, n_best, styles),
            lambda rows: outputs.as_first_of(by_passages(rows), n_best),
        )
        return outputs.shifted(summaries, shifts)

    def _single_pass(self, request: Request, n_best: int, styles: list[Style]) -> Outputs:
        limited = any(
            style.generation.max_chars and not style.reading.by_passages for style in styles
        )
        run = self._search(limited, self._decode, n_best)
        with _TRACING:
            choose = any(style.reading.selects for style in styles) and selection.chooser(
                self._model_config
            )
            named = any(style.reading.reads_aliases for style in styles) and speakers.read(request)
        search_all = functools.partial(again_where_over, run) if limited else run
        request = named.asked_for(request) if named else request
        if choose:
            chosen = choose(request.article, request.reading.scorer, request.reading.in_windows)
            summaries = chosen.located(search_all(request._replace(article=chosen.text)))
        else:
            summaries = search_all(request)
        return outputs.without_sources(
            outputs.shifted(summaries, named.shifts) if named else summaries
        )

    @functools.cached_property
    def _traced_by_passages(self) -> Callable[[Request], Outputs]:
        """Traces `_by_passages` once, for all the signatures of an export to share."""
        return traced(self._by_passages, request_signature())

    def _by_passages(self, request: Request) -> Outputs:
        beam = min(self._decode.beam_size, by_passages.MOST_BEAM)
        search = self._search(False, dataclasses.replace(self._decode, beam_size=beam, n_best=0), 1)
        with _TRACING:
            named = speakers.read(request)
            by_passages.trace()
        return outputs.shifted(
            by_passages.summarize(named.asked_for(request), search), named.shifts
        )

    def _search(
        self, limited: bool, options: DecodeOptions, n_best: int
    ) -> Callable[[Request], Outputs]:
        with _TRACING:
            if (limited, options) not in self._traced:
                stages = functools.partial(self._stages, limited, options)
                self._traced[limited, options] = traced(stages, request_signature(), _NUMBER)
        return lambda request: self._traced[limited, options](request, tf.constant(n_best))

    def _stages(
        self, limited: bool, options: DecodeOptions, request: Request, n_best: tf.Tensor
    ) -> Outputs:
        read = self._read(request)
        # Unless a scorer can change their order, the other hypotheses need not be written out.
        count = options.beam_size if limited or options.prefer_supported else n_best
        steps = candidates.Steps(limited, self._trims, self._writes_labels)
        searched = candidates.find(
            self.network, self.tokenizer, options, request, read, count, steps
        )
        scores = scorers.score(searched, read, request, self._counts_repeats)
        return outputs.named(
            *scorers.best(searched, scores, n_best, options.prefer_supported), read
        )

    def _read(self, request: Request) -> windows.Windows:
        return _reader(self.tokenizer)(request.article, request.prompt, request.reading.in_windows)

    @functools.cached_property
    def score(self) -> Callable[..., dict[str, tf.Tensor]]:
        return traced(self._score, request_signature(), tf.TensorSpec([None], tf.string))

    def _score(self, request: Request, summary: tf.Tensor) -> dict[str, tf.Tensor]:
        """Teacher-forces each `summary`, all in one style. Every value starts [batch, ...]."""
        articles, tokens, *_ = read = self._read(request)
        form = (request.format.casing, request.format.symbols)
        ids, _, lengths = self.tokenizer.summaries(summary, articles, tokens, *form)
        mask = tf.sequence_mask(lengths, tf.shape(ids)[1], tf.float32)
        bound = self.network.bind_style(request.style[0])
        scores = bound.score(bound.encode(articles), ids[:, None], mask[:, None])
        no_positions = scores.log_probs[..., None][..., :0]  # where a network has no pointer
        attention = no_positions if scores.attention is None else scores.attention
        scores = scores._replace(attention=attention)
        overlap = tf.reduce_sum(mask * scores.coverage_loss()[:, 0], axis=1)
        return {
            "log_probs": scores.log_probs[:, 0],
            "coverage_loss": overlap / tf.cast(lengths, tf.float32),
            "length": lengths,
            "attention": attention[:, 0],
            "positions": tokens.words.row_lengths(),
            "spans": tf.stack(read.character_offsets(), axis=2),
        }
