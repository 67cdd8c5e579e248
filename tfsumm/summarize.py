"""Summarizes a corpus to JSON Lines or a table, or one article from standard input to plain text.

python -m tfsumm.summarize (--model=DIR | --server=HOST:PORT)
    [--input=CORPUS] [--output=FILE] [--style=NAME]
"""

import contextlib
import io
import itertools
import json
import logging
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

from tfsumm import command, files, runtime
from tfsumm.data import rows as row_rules
from tfsumm.data.corpus import PAIRS, Corpus
from tfsumm.data.rows import Row
from tfsumm.data.table_output import KINDS, Table
from tfsumm.data.text_lines import codec_name
from tfsumm.errors import UserError
from tfsumm.model.families import poor_language_fit
from tfsumm.options.declaration import Options, option
from tfsumm.options.model import MODEL_HELP, OVERRIDES
from tfsumm.options.reading import ReadOptions
from tfsumm.progress import progress
from tfsumm.storage import opening
from tfsumm.storage.opening import load_model, model_files
from tfsumm.storage.trained import TrainedModel

log = logging.getLogger("tfsumm")

_COLUMNS = {"model_summary": str, "model_score": float, "unsupported": str, "cut": bool}
_COLUMNS |= {"read_share": float, "risk": float}
_REFERENCE_COLUMNS = {"reference_token_log_probs": str, "reference_coverage_loss": float}
_LANGUAGE_SAMPLE = 20  # rows
_Result = tuple[Row, dict[str, Any]]


