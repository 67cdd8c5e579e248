"""The public Python API. Everything else in the package is internal.

Keyword options have the names and meanings of the commands' flags.
"""

import functools
import logging
import math
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, Self

from tfsumm import runtime
from tfsumm.chat import traffic
from tfsumm.checking.opening import checker_for
from tfsumm.data.fields import Fields
from tfsumm.data.rows import Reading, Row, chunks, make_row
from tfsumm.decoding.sources import Source
from tfsumm.errors import Interrupted, ServerError, TrainingError, UserError
from tfsumm.evaluation.settings import EvaluateOptions
from tfsumm.experiments.systems import CompareOptions
from tfsumm.options import chat, flagfiles
from tfsumm.options.checking import USUAL_THRESHOLD, VerdictOptions
from tfsumm.options.declaration import refuse_unknown
from tfsumm.options.model import OVERRIDES
from tfsumm.options.reading import ReadOptions
from tfsumm.options.train_config import TRAIN_GROUPS
from tfsumm.storage.description import describe

__all__ = [
    "Client",
    "CopyMixture",
    "CoverageAttention",
    "Interrupted",
    "Model",
    "ServerError",
    "Summary",
    "TrainingError",
    "TransferRL",
    "UserError",
    "check",
    "compare",
    "evaluate",
    "load",
    "train",
]

runtime.configure()

# These import Keras, so they follow its settings. `keras.models.load_model` then knows the classes.
from tfsumm.decoding.graph import SummaryGraph  # noqa: E402
from tfsumm.decoding.summarizer import Summarizer  # noqa: E402
from tfsumm.decoding.writers import WithFallback, open_writer  # noqa: E402
from tfsumm.model.networks import CopyMixture, CoverageAttention  # noqa: E402
from tfsumm.research import batches as batch_rules  # noqa: E402
from tfsumm.research.dataset import training_dataset  # noqa: E402
from tfsumm.research.network import Batch, SummarizerNetwork  # noqa: E402
from tfsumm.training.transfer_rl import Learner, TransferRL  # noqa: E402

_Path = str | os.PathLike[str]
_Articles = Iterable[str | Mapping[str, Any]]


@dataclass(frozen=True)
class Summary:
    """One summary, and what is known about it.

    A server whose export is of format 1 gives only `text` and `score`.

    Attributes:
      text: The summary.
      score: The length-normalized log-probability that ranked it, or NaN from a chat model.
      unsupported: Its names and numbers that the article lacks.
      cut: Whether a length limit or a loop ended it.
      read_share: The share of the article that was read, from 0 to 1.
      risk: How likely it is to be poor, from 0 to 1. Review the highest first.
      support: The checker's score for its weakest sentence, from 0 to 1. It is None with no
        checker, except that an empty summary of an article that has text scores 0.
      doubtful: Its sentences that scored under the threshold, or None if `support` is.
      sources: If it was written by passages, each sentence's `text`, and the `start` and `end`
        of its passage in the article.
      written_by: `model` or `fallback`, if the model was loaded with a fallback.
    """

    text: str
    score: float
    unsupported: list[str] | None = field(default=None, compare=False)
    cut: bool | None = field(default=None, compare=False)
    read_share: float | None = field(default=None, compare=False)
    risk: float | None = field(default=None, compare=False)
    support: float | None = field(default=None, compare=False)
    doubtful: list[str] | None = field(default=None, compare=False)
    sources: list[Source] = field(default_factory=list, compare=False)
    written_by: str | None = field(default=None, compare=False)


def _summary(result: Any) -> Summary:
    return Summary(*(getattr(result, summary_field.name) for summary_field in fields(Summary)))


