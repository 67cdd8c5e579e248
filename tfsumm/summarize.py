"""Summarizes a corpus to JSON Lines or a table, or one article from standard input to plain text.

python -m tfsumm.summarize (--model=DIR | --server=HOST:PORT)
    [--input=CORPUS] [--output=FILE] [--report=FILE.html] [--style=NAME]
"""

import io
import logging
import sys
from typing import Any

from tfsumm import command, runtime
from tfsumm.checking.opening import name_for
from tfsumm.data import rows as row_rules
from tfsumm.data.corpus import Corpus
from tfsumm.data.formats.text_lines import encoding_name
from tfsumm.data.rows import Row
from tfsumm.errors import UserError
from tfsumm.jobs.settings import SummarizeOptions
from tfsumm.options import chat
from tfsumm.options.checking import VerdictOptions
from tfsumm.options.model import OVERRIDES
from tfsumm.options.reading import ReadOptions
from tfsumm.storage import opening

log = logging.getLogger("tfsumm")


def main(given: dict[str, Any]) -> None:
    options = SummarizeOptions.pick(given)
    if options.model:
        for name in filter(None, (options.model, options.fallback)):
            opening.check(name)
    elif overrides := [
        name for group in (VerdictOptions, *OVERRIDES) for name in group.only(given)
    ]:
        raise UserError(f"--{overrides[0]} cannot change a server's model; export with it")
    given = opening.with_trained_field(given, options.model, options.style)
    read = ReadOptions.pick(given)
    outputs = {"output": options.output, "report": options.report}
    checker = name_for(given, options.model)
    models = [
        path
        for name in (options.model, options.fallback, checker)
        for path in opening.model_files(name)
    ]
    chat.refuse_unused(given, options.model)
    models += Corpus(given["examples"], read).paths() if given.get("examples") else []
    if options.input:
        corpus = Corpus(options.input, read, as_documents=not options.split)
        command.guard_all(outputs, *corpus.paths(), *models)
        corpus.refuse_missing_fields(options.split or "test", ("article",))
        if not options.split and not corpus.is_whole:
            log.info("%s has splits; summarizing its test split", corpus.name)
    else:
        command.guard_all(outputs, "/dev/stdin", *models)
        row = _from_standard_input(read.encoding)
    runtime.start_tensorflow()
    from tfsumm.jobs.summarizing import SummarizeJob

    if options.input:
        SummarizeJob(given).corpus(corpus)
    else:
        SummarizeJob(given).one(row)


def _from_standard_input(encoding: str) -> Row:
    try:
        stream = io.TextIOWrapper(sys.stdin.buffer, encoding_name(encoding))
        text = stream.read(row_rules.MAX_DOCUMENT_CHARACTERS + 1)
    except UnicodeError:
        raise UserError(f"Standard input is not {encoding} text; name it with --encoding") from None
    return row_rules.make_row("standard input", 0, text)


if __name__ == "__main__":
    usual = {"Input": "input article_field encoding", "Output": "output report max_chars"}
    usual |= {"Model": "model style checker support_threshold fallback examples server"}
    groups = (SummarizeOptions, VerdictOptions, chat.ChatOptions, ReadOptions, *OVERRIDES)
    command.run(__doc__, groups, main, usual, ["n_best"])
