"""Says which sentences of each summary its article supports. The summaries can be anyone's.

python -m tfsumm.check --input=CORPUS [--predictions=FILE] [--output=FILE] [--report=FILE.html]

Where rows have a `supported` field, it also shows how far the checker agrees at each threshold.
"""

import json
from typing import Any

from tfsumm import command, runtime
from tfsumm.data.corpus import PAIRS, Corpus
from tfsumm.evaluation import predictions
from tfsumm.jobs.settings import CheckOptions
from tfsumm.options.checking import VerdictOptions
from tfsumm.options.reading import ReadOptions


def main(given: dict[str, Any]) -> None:
    command.require(given, "input")
    options = CheckOptions.pick(given)
    if not options.input.startswith("tfds:"):
        corpus = Corpus(options.input, ReadOptions.pick(given))
        corpus.refuse_missing_fields(options.split, ("article",))
        if not options.predictions:
            predictions.to_judge(corpus, options.split, PAIRS, "summary_field")
    runtime.start_tensorflow()
    from tfsumm.jobs.checking import CheckJob, as_text

    job = CheckJob(given)
    command.guard_all({"output": options.output, "report": options.report}, *job.reads())
    totals = job.run()
    command.show(json.dumps(totals) if options.json else as_text(totals))


if __name__ == "__main__":
    usual = {"Input": "input article_field summary_field encoding predictions predictions_field"}
    usual |= {"Checker": "checker support_threshold", "Results": "output report json"}
    command.run(__doc__, (CheckOptions, VerdictOptions, ReadOptions), main, usual)
