"""Sets corpora side by side and, with a model, shows what it attends to and what it misses.

    python -m tfsumm.analyze --data=CORPUS[,CORPUS...] [--model=DIR] [--html=FILE]

These are the analyses of Hua and Wang (2017).
"""

import json
import logging
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from tfsumm import command, files, runtime
from tfsumm.data.corpus import Corpus
from tfsumm.experiments.analysis_options import AnalyzeOptions
from tfsumm.options.reading import ReadOptions
from tfsumm.storage import opening, seen
from tfsumm.storage.run_folder import RunFolder

log = logging.getLogger("tfsumm")


def main(given: dict[str, Any]) -> None:
    command.require(given, "data")
    options, read = AnalyzeOptions.pick(given), ReadOptions.pick(given)
    locations = [s for s in (*options.data, *options.training_data) if not s.startswith("tfds:")]
    corpora = [path for location in locations for path in Corpus(location, read).paths()]
    model = opening.model_files(options.model)
    command.guard("html", options.html, *corpora, options.lexicon, *model)
    summaries = None
    if options.model:
        opening.check(options.model)
        runtime.start_tensorflow()
        summaries = _training_summaries(options, read)
    from tfsumm.experiments import analysis, analysis_report

    results = analysis.analyze(options, read, summaries)
    page = Path(options.html).expanduser()
    analysis_report.write_page(results, page, files.permissions_to_quote(corpora, page))
    command.show(json.dumps(results) if options.json else analysis_report.as_text(results))


def _training_summaries(options: AnalyzeOptions, read: ReadOptions) -> Iterable[str] | None:
    """Returns the summaries that the model learned from, where they are known."""
    from tfsumm.training.setup.corpora import RunCorpora
    from tfsumm.training.setup.preparation import has_its_corpora

    if options.training_data:
        named = (Corpus(location, read) for location in options.training_data)
        return (row.summary for corpus in named for row in corpus.pairs("train"))
    folder = RunFolder(options.model)
    if not folder.prepared.is_dir():
        return None
    config = folder.config_for({})
    if not has_its_corpora(config, folder):
        log.warning("warning: the run's corpora have gone or changed; give them as --training_data")
        return None
    corpora = RunCorpora(config, seen.read(folder.path))
    return (row.summary for role in corpora.corpora for row in corpora.training_rows(role))


if __name__ == "__main__":
    command.run(__doc__, (AnalyzeOptions, ReadOptions), main, {"Analysis": "data model html json"})
