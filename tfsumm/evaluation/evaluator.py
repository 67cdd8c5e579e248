"""What `evaluate` does."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tfsumm import files
from tfsumm.data.corpus import Corpus
from tfsumm.evaluation import review, scoring
from tfsumm.evaluation.predictions import open_predictions, predicted_outputs
from tfsumm.evaluation.settings import EvaluateOptions
from tfsumm.options.reading import ReadOptions
from tfsumm.storage import seen
from tfsumm.storage.opening import load_model, model_files

log = logging.getLogger(__name__)


def evaluate(given: Mapping[str, Any]) -> dict[str, Any]:
    options, read = EvaluateOptions.pick(given), ReadOptions.pick(given)
    corpora = [Corpus(spec, read) for spec in options.data]
    page = Path(options.report).expanduser()
    reads = [path for corpus in corpora for path in corpus.paths()]
    if options.report:
        reads += open_predictions(options).paths() if options.predictions else []
        files.refuse_overwriting("report", page, [*reads, *model_files(options.model)])
    styles: list[Any] = [None] * len(corpora)
    if options.model:
        from tfsumm.decoding.summarizer import Summarizer

        trained = load_model(options.model).with_overrides(given)
        named = options.style or ("",)
        styles = [trained.style_named(named[index % len(named)]) for index in range(len(corpora))]
        for corpus, style in zip(corpora, styles, strict=True):
            corpus.prompt = trained.styles[style].prompt
        summarizer, met = Summarizer(trained), seen.read(options.model)
        if not met.complete:
            log.warning(
                "warning: cannot rule out overlap with the training data: an export has no record "
                "of its rows. Score the run folder that it came from"
            )
    rows_by_corpus = [scoring.scorable_rows(corpus, options.split) for corpus in corpora]
    if options.predictions:
        predicted = iter(predicted_outputs(options, corpora, read))

    results, reviewed = [], []
    for corpus, rows, style in zip(corpora, rows_by_corpus, styles, strict=True):
        beside = {}
        if options.model:
            advice = "score other rows, or pass --split=validation or --split=train to score these"
            rows = scoring.unmet_rows(met, corpus.name, rows, options.split, advice)
            outputs = scoring.model_outputs(summarizer, rows, style)
            beside = {"lead": scoring.lead_scores(rows), "overlap_ruled_out": met.complete}
        elif options.predictions:
            outputs = next(predicted)
        else:
            outputs = scoring.baseline_outputs(options.baseline, rows)
        weight = scoring.training_size(corpus, len(rows))
        scores = scoring.score(rows, outputs)
        results.append({"name": corpus.name, "style": style, "weight": weight, **scores, **beside})
        reviewed.append(review.Reviewed(results[-1], rows, outputs))
    if options.report:
        review.write(page, reviewed, files.audience(reads, page))
    return scoring.with_averages(results)
