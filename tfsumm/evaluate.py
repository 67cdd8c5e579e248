"""Scores a model, a file of predictions or a baseline with ROUGE.

python -m tfsumm.evaluate (--model=DIR | --predictions=FILE | --baseline=lead3)
    --data=CORPUS[,CORPUS...] [--split=test] [--style=NAME[,NAME...]] [--json] [--report=FILE.html]
"""

import json
from dataclasses import dataclass
from typing import Any

from tfsumm import command, runtime
from tfsumm.data.corpus import Corpus
from tfsumm.evaluation.settings import EvaluateOptions
from tfsumm.options.chat import ChatOptions
from tfsumm.options.checking import VerdictOptions
from tfsumm.options.declaration import Options, option
from tfsumm.options.model import OVERRIDES
from tfsumm.options.reading import ReadOptions
from tfsumm.storage import opening


@dataclass(frozen=True)
class OutputOptions(Options):
    """How results are printed."""

    json: bool = option(False, "Print every measure as JSON, and no table.")


def main(given: dict[str, Any]) -> None:
    options = EvaluateOptions.pick(given)
    if options.model:
        opening.check(options.model)
    command.guard("report", options.report)
    read = ReadOptions.pick(opening.with_trained_field(given, options.model, *options.style[:1]))
    for location in options.data:
        if not location.startswith("tfds:"):
            Corpus(location, read).refuse_missing_fields(options.split)
    runtime.start_tensorflow()
    from tfsumm.evaluation import evaluator, tables

    results = evaluator.evaluate(given)
    text = "\n".join(section.as_markdown() for section in tables.evaluation_sections(results))
    command.show(json.dumps(results) if OutputOptions.pick(given).json else text.rstrip())


if __name__ == "__main__":
    usual = {"What is scored": "model predictions baseline against style examples"}
    usual |= {"Data": "data split article_field summary_field predictions_field encoding"}
    usual |= {"Results": "checker support_threshold report json"}
    groups = (EvaluateOptions, VerdictOptions, ChatOptions, OutputOptions, ReadOptions, *OVERRIDES)
    command.run(__doc__, groups, main, usual, ["n_best"])
