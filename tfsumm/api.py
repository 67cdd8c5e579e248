"""The public Python API. Everything else in the package is internal.

Keyword options have the names and meanings of the commands' flags.
"""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, Self

from tfsumm import runtime
from tfsumm.data.fields import Fields
from tfsumm.data.rows import Reading, Row
from tfsumm.errors import Interrupted, ServerError, TrainingError, UserError
from tfsumm.evaluation.settings import EvaluateOptions
from tfsumm.options import flagfiles
from tfsumm.options.declaration import refuse_unknown
from tfsumm.options.model import OVERRIDES
from tfsumm.options.reading import ReadOptions
from tfsumm.options.train_config import TRAIN_GROUPS
from tfsumm.storage.description import describe
from tfsumm.storage.opening import load_model

__all__ = [
    "Client",
    "Interrupted",
    "Model",
    "ServerError",
    "Summary",
    "TrainingError",
    "UserError",
    "evaluate",
    "load",
    "train",
]

runtime.configure()

_Path = str | os.PathLike[str]
_Articles = Iterable[str | Mapping[str, Any]]


@dataclass(frozen=True)
class Summary:
    text: str
    score: float  # the length-normalized log-probability that ranked it
    # Each of these may be None from a server whose export is of format 1.
    # Its names and numbers that the article lacks.
    unsupported: list[str] | None = field(default=None, compare=False)
    cut: bool | None = field(default=None, compare=False)  # it met a length limit before its end
    read_share: float | None = field(default=None, compare=False)  # of the article, 0 to 1
    risk: float | None = field(default=None, compare=False)  # 0 to 1; check the highest first


def _summary(found: Any) -> Summary:
    return Summary(*(getattr(found, each.name) for each in fields(Summary)))


class Model:
    """A trained summarizer. `load` makes one."""

    def __init__(self, summarizer: Any) -> None:
        self._summarizer = summarizer

    @property
    def styles(self) -> tuple[str, ...]:
        return tuple(self._summarizer.trained.styles)

    def summarize(self, articles: _Articles, style: str | None = None) -> list[Summary]:
        """A summary of each article, in order. The default style is the first adapted one.

        For a style whose prompt has fields, an article is a mapping of `article` and those fields.
        """
        runtime.refuse_forked_child()
        return list(map(_summary, self._summarizer.summarize(_checked(articles), style)))

    def describe(self) -> dict[str, Any]:
        """What `describe --json` prints."""
        return describe(self._summarizer.trained)

    def export(self, export_dir: _Path) -> Path:
        """Writes a SavedModel as the next numbered folder of `export_dir`, and returns it."""
        from tfsumm.serving.exporter import export

        runtime.refuse_forked_child()
        return export(self._summarizer, Path(export_dir).expanduser())


def load(model: _Path, **options: Any) -> Model:
    """Opens a run folder, an export, hf:NAME or a checkpoint's folder.

    `options` override its search.
    """
    runtime.refuse_forked_child()
    refuse_unknown(options, *OVERRIDES)
    trained = load_model(os.fspath(model)).with_overrides(options)
    from tfsumm.decoding.summarizer import Summarizer

    return Model(Summarizer(trained))


def train(flagfile: _Path | Sequence[_Path] = (), **options: Any) -> Path | None:
    """Runs or resumes training. `options` override the flagfiles.

    Returns:
      The export's folder, or None on a worker that is not the chief.
    """
    runtime.refuse_forked_child()
    paths = [flagfile] if isinstance(flagfile, str | os.PathLike) else flagfile
    given = flagfiles.parse([f"--flagfile={os.fspath(path)}" for path in paths], TRAIN_GROUPS)
    for name, value in options.items():
        flagfiles.give(given, name, value)
    from tfsumm.training import run

    return run.train(given).export


def evaluate(data: _Path | Sequence[_Path], **options: Any) -> dict[str, Any]:
    """Scores a `model`, `predictions` or a `baseline`, as `evaluate --json` does."""
    runtime.refuse_forked_child()
    refuse_unknown(options, EvaluateOptions, ReadOptions, *OVERRIDES)
    from tfsumm.evaluation.evaluator import evaluate

    corpora = [data] if isinstance(data, str | os.PathLike) else data
    return evaluate({**options, "data": [os.fspath(corpus) for corpus in corpora]})


class Client:
    """Calls `python -m tfsumm.serve` or TF-Serving over gRPC, at `address` (HOST:PORT).

    `timeout` is the deadline of each request, in seconds.
    """

    def __init__(self, address: str, model_name: str = "tfsumm", timeout: float = 60.0) -> None:
        from tfsumm.serving.client import Connection

        self._connection = Connection(address, model_name, timeout)

    def summarize(self, articles: _Articles, style: str | None = None) -> list[Summary]:
        """As `Model.summarize`. Raises `ServerError` if the server fails or is late."""
        return list(map(_summary, self._connection.summarize(_checked(articles), style)))

    def close(self) -> None:
        self._connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _checked(articles: _Articles) -> Iterator[Row]:
    if isinstance(articles, str | bytes | Mapping):
        raise UserError("summarize takes a list of articles; put a single one in a list")
    reading = Reading(ReadOptions(), ("article",), keeps_cells=True)
    for number, article in enumerate(articles):
        record = dict(article) if isinstance(article, Mapping) else {"article": article}
        row = Fields.find(record, reading, f"article {number}").row(
            record, f"article {number}", reading
        )
        yield replace(row, id=number)