@dataclass(frozen=True)
class SummarizeOptions(Options):
    """What is summarized, and by what."""

    model: str = option("", MODEL_HELP)
    server: str = option("", "HOST:PORT of tfsumm.serve or TF-Serving, in place of --model.")
    model_name: str = option("tfsumm", "The model's name on the server.")
    timeout: float = option(60.0, "Deadline of each request to the server, in seconds.", low=0)
    input: str = option("", "A corpus, a text file or a folder of them. Default: standard input.")
    split: str = option("", "The split to read. Default: every document, or a corpus's test split.")
    output: str = option(
        "", "A table (.csv, .tsv, .xlsx, .parquet) or JSON Lines. Default: standard output."
    )
    style: str = option("", "A style's name. Default: the first that the model was adapted to.")
    score_references: bool = option(
        False, "Add each reference's log-probabilities and coverage loss."
    )
    batch_size: int = option(
        0, "Articles decoded together; 0 suits the network. It changes no result.", low=0
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if bool(self.model) == bool(self.server):
            raise UserError("Give exactly one of --model and --server")
        if self.score_references and not (self.model and self.input):
            raise UserError("--score_references needs --model and --input")


def main(given: dict[str, Any]) -> None:
    options, read = SummarizeOptions.pick(given), ReadOptions.pick(given)
    if options.model:
        opening.check(options.model)
    elif overrides := [name for group in OVERRIDES for name in group.only(given)]:
        raise UserError(f"--{overrides[0]} cannot change a server's model; export with it")
    if not options.input:
        command.guard("output", options.output, "/dev/stdin", *model_files(options.model))
        row = _from_standard_input(read.encoding)
        runtime.start_tensorflow()
        (result,) = _results(iter([row]), options, _model(options, given))
        if table := _table(options, []):
            table.note(row)
            _write([result], options.output, table, [])
            return
        with _opened(options.output, []) as output:
            output.write(result[1]["summary"].encode() + b"\n")
        return

    runtime.start_tensorflow()
    corpus = Corpus(options.input, read, as_documents=not options.split)
    split = options.split or "test"
    if not options.split and not corpus.is_whole:
        log.info("%s has splits; summarizing its test split", corpus.name)
    command.guard("output", options.output, *corpus.paths(), *model_files(options.model))
    needs = PAIRS if options.score_references else ("article",)
    table, model = _table(options, corpus.paths()), _model(options, given)
    corpus.prompt = model.styles[model.style_named(options.style)].prompt if model else ""
    count, cells = 0, bool(table or options.server)  # a server fills its own prompt
    for row in corpus.rows(split, needs, cells):  # a bad one stops it before any work
        count += 1
        if table:
            table.note(row)
    if not count:
        raise UserError(f"{options.input} has no rows")
    results = _results(corpus.rows(split, needs, cells), options, model)
    _write(progress(results, "summarizing", total=count), options.output, table, corpus.paths())


def _model(options: SummarizeOptions, given: dict[str, Any]) -> TrainedModel | None:
    return load_model(options.model).with_overrides(given) if options.model else None


def _table(options: SummarizeOptions, inputs: list[Path]) -> Table | None:
    if Path(options.output).suffix.lower() not in KINDS:
        return None
    added = _COLUMNS | (_REFERENCE_COLUMNS if options.score_references else {})
    return Table(Path(options.output), added, inputs)


def _write(results: Iterable[_Result], path: str, table: Table | None, inputs: list[Path]) -> None:
    with _opened(path, inputs) as output:
        if table:
            table.write(output, ((row, _as_cells(result)) for row, result in results))
            return
        for row, result in results:
            output.write(
                files.encoded(json.dumps({"id": row.id, **result}, ensure_ascii=False) + "\n")
            )


def _as_cells(result: dict[str, Any]) -> list[Any]:
    words = result["unsupported"]
    return list((result | {"unsupported": None if words is None else " ".join(words)}).values())


def _results(
    rows: Iterator[Row], options: SummarizeOptions, model: TrainedModel | None
) -> Iterator[_Result]:
    rows, to_summarize, *to_score = itertools.tee(rows, 2 + options.score_references)
    found: Iterable[Any]
    if not model:
        from tfsumm.serving.client import Connection

        connection = Connection(options.server, options.model_name, options.timeout)
        found = connection.summarize(to_summarize, options.style)
    else:
        from tfsumm.decoding.summarizer import Summarizer

        summarizer = Summarizer(model, options.batch_size)
        style = summarizer.trained.style_named(options.style)
        first = list(itertools.islice(to_summarize, _LANGUAGE_SAMPLE))
        if not summarizer.graph.codec.fits_language([row.article for row in first]):
            log.warning("warning: %s", poor_language_fit(model.blueprint, "the input"))
        found = summarizer.summarize(itertools.chain(first, to_summarize), style)
    if to_score:
        scores = summarizer.score(((row, row.summary) for row in to_score[0]), style)
    count = too_long = 0
    each: Any
    for row, each in zip(rows, found, strict=True):
        result = {"summary": each.text, "score": each.score}
        result |= {key: getattr(each, key) for key in list(_COLUMNS)[2:]}
        if to_score:
            scored = next(scores)
            result |= zip(_REFERENCE_COLUMNS, (scored.log_probs, scored.coverage_loss), strict=True)
        count, too_long = (
            count + 1,
            too_long + (each.read_share is not None and each.read_share < 1),
        )
        yield row, result
    if too_long:
        selects = options.model and summarizer.trained.styles[style].selects
        part = "a part" if options.server else "the best sentences" if selects else "the start"
        log.warning(
            "warning: %d of %d documents did not fit; only %s of each was read",
            too_long,
            count,
            part,
        )


def _from_standard_input(encoding: str) -> Row:
    try:
        text = io.TextIOWrapper(sys.stdin.buffer, codec_name(encoding)).read(
            row_rules.MAX_DOCUMENT_CHARACTERS + 1
        )
    except UnicodeError:
        raise UserError(f"Standard input is not {encoding} text; name it with --encoding") from None
    return row_rules.make_row("standard input", 0, text)


def _opened(output: str, inputs: list[Path]) -> contextlib.AbstractContextManager[BinaryIO]:
    if not output:
        return contextlib.nullcontext(sys.stdout.buffer)
    path = Path(output).expanduser()
    is_special = path.parts[:2] in (("/", "dev"), ("/", "proc")) and path.is_symlink()
    is_special |= path.exists() and not path.is_file()
    return path.open("ab") if is_special else files.replacing(path, files.audience(inputs, path))


if __name__ == "__main__":
    command.run(
        __doc__,
        (SummarizeOptions, ReadOptions, *OVERRIDES),
        main,
        "model input output style max_chars",
        ["n_best"],
    )