class Model:
    """A trained summarizer. Open one with `load`."""

    def __init__(self, writer: Any) -> None:
        self._writer = writer

    @property
    def _summarizer(self) -> Summarizer:
        first = self._writer.first if isinstance(self._writer, WithFallback) else self._writer
        if not isinstance(first, Summarizer):
            raise UserError("A chat model only summarizes; this needs a trained one")
        return first

    @property
    def styles(self) -> tuple[str, ...]:
        """Lists the names of the model's styles."""
        return tuple(self._summarizer.trained.styles)

    def summarize(self, articles: _Articles, style: str | None = None) -> list[Summary]:
        """Summarizes articles.

        Args:
          articles: Each is a text, or a mapping of `article` and the fields of the style's prompt.
          style: One of `styles`. The default is the first that the model was adapted to.

        Returns:
          A `Summary` of each article, in order.
        """
        runtime.refuse_forked_child()
        rows = list(_checked(articles, as_given=True))
        with traffic.sending(self._writer.recipients, rows):
            return list(map(_summary, self._writer.summarize(rows, style)))

    @functools.cached_property
    def network(self) -> SummarizerNetwork:
        """Returns the default style as a `keras.Model`, from a batch to its `log_probs`.

        It shares its variables with this model, so training it changes `summarize` and `export`.
        """
        return SummarizerNetwork(self._summarizer.trained, self._summarizer.graph.network)

    def batches(self, rows: _Articles, batch_size: int = 8) -> Iterator[Batch]:
        """Tokenizes rows for `network`, `log_probs` and `sample`.

        Args:
          rows: Mappings of an `article` and, optionally, a `summary`.
          batch_size: The most rows in a batch.

        Yields:
          Dicts of tensors. `article`, `prompt`, `summary` and `summary_lengths` are [batch], and
          `summary_ids` is [batch, steps].
        """
        for chunk in chunks(_checked(rows), batch_size):
            yield batch_rules.encoded(self._summarizer, chunk)

    def dataset(
        self,
        source: _Path | None = None,
        target: _Path | None = None,
        batch_size: int = 8,
        seed: int = 1,
        **options: Any,
    ) -> Any:
        """Builds the tf.data pipeline that `TransferRL.fit` takes. It holds the pairs in memory.

        Args:
          source: A large corpus of pairs, or None.
          target: The corpus to adapt to. Of a corpus that has splits, `train` is read.
          batch_size: The rows of each corpus in a step.
          seed: It decides the order of the rows.
          **options: How the corpora are read, such as `article_field` or `encoding`.

        Returns:
          An endless `tf.data.Dataset`, with a batch of each corpus in every element.
        """
        refuse_unknown(options, ReadOptions)
        if not target:
            raise UserError("dataset needs a target")
        given = {"source": source, "target": target}
        corpora = {role: os.fspath(corpus) for role, corpus in given.items() if corpus}
        trained = self._summarizer.trained
        return training_dataset(trained, corpora, batch_size, seed, ReadOptions(**options))

    def as_learner(self) -> Learner:
        """Hands the network to `TransferRL`, which is the only caller."""
        return Learner(
            self.network.inner, self._summarizer.graph.tokenizer, target_style=self.network.style
        )

    def log_probs(self, batch: Batch) -> Any:
        """Scores a batch's summaries by teacher forcing, differentiably.

        Args:
          batch: A result of `batches` or `sample`.

        Returns:
          [batch, steps], each token's log-probability, and 0 past the end of a summary.
        """
        return self.network(batch)

    def sample(self, batch: Batch, seed: int | None = None) -> Batch:
        """Samples a summary of each article.

        Args:
          batch: A result of `batches`.
          seed: The same seed gives the same samples.

        Returns:
          `batch` with the samples instead of its summaries. `summary` [batch] is their text.
        """
        return batch_rules.sampled(self._summarizer, batch, seed)

    def describe(self) -> dict[str, Any]:
        """Returns what `describe --json` prints: the network, its styles and their training."""
        return describe(self._summarizer.trained)

    def export(self, export_dir: _Path) -> Path:
        """Writes a SavedModel for TF-Serving, with the model's checker unless that is a chat model.

        Args:
          export_dir: The folder of numbered versions.

        Returns:
          The new version's folder.
        """
        from tfsumm.serving.exporter import checker_to_export, export

        runtime.refuse_forked_child()
        trained, graph = self._summarizer.trained, self._summarizer.graph
        if "network" in vars(self):  # it may have been trained since it was loaded
            trained = replace(trained, weights=graph.network.read_weights())
            graph = SummaryGraph(trained)  # it has the faster ops, which training could not use
        if (checker := self._summarizer.checker) and chat.is_chat(checker.name):
            checker = checker_to_export({"checker": checker.name}, trained)
        return export(Summarizer(trained, 0, graph, checker), Path(export_dir).expanduser())


def load(model: _Path, **options: Any) -> Model:
    """Opens a model.

    Args:
      model: A run folder, an export, `hf:NAME`, a checkpoint's folder or `chat:MODEL@URL`.
      **options: Flags of `summarize`, such as `beam_size`, `checker`, `support_threshold`,
        `fallback` or a chat model's `examples`. They override what the model stores.

    Returns:
      A `Model`.
    """
    runtime.refuse_forked_child()
    fallback = os.fspath(options.pop("fallback", None) or "")
    refuse_unknown(options, VerdictOptions, chat.ChatOptions, *OVERRIDES)
    options["fallback"] = fallback
    chat.refuse_unused(options, os.fspath(model))
    return Model(open_writer(os.fspath(model), options))


def check(
    articles: Sequence[str],
    summaries: Sequence[str],
    checker: _Path = "default",
    support_threshold: float = USUAL_THRESHOLD,
) -> list[Summary]:
    """Scores how well each article supports its summary, whoever wrote that.

    Args:
      articles: The articles' texts.
      summaries: One summary of each.
      checker: As for --checker.
      support_threshold: A sentence that scores less than this is doubtful.

    Returns:
      Each summary as a `Summary` with its `support` and `doubtful`. Its `score` is NaN.
    """
    runtime.refuse_forked_child()
    if isinstance(articles, str) or isinstance(summaries, str) or len(articles) != len(summaries):
        raise UserError("check takes a list of articles, and a list with a summary of each")
    pairs = enumerate(zip(articles, summaries, strict=True))
    rows = [make_row(f"pair {n}", n, _required(a, f"pair {n}"), [text]) for n, (a, text) in pairs]
    opened = checker_for({"checker": checker, "support_threshold": support_threshold})
    assert opened  # a threshold with no checker has been refused
    with traffic.sending(opened.recipients, rows):
        verdicts = list(opened.check((row.article, row.summary) for row in rows))
    checked = zip(summaries, verdicts, strict=True)
    return [Summary(text, math.nan, support=v.support, doubtful=v.doubtful) for text, v in checked]


