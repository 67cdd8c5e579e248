"""Summarizes a corpus to JSON Lines, or one article from standard input to plain text.

python -m tfsumm.summarize (--model=DIR | --server=HOST:PORT)
    [--input=CORPUS] [--output=FILE.jsonl] [--style=NAME]
"""

import contextlib
import io
import itertools
import json
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

from tfsumm import command, files, runtime
from tfsumm.config import MODEL_HELP, SETTLED, DecodeOptions, ModelOptions, ReadOptions
from tfsumm.data import rows as row_rules
from tfsumm.data.corpus import PAIRS, Corpus
from tfsumm.data.rows import Row
from tfsumm.errors import UserError
from tfsumm.options import Options, option
from tfsumm.progress import progress
from tfsumm.storage import opening
from tfsumm.storage.opening import load_model, model_files


@dataclass(frozen=True)
class SummarizeOptions(Options):
    """What is summarized, and by what."""

    model: str = option("", MODEL_HELP)
    server: str = option("", "HOST:PORT of tfsumm.serve or TF-Serving, in place of --model.")
    model_name: str = option("tfsumm", "The model's name on the server.")
    timeout: float = option(60.0, "Deadline of each request to the server, in seconds.", low=0)
    input: str = option("", "A corpus, a text file or a folder of them. Default: standard input.")
    split: str = option("test", "The split to read, if the input has splits.")
    output: str = option("", "The file to write. Default: standard output.")
    style: str = option("", "source or target. Default: target, where the model has one.")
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
    elif overrides := DecodeOptions.only(given) | ModelOptions.only(given):
        raise UserError(f"--{next(iter(overrides))} cannot change a server's model; export with it")
    if not options.input:
        command.guard("output", options.output, "/dev/stdin", *model_files(options.model))
        rows = iter([_from_standard_input(read.encoding)])
        runtime.start_tensorflow()
        with _opened(options.output) as output:
            output.write(next(_results(rows, options, given))["summary"].encode() + b"\n")
        return

    runtime.start_tensorflow()
    corpus = Corpus(options.input, read)
    command.guard("output", options.output, *corpus.paths(), *model_files(options.model))
    needs = PAIRS if options.score_references else ("article",)
    count = sum(1 for _ in corpus.rows(options.split, needs))  # a bad row stops it before any work
    if not count:
        raise UserError(f"{options.input} has no rows")
    results = _results(corpus.rows(options.split, needs), options, given)
    with _opened(options.output) as output:
        for result in progress(results, "summarizing", total=count):
            output.write(json.dumps(result, ensure_ascii=False).encode() + b"\n")


def _results(
    rows: Iterator[Row], options: SummarizeOptions, given: dict[str, Any]
) -> Iterator[dict[str, Any]]:
    rows, to_summarize, *to_score = itertools.tee(rows, 2 + options.score_references)
    articles = (row.article for row in to_summarize)
    if options.server:
        from tfsumm.serving.client import Connection

        found = Connection(options.server, options.model_name, options.timeout).summarize(
            articles, options.style
        )
    else:
        from tfsumm.decoding.summarizer import Summarizer

        summarizer = Summarizer(load_model(options.model).with_overrides(given), options.batch_size)
        style = summarizer.trained.style_named(options.style)
        found = (
            (each.text, each.score, each.unsupported)
            for each in summarizer.summarize(articles, style)
        )
    if to_score:
        scores = summarizer.score(((row.article, row.summary) for row in to_score[0]), style)
    for row, (summary, score, unsupported) in zip(rows, found, strict=True):
        result: dict[str, Any] = {"id": row.id, "summary": summary, "score": score}
        result["unsupported"] = unsupported
        if to_score:
            scored = next(scores)
            result["reference_token_log_probs"] = scored.log_probs
            result["reference_coverage_loss"] = scored.coverage_loss
        yield result


def _from_standard_input(encoding: str) -> Row:
    try:
        text = io.TextIOWrapper(sys.stdin.buffer, encoding).read(
            row_rules.MAX_DOCUMENT_CHARACTERS + 1
        )
    except UnicodeError:
        raise UserError(f"Standard input is not {encoding} text; name it with --encoding") from None
    return row_rules.make_row("standard input", 0, text.removeprefix("\ufeff"))


def _opened(output: str) -> contextlib.AbstractContextManager[BinaryIO]:
    if not output:
        return contextlib.nullcontext(sys.stdout.buffer)
    path = Path(output).expanduser()
    is_special = path.parts[:2] in (("/", "dev"), ("/", "proc")) and path.is_symlink()
    is_special |= path.exists() and not path.is_file()
    return path.open("ab") if is_special else files.replacing(path)


if __name__ == "__main__":
    command.run(
        __doc__,
        (SummarizeOptions, ReadOptions, DecodeOptions, ModelOptions),
        main,
        "model input output style",
        {*SETTLED, "n_best"},
    )