def train(flagfile: _Path | Sequence[_Path] = (), **options: Any) -> Path | None:
    """Runs or resumes training, as the `train` command does.

    Args:
      flagfile: One flagfile or several.
      **options: Flags of `train`, which override the flagfiles. `reward` may hold functions,
        `zeta` and `eta` may be functions of a phase's progress, and `callbacks` takes Keras
        callbacks: see docs/research.md.

    Returns:
      The export's folder, or None on a worker that is not the chief.
    """
    runtime.refuse_forked_child()
    from tfsumm.training import run

    outcome = run.train(_given(flagfile, options, TRAIN_GROUPS))
    if outcome.report:  # what the checker has found
        logging.getLogger("tfsumm").warning("%s", outcome.report)
    return outcome.export


def compare(flagfile: _Path | Sequence[_Path] = (), **options: Any) -> dict[str, Any]:
    """Trains and scores several systems, as the `compare` command does.

    Args:
      flagfile: One flagfile or several.
      **options: Flags of `compare`. `system` may map each name to its own keywords for `train`.

    Returns:
      The contents of the comparison's results.json.
    """
    runtime.refuse_forked_child()
    from tfsumm.experiments.comparison import Comparison
    from tfsumm.experiments.comparison_report import write_reports

    comparison = Comparison(_given(flagfile, options, (CompareOptions, *TRAIN_GROUPS)))
    write_reports(results := comparison.run(), comparison.folder)
    return results


def _given(flagfile: Any, options: Mapping[str, Any], groups: Sequence[Any]) -> dict[str, Any]:
    paths = [flagfile] if isinstance(flagfile, str | os.PathLike) else flagfile
    given = flagfiles.parse([f"--flagfile={os.fspath(path)}" for path in paths], groups)
    for name, value in options.items():
        flagfiles.give(given, name, value)
    return given


def evaluate(data: _Path | Sequence[_Path], **options: Any) -> dict[str, Any]:
    """Scores summaries with ROUGE, as the `evaluate` command does.

    Args:
      data: One corpus or several.
      **options: Flags of `evaluate`, with one of `model`, `predictions` and `baseline`.

    Returns:
      What `evaluate --json` prints.
    """
    runtime.refuse_forked_child()
    refuse_unknown(
        options, EvaluateOptions, VerdictOptions, chat.ChatOptions, ReadOptions, *OVERRIDES
    )
    from tfsumm.evaluation.evaluator import evaluate

    corpora = [data] if isinstance(data, str | os.PathLike) else data
    return evaluate({**options, "data": [os.fspath(corpus) for corpus in corpora]})


class Client:
    """A gRPC client for `python -m tfsumm.serve` or TF-Serving. It is also a context manager.

    Args:
      address: HOST:PORT.
      model_name: The name under which the server has the model.
      timeout: The deadline of each request, in seconds.
    """

    def __init__(self, address: str, model_name: str = "tfsumm", timeout: float = 60.0) -> None:
        from tfsumm.serving.client import Connection

        self._connection = Connection(address, model_name, timeout)

    def summarize(self, articles: _Articles, style: str | None = None) -> list[Summary]:
        """Summarizes on the server, with the arguments and results of `Model.summarize`.

        Raises:
          ServerError: The server failed, or missed the deadline.
        """
        return list(
            map(_summary, self._connection.summarize(_checked(articles, as_given=True), style))
        )

    def close(self) -> None:
        """Closes the connection."""
        self._connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _checked(articles: _Articles, as_given: bool = False) -> Iterator[Row]:
    """Validates the caller's articles, and yields them as rows.

    With `as_given`, an article keeps its line ends, so that offsets refer to the caller's text.
    """
    if isinstance(articles, str | bytes | Mapping):
        raise UserError("summarize takes a list of articles; put a single one in a list")
    reading = Reading(ReadOptions(), ("article",), keeps_cells=True, may_be_turns=False)
    for number, article in enumerate(articles):
        record = dict(article) if isinstance(article, Mapping) else {"article": article}
        location = f"article {number}"
        names = Fields.find(record, reading, location)
        text = _required(record[names.article or ""], location)
        row = replace(names.row(record, location, reading), id=number)
        is_plain = isinstance(text, str) and not row.is_rewritten
        yield replace(row, article=text) if as_given and is_plain else row


def _required(article: Any, location: str) -> Any:
    """Refuses a missing article.

    In a file that is an empty cell, but from a program it is a mistake.
    """
    if article is None or isinstance(article, float):
        raise UserError(f"{location}: the article must be text, not {article!r}")
    return article
